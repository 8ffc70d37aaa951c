"""What a journal and a trace cost, and cluster_exec() beside its peers, on two local cores."""

import shutil
from pathlib import Path

from figures import show
from lab import CACHE
from throughput import CORES

PROGRAMS = 10000
# Each prints its seconds. The first of a group is the one that is compared.
GROUPS = {
    "A map of 40,000 items of 100 us": {
        "with a journal": "./sweeps journal 40000",
        "without": "./sweeps map 40000",
    },
    "40,000 single tasks of 100 us": {
        "with a trace": "env CLUSTER_TRACE=trace.json ./sweeps tasks 40000",
        "without": "./sweeps tasks 40000",
    },
    "Empty tasks from a completion queue": {
        "a million": "./sweeps queue 1000000",
        "100,000": "./sweeps queue 100000",
    },
    "Empty tasks from a loop of cluster_wait()": {
        "a million": "./sweeps wait 1000000",
        "100,000": "./sweeps wait 100000",
    },
    f"/bin/true, {PROGRAMS:,} times": {
        "cluster_exec()": f"./sweeps exec {PROGRAMS}",
        "HyperQueue": f"{CACHE}/venv-bench/bin/python true_with_hyperqueue.py {PROGRAMS}",
        "GNU parallel": f"""bash -c 'TIMEFORMAT=%R
            {{ time seq {PROGRAMS} | parallel -j2 /bin/true; }} 2>&1'""",
    },
}


def compare(lab, repeats):
    shutil.copytree(Path(__file__).with_name("tasks"), lab.home / "tasks")
    (lab.home / "tasks").chmod(0o777)
    lab.run(
        "cd tasks; cc -O2 -D_GNU_SOURCE sweeps.c $(pkg-config --cflags --libs cluster) -o sweeps"
    )

    def seconds(command):
        line = f"cd tasks; taskset -c {CORES[0]},{CORES[1]} {command}"
        return float(lab.run(line, timeout=600).stdout.split()[-1])

    for title, commands in GROUPS.items():
        rounds = [list(map(seconds, commands.values())) for _ in range(repeats)]
        print(title)
        ours = None
        for name, samples in zip(commands, zip(*rounds)):
            median = show(name, samples, "s", ours)
            ours = ours or median

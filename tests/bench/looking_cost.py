"""What it costs to look into a cluster: sampling, the history, `sray top` and `sray stack`."""

import json
import shutil
import subprocess
import time

from figures import show
from lab import AGENT
from looking import go_on, start_python, with_stand_in_for_nvml
from overhead import PROGRAMS, SCONTROL, SRUN

SAMPLING_SECONDS = 30

# It leaves the cores free, so that the figures are sray's own.
FULL_NODES = """
    import os, time, ray

    @ray.remote
    def nap():
        while not os.path.exists("go-on"):
            time.sleep(2)

    ray.init(logging_level="ERROR")
    tasks = [nap.remote() for _ in range(1032)]
    while ray.available_resources().get("CPU"):
        time.sleep(1)
    time.sleep(30)
    print("under way")
    while not os.path.exists("go-on"):
        time.sleep(1)
"""

TIMED = 'TIMEFORMAT=%R; time {} >seen; ! grep -E "ANSWER|unknown|Note" seen'


def sampling(lab, node):
    """In percent of a core, with the agent's threads, which come and go."""
    files = " ".join(f"/proc/{pid}/stat" for pid in lab.pids(node, AGENT))
    ticks = f"awk '{{n += $14 + $15}} END {{print n}}' {files}"
    before = int(lab.on(node, ticks, check=True).stdout)
    time.sleep(SAMPLING_SECONDS)
    return (int(lab.on(node, ticks, check=True).stdout) - before) / SAMPLING_SECONDS


def costs(lab, repeats):
    print("Two nodes with 16 tasks each, and 1,000 more that wait")
    job = start_python(lab, FULL_NODES, "-c16 --mem=7G " + with_stand_in_for_nvml(lab))
    show("an agent's CPU", [sampling(lab, "n2") for _ in range(repeats)], "% of a core")
    for command in "sray top --once", "sray stack":
        line = TIMED.format(f"{command} --job {job.id}")
        show(command, [float(lab.run(line).stderr) for _ in range(repeats)], "s")
    go_on(job)

    print("1,000 simulated nodes")
    lab.write("simulated/scontrol", SCONTROL)
    lab.write("simulated/srun", SRUN)
    shutil.copy(PROGRAMS / "agents", lab.home / "simulated")
    lab.write(
        "top.sh", "sray start 2>/dev/null; " + TIMED.format("sray top --once") + " && wc -l <seen"
    )
    job = "PATH=$PWD/simulated:$PATH NODES=1000 SLURM_JOB_ID=1 SLURMD_NODENAME=s1"
    runs = [lab.run(f"{job} sray run bash top.sh 2>&1").stdout.split()[-2:] for _ in range(repeats)]
    assert all(int(lines) > 1000 for _, lines in runs)
    show("sray top --once", [float(seconds) for seconds, _ in runs], "s")

    print("A week on 100 nodes of 8 GPUs, with a long warning each minute")
    for name, size in json.loads(subprocess.check_output(PROGRAMS / "history")).items():
        show(name, [size / 2**20], "MiB")

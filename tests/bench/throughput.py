"""libcluster and its peers, in turn, on the same work in one job of two nodes with one CPU each."""

import os
import shutil
from collections import defaultdict
from pathlib import Path

from figures import UNBOUND, show
from lab import CACHE

CORES = (sorted(os.sched_getaffinity(0)) * 2)[:2]  # one for each node

MEASURES = {
    "tasks": ("Empty tasks, submitted singly (libcluster queues 100,000)", "/s"),
    "tasks_of_a_million": ("The same, with a million queued", "/s"),
    "round_trip": ("A task's round trip to the other node", "us"),
    "actor_calls": ("Actor calls", "/s"),
    "large_argument": ("A 100 MB argument to the other node", "ms"),
    "metg_independent": ("The shortest task that keeps 50% efficiency: independent tasks", "us"),
    "metg_stencil": ("The same: a stencil", "us"),
    "makespan": ("Tasks of 1 ms to 1 s, over a greedy list schedule", ""),
    "idle": ("CPU in each idle second, of the driver and a worker", "ms"),
}

BUILD = """
    set -e; cd tasks; flags='-O2 -D_GNU_SOURCE'
    cc $flags with_libcluster.c $(pkg-config --cflags --libs cluster) -lm -o with_libcluster
    cc $flags with_tcp.c -o with_tcp
    cc $flags spin.c -o spin
    mpicc $flags with_mpi.c -lm -o with_mpi
    mpicc $flags with_starpu.c $(pkg-config --cflags --libs starpumpi-1.3) -lm -o with_starpu
"""
SYSTEMS = {
    "libcluster": "./with_libcluster",
    "TCP": "srun --overlap ./with_tcp",
    "MPI": 'mpirun --hostfile "$SRAY_HOSTFILE" --bind-to none ./with_mpi',
    "StarPU": """
        STARPU_NCPU=1 STARPU_WORKERS_NOBIND=1 STARPU_SILENT=1 \\
            mpirun --hostfile "$SRAY_HOSTFILE" --bind-to none ./with_starpu
    """,
    "Ray": "python with_ray.py",
    "HyperQueue": f"taskset -c {CORES[0]},{CORES[1]} python with_hyperqueue.py 2>hyperqueue.log",
    "Dask": """
        dask scheduler --scheduler-file dask.json --no-dashboard 2>dask.log &
        srun --overlap dask worker --scheduler-file dask.json --nthreads 1 --no-dashboard \\
            --memory-limit 4GB 2>>dask.log &
        python with_dask.py dask.json 2>>dask.log
        wait
    """,
}


def give_each_node_a_core(lab):
    for node, core in zip(lab.nodes, CORES):
        lab.on(node, f"taskset -apc {core} $(cat /run/slurmd.pid)", check=True)


def measure(lab, repeats):
    """Returns the samples of each measure and system."""
    shutil.copytree(Path(__file__).with_name("tasks"), lab.home / "tasks")
    (lab.home / "tasks").chmod(0o777)
    lab.run(BUILD)
    give_each_node_a_core(lab)
    turn = "\n".join(SYSTEMS.values())
    job = lab.sbatch(
        f"-N2 --ntasks-per-node=1 --mem=4G {UNBOUND} --ray-cluster --ray-dashboard=off",
        f"""
        set -e; . {CACHE}/venv-bench/bin/activate; cd tasks; export PYTHONPATH=$PWD
        sray start
        for _ in $(seq {repeats}); do
            {turn}
        done
        """,
    )
    samples = defaultdict(lambda: defaultdict(list))
    for words in map(str.split, job.succeed(timeout=600 * repeats).splitlines()):
        if len(words) == 3 and words[0] in SYSTEMS:
            samples[words[1]][words[0]].append(float(words[2]))
    return samples


def compare(lab, repeats):
    samples = measure(lab, repeats)
    for name, (title, unit) in MEASURES.items():
        print(title)
        ours = show("libcluster", samples[name].pop("libcluster"), unit)
        for system, figures in samples[name].items():
            show(system, figures, unit, ours)

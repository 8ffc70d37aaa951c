"""Task graphs and recursions, on a head that runs no task and two nodes with one CPU each."""

import json
import shutil
from collections import defaultdict
from pathlib import Path

from figures import UNBOUND, show
from lab import CACHE, ROOT

BUILD = """
    set -e; flags='-O2 -D_GNU_SOURCE'
    cc $flags libcluster/graphs.c $(pkg-config --cflags --libs cluster) -lm -o graphs
    mpicc $flags bench/tasks/graphs_with_mpi.c -lm -o graphs_with_mpi
"""
SYSTEMS = {
    "libcluster, pure": "./graphs pure",
    "libcluster": "./graphs",
    "libcluster, inline": "./graphs inline",
    "Ray": "python bench/tasks/graphs_with_ray.py",
    "MPI": "mpirun -H n2,n3 --bind-to none ./graphs_with_mpi",
}
BOTH_AND_RAY = "libcluster, pure", "libcluster", "Ray"
# The words for graphs.c, and the systems that get them. The first is the one that is compared.
GRAPHS = {
    "stencil 64 2 16": BOTH_AND_RAY,
    "shuffle 1024 16 split": BOTH_AND_RAY,
    "shuffle 1024 16 outputs": ("libcluster, pure",),
    "shuffle 5120 64 outputs": ("libcluster, pure",),  # twice what the two stores hold
    "reduce 64 4": BOTH_AND_RAY,
    "reduce 1024 4": BOTH_AND_RAY,
    "stencil 16 2 5000": ("libcluster, pure", "MPI"),
    "collect 1024 1": ("libcluster",),
    "paths n2 32": ("libcluster",),
    "fibonacci 12": ("libcluster", "libcluster, inline"),
    "quadrature 20 driver": ("libcluster",),
    "quadrature 20 nested": ("libcluster", "libcluster, inline"),
}


def measure(lab, repeats):
    """Returns what each run printed, by its graph and system."""
    shutil.copytree(ROOT / "tests/libcluster", lab.home / "libcluster")
    shutil.copytree(Path(__file__).with_name("tasks"), lab.home / "bench/tasks")
    lab.run(BUILD)
    runs = [(graph, system) for graph, systems in GRAPHS.items() for system in systems] * repeats
    commands = "\n".join(
        f"{SYSTEMS[system]} {graph.removeprefix('stencil') if system == 'MPI' else graph}"
        for graph, system in runs
    )
    shape = "-N3 --ntasks-per-node=1 --mem=4G --ray-head-cpus=0 --ray-dashboard=off"
    job = lab.sbatch(
        f"{shape} {UNBOUND} --ray-cluster",
        f"set -e; . {CACHE}/venv-bench/bin/activate; sray start\n{commands}",
    )
    lines = job.succeed(timeout=600 * repeats).splitlines()
    results = [json.loads(line[len("RESULT") :]) for line in lines if line.startswith("RESULT")]
    samples = defaultdict(list)
    for run, result in zip(runs, results, strict=True):
        samples[run].append(result)
    return samples


def compare(lab, repeats):
    samples = measure(lab, repeats)
    for graph, systems in GRAPHS.items():
        print(f"graphs {graph}")
        ours = None
        for system in systems:
            results = samples[graph, system]
            seconds = show(system, [result["seconds"] for result in results], "s", ours)
            ours = ours or seconds
            for key, title, unit in (
                ("network_mib", "through the head", "MiB"),
                ("driver_mib", "the driver's memory", "MiB"),
                ("processes", "processes", ""),
            ):
                if any(result.get(key) for result in results):
                    show(f"  {title}", [result[key] for result in results], unit)

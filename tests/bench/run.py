"""The benchmarks: `run.py [NAME...]`, or all of them. Needs root."""

import os
import sys

import bursts
import fast_start
import faults
import graphs
import looking_cost
import overhead
import start
import sweeps
import throughput
from lab import installed, running_lab

REPEATS = int(os.environ.get("REPEATS", "5"))

# Each gets a Slurm of its own, with this many nodes.
BENCHMARKS = {
    "start": (2, start.compare),
    "actors": (2, fast_start.actors),
    "files": (2, fast_start.file_operations),
    "slow-files": (2, fast_start.slow_files),
    "patches": (2, start.patches),
    "nodes": (16, start.many_nodes),
    "bursts": (bursts.WORKERS + 1, bursts.compare),
    "plugin": (1, overhead.plugin),
    "hook": (1, overhead.hook),
    "idle": (2, overhead.idle),
    "looking": (2, looking_cost.costs),
    "agents": (1, overhead.simulated_agents),
    "faults": (2, faults.delays),
    "tasks": (2, throughput.compare),
    "graphs": (3, graphs.compare),
    "sweeps": (1, sweeps.compare),
    "workers": (1, overhead.simulated_workers),
}


def main(chosen):
    if unknown := set(chosen) - set(BENCHMARKS):
        sys.exit(f"there is no benchmark {unknown.pop()}; choose among: {' '.join(BENCHMARKS)}")
    print(f"Medians (and ranges) of {REPEATS} runs; load average {os.getloadavg()[0]:.1f}")
    with installed() as prefix:
        for name in chosen:
            nodes, benchmark = BENCHMARKS[name]
            with running_lab(prefix, nodes=nodes) as lab:
                benchmark(lab, REPEATS)


if __name__ == "__main__":
    main(sys.argv[1:] or BENCHMARKS)

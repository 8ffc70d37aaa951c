"""sray's benchmarks: `run.py [start] [nodes] [overhead]`, or all of them. Needs root."""

import os
import sys

import overhead
import start
from lab import installed, running_lab

REPEATS = int(os.environ.get("REPEATS", "5"))


def main(chosen):
    print(f"Medians (and ranges) of {REPEATS} runs; load average {os.getloadavg()[0]:.1f}")
    with installed() as prefix:
        with running_lab(prefix) as lab:
            if "start" in chosen:
                start.compare(lab, REPEATS)
            if "overhead" in chosen:
                overhead.plugin(lab)
                overhead.idle(lab)
                overhead.simulated(lab, REPEATS)
        if "nodes" in chosen:
            with running_lab(prefix, nodes=16) as lab:
                start.many_nodes(lab)


if __name__ == "__main__":
    main(sys.argv[1:] or ["start", "nodes", "overhead"])

"""Measures libcluster, Ray and bare TCP side by side, on two nodes of one CPU. Needs root."""

import os
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "cluster"))

from lab import ACTIVATE, ROOT, Lab, public_folder  # noqa: E402

REPEATS = int(os.environ.get("REPEATS", "5"))
PEERS = "ray", "tcp"


def measure(lab):
    """Returns the figures of each measure and system."""
    for name in "bench.c", "with_ray.py":
        lab.write(name, (HERE / name).read_text())
    lab.run("cc -O2 -D_GNU_SOURCE bench.c $(pkg-config --cflags --libs cluster) -lm -o bench")
    job = lab.sbatch(
        "--nodes=2 --cpus-per-task=1 --mem=4G --ray-cluster --ray-dashboard=off",
        f"""
        {ACTIVATE}
        for _ in $(seq {REPEATS}); do ./bench && python with_ray.py || exit; done
        """,
    )
    figures = defaultdict(lambda: defaultdict(list))
    for line in job.succeed(timeout=300 * REPEATS).splitlines():
        words = line.split()
        if len(words) == 3 and words[0] in ("libcluster", *PEERS):
            figures[words[1]][words[0]].append(float(words[2]))
    return figures


def show(figure):
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"


def report(figures):
    print(f"Medians (and ranges) of {REPEATS} runs; load average {os.getloadavg()[0]:.1f}")
    for name, systems in figures.items():
        print(name)
        ours = statistics.median(systems["libcluster"])
        for system, runs in systems.items():
            median = statistics.median(runs)
            spread = f"({show(min(runs))} to {show(max(runs))})"
            ratio = f"libcluster is {show(ours / median)} times this" if system in PEERS else ""
            print(f"  {system:<11}{show(median):>11} {spread:<26}{ratio}".rstrip())


def main():
    with public_folder() as prefix, public_folder() as folder:
        install = ["make", "-s", "-C", ROOT, "install", f"PREFIX={prefix}", "DESTDIR="]
        subprocess.run(install, check=True, umask=0o022)
        lab = Lab(folder, prefix)
        try:
            lab.up()
            report(measure(lab))
        finally:
            lab.down()


if __name__ == "__main__":
    main()

"""What --ray-fast-start saves: for many workers, in file operations, and on a slow file system."""

import re

import start
from figures import UNBOUND, show
from lab import ACTIVATE, VENV
from overhead import PROGRAMS

WAYS = {"with --ray-fast-start": "--ray-fast-start", "without": ""}
CLUSTER = "--ray-cluster --ray-dashboard=off -N2 --ntasks-per-node=1 -c8 --mem=4G"
DELAY_MICROSECONDS = 2000

# The memory is the growth of the PSS of all the user's processes, so helpers count too.
ACTORS = """
    import json, os, time, ray, psutil

    @ray.remote(num_cpus=1)
    class Actor:
        def ping(self):
            pass

    def mark(name):
        print(name, flush=True)
        while not os.path.exists(f"{name}-{os.environ['SLURM_JOB_ID']}"):
            time.sleep(0.05)

    ray.init(logging_level="ERROR")
    time.sleep(8)  # for the head's other daemons
    mark("before")
    began = time.perf_counter()
    actors = [Actor.remote() for _ in range(16)]
    ray.get([actor.ping.remote() for actor in actors])
    print("RESULT", time.perf_counter() - began)
    mark("after")
"""

# Each task holds its CPU until all have one.
EVERY_CPU = """
    import os, time, ray

    @ray.remote
    def hold(folder, number):
        open(f"{folder}/{number}", "w").close()
        time.sleep(600)

    ray.init(logging_level="ERROR")
    os.mkdir(folder := os.path.abspath("held-" + os.environ["SLURM_JOB_ID"]))
    tasks = [hold.remote(folder, number) for number in range(16)]
    while len(os.listdir(folder)) < 16:
        time.sleep(0.1)
    print("ran at", time.time(), flush=True)
    time.sleep(600)
"""

TRACE_SLURMD = """
    slurmd=$(pgrep -ox slurmd)
    strace -f -qq -e signal=none -e trace=%file -o /tmp/calls -p $slurmd >/dev/null 2>&1 &
    echo $! >/tmp/tracer
    until grep -q 'TracerPid:.[1-9]' /proc/$slurmd/status; do sleep 0.1; done
"""


def compare(repeats, measure, *figures):
    """measure(option) returns a value for each figure, which is a name and a unit."""
    runs = {way: [] for way in WAYS}
    for _ in range(repeats):
        for way, option in WAYS.items():
            runs[way].append(measure(option))
    for place, (name, unit) in enumerate(figures):
        ours = None
        for way, values in runs.items():
            ours = show(f"{name}, {way}", [value[place] for value in values], unit, ours)


def memory_at(lab, job, mark):
    job.wait_for(mark)
    script = "for p in $(ps -U 61001 -o pid=); do cat /proc/$p/smaps_rollup; done"
    text = "".join(lab.on(node, script).stdout for node in lab.nodes)
    lab.write(f"{mark}-{job.id}", "")
    return sum(map(int, re.findall(r"^Pss: +(\d+)", text, re.M))) / 1024


def actors(lab, repeats):
    def measure(option):
        job = lab.sbatch(f"{CLUSTER} {UNBOUND} {option}", f"{ACTIVATE}; python actors.py")
        before = memory_at(lab, job, "before")
        memory = memory_at(lab, job, "after") - before
        return job.result(), memory

    print("Starting 16 actors on a cluster that runs")
    lab.write("actors.py", ACTORS)
    compare(repeats, measure, ("time", "s"), ("memory", "MiB"))


def fill_every_cpu(lab, option):
    lab.write("every_cpu.py", EVERY_CPU)
    return start.run(lab, f"{CLUSTER} {option}", "python every_cpu.py")


def end(lab, job):
    lab.run(f"scancel {job.id}")
    job.wait()


def file_operations(lab, repeats):
    def measure(option):
        for node in lab.nodes:
            lab.on(node, TRACE_SLURMD, check=True)
        job, _ = fill_every_cpu(lab, option)
        for node in lab.nodes:
            lab.on(node, "kill $(cat /tmp/tracer)", check=True)
        counts = [
            int(lab.on(node, f"grep -c {which} /tmp/calls", check=True).stdout)
            for which in ("""-vE '"/(proc|sys)/|resumed>'""", f"""-E '"({VENV}|/usr/lib/python)'""")
            for node in lab.nodes
        ]
        end(lab, job)
        return counts

    print("System calls on files outside /proc and /sys, until a task runs on each of 8 CPUs")
    kinds = "all", "Python's"
    compare(repeats, measure, *[(f"{kind} on {node}", "") for kind in kinds for node in lab.nodes])


def slow_files(lab, repeats):
    def measure(option):
        for node in lab.nodes:
            lab.on(node, f"{PROGRAMS}/slow_files {VENV} {DELAY_MICROSECONDS}", check=True)
        job, seconds = fill_every_cpu(lab, option)
        end(lab, job)
        for node in lab.nodes:
            lab.on(node, f"umount --lazy {VENV}", check=True)
        return [seconds]

    print(f"Until a task runs on each of 16 CPUs, with {DELAY_MICROSECONDS} us for a file request")
    compare(repeats, measure, ("time", "s"))

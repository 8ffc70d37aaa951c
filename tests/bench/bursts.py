"""A bursty workload on a cluster that grows, on a fixed one, and on dask-jobqueue's."""

import re
import time
from datetime import datetime

from figures import UNBOUND, show
from lab import CACHE

WORKERS, TASKS, TASK_SECONDS, PAUSE_SECONDS = 6, 30, 5, 45

# The tasks sleep, since the nodes share this machine's cores.
WORKLOAD = f"""
time.sleep({PAUSE_SECONDS})
for _ in range(2):
    print("burst at", time.time(), flush=True)
    run_all([{TASK_SECONDS}] * {TASKS})
    time.sleep({PAUSE_SECONDS})
print("ended at", time.time(), flush=True)
"""
ON_RAY = """
import time, ray
ray.init()
nap = ray.remote(lambda seconds: time.sleep(seconds))
run_all = lambda tasks: ray.get([nap.remote(task) for task in tasks])
"""
ON_DASK = f"""
import time, dask_jobqueue, distributed
cluster = dask_jobqueue.SLURMCluster(
    cores=1, memory="1GiB", interface="eth0", scheduler_options={{"dashboard": False}},
    job_extra_directives=["{UNBOUND}"])
cluster.adapt(minimum=0, maximum={WORKERS})
client = distributed.Client(cluster)
run_all = lambda tasks: client.gather(client.map(time.sleep, tasks, pure=False))
"""

# Dask gives a worker back after 3 s of idleness.
RAY = "--ray-cluster --ray-dashboard=off --ray-head-cpus=0"
GROWING = "sray, growing"
SYSTEMS = {
    GROWING: (f"{RAY} --ray-max-nodes={WORKERS + 1} --ray-shrink-after=3s", ON_RAY),
    "sray, fixed at the largest size": (f"{RAY} -N{WORKERS + 1}", ON_RAY),
    "dask-jobqueue, adaptive": ("", ON_DASK),
}


def node_seconds(lab, first_job):
    listing = lab.run("SLURM_TIME_FORMAT=%s squeue -h -t all -o '%A %D %S %e'").stdout
    rows = (line.split() for line in listing.splitlines())
    return sum(
        int(nodes) * (int(end) - int(start))
        for job, nodes, start, end in rows
        if int(job) >= first_job and start.isdigit()
    )


def submission_delays(lab, output):
    """From each burst's beginning until the controller got the next job."""
    log = (lab.folder / "log/slurmctld").read_text()
    stamps = re.findall(r"^\[(\S+)\] _slurm_rpc_submit_batch_job", log, re.MULTILINE)
    submissions = [datetime.fromisoformat(stamp).timestamp() for stamp in stamps]
    bursts = map(float, re.findall(r"burst at (\S+)", output))
    return [min(at - burst for at in submissions if at > burst) for burst in bursts]


def run(lab, options, program):
    lab.write("bursts.py", program + WORKLOAD)
    submitted = time.time()
    python = CACHE / "venv-bench/bin/python"
    job = lab.sbatch(f"-c1 --mem=1G {UNBOUND} {options}", f"{python} bursts.py")
    while not job.ended():
        time.sleep(2)
    ended = float(re.search(r"ended at (\S+)", job.succeed())[1])
    lab.cancel_all()
    return job, ended - submitted, node_seconds(lab, job.id)


def compare(lab, repeats):
    print(
        f"Two bursts of {TASKS} tasks of {TASK_SECONDS} s, among three pauses of {PAUSE_SECONDS} s"
    )
    seconds, cost, delays = {}, {}, []
    for name, (options, program) in list(SYSTEMS.items()) * repeats:
        job, took, used = run(lab, options, program)
        seconds.setdefault(name, []).append(took)
        cost.setdefault(name, []).append(used / 3600)
        delays += submission_delays(lab, job.output) if name == GROWING else []
    for samples, unit in (seconds, "s"), (cost, "node-hours"):
        ours = show(GROWING, samples.pop(GROWING), unit)
        for name, figures in samples.items():
            show(name, figures, unit, ours)
    show("sray, from waiting work to a submission", delays, "s")

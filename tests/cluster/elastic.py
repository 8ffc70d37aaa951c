"""What the tests of growing, draining and requeueing share."""

import json

from lab import ACTIVATE, until

SMALL = "--ray-cluster --ray-dashboard=off -c1 --mem=1G"

# Each run of a task is noted, and it lasts until a file lets it go.
TASKS = """
import os, socket, subprocess, time
import ray

@ray.remote
def gated(name, gate="open"):
    with open("runs-" + os.environ["SRAY_CLUSTER"], "a") as runs:
        print(name, socket.gethostname(), file=runs)
    subprocess.run(f"until [ -e {gate}-$SRAY_CLUSTER ]; do sleep 0.2; done", shell=True, check=True)
    return os.environ["SLURM_JOB_ID"]

def step(name):
    print(name, flush=True)
    while not os.path.exists(f"{name}-{os.environ['SRAY_CLUSTER']}"):
        time.sleep(0.1)

ray.init()
"""


def submit_program(lab, options, program, before=""):
    """`program` follows TASKS. Its step(NAME) prints NAME, and waits for let(job, NAME)."""
    path = lab.write(f"program_{abs(hash((options, program)))}.py", TASKS)
    path.write_text(path.read_text() + lab.write("part.py", program).read_text())
    return lab.sbatch(options, f"{ACTIVATE}; {before}\npython {path.name}")


def let(job, name="open"):
    job.lab.write(f"{name}-{job.id}", "")
    return job


def runs(job):
    """The name and the host of each run of a task."""
    path = job.lab.home / f"runs-{job.id}"
    return [tuple(line.split()) for line in path.read_text().splitlines()] if path.exists() else []


def await_runs(job, count):
    until(lambda: len(runs(job)) >= count or job.ended(), f"{count} tasks to start")
    assert len(runs(job)) >= count, job.output


def pools(job):
    listed = json.loads(job.lab.run(f"sray scale --job {job.id} --json").stdout)
    return {pool["name"]: pool for pool in listed}


def pool_jobs(job, states="all"):
    """The state of each job that the cluster has submitted, by id."""
    lines = job.lab.on("login", f"squeue -h -t {states} -o '%A %T %j'").stdout.splitlines()
    rows = (line.split(maxsplit=2) for line in lines)
    return {int(id): state for id, state, name in rows if name.startswith(f"ray-{job.id}-")}


def await_no_pool_jobs(job):
    until(lambda: not pool_jobs(job, "pending,running"), "the pool's jobs to end", timeout=60)


def end_in(job, seconds):
    """As an admin, who may also shorten a job."""
    job.lab.on("login", f"scontrol update JobId={job.id} EndTime=now+{seconds}", check=True)


def run_again(job, run, changes=""):
    """Slurm would let a requeued job wait for two minutes."""
    until(lambda: job.field("Restarts") == str(run - 1) or job.ended(), "the job to be requeued")
    until(lambda: job.field("JobState") == "PENDING" or job.ended(), "its nodes to be free")
    assert not job.ended(), job.output
    change = f"JobId={job.id} StartTime=now+2 {changes}"
    job.lab.on("login", f"scontrol update {change}", check=True)
    job.wait_for(f"this is run {run} of job {job.id}")

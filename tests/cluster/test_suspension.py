"""The time during which Slurm has suspended a job counts towards no deadline."""

import time

import pytest
from lab import ACTIVATE, SUPERVISOR, until

pytestmark = pytest.mark.slow

LIMIT = 30  # seconds, of which the jobs below need only a few


def is_stopped(lab, job):
    """Slurm suspends a job some time after it is asked to."""
    pids = " ".join(map(str, lab.pids("n1", SUPERVISOR)))
    script = (
        f"for p in {pids}; do grep -qz SLURM_JOB_ID={job.id}$ /proc/$p/environ && echo $p; done"
    )
    return "T" in lab.on("n1", f"ps -o stat= -p $({script} | head -1)").stdout


def suspend(lab, job, seconds):
    lab.on("login", f"scontrol suspend {job.id}", check=True)
    until(lambda: is_stopped(lab, job), "the job to be suspended")
    time.sleep(seconds)
    lab.on("login", f"scontrol resume {job.id}", check=True)


def test_a_suspended_job_is_not_idle(lab):
    job = lab.hold(f"--ray-cluster -N2 --ray-idle-timeout={LIMIT}s", start=False)
    suspend(lab, job, LIMIT + 5)
    output = job.release("sleep 4; echo went on").succeed()
    assert "went on" in output and "idle" not in output


def test_a_suspended_start_does_not_time_out(lab):
    setup = "touch waits-$SLURMD_NODENAME; until [ -e resumed ]; do sleep 0.2; done"
    lab.write("setup.sh", f"{setup}; exit 7")
    options = f"--ray-cluster -N2 --ray-setup=setup.sh --ray-start-timeout={LIMIT}s"
    job = lab.sbatch(options, "sleep 600")
    until(lambda: len(list(lab.home.glob("waits-*"))) == 2, "Ray to be starting")
    suspend(lab, job, LIMIT + 5)
    time.sleep(3)
    lab.write("resumed", "")
    assert job.wait() == 125
    assert "the setup file ended with status 7" in job.output  # so the start had gone on
    assert "--ray-start-timeout" not in job.output


def test_ray_works_after_a_suspension(lab):
    job = lab.hold("--ray-cluster -N2")
    suspend(lab, job, 25)  # longer than the head has to answer
    assert len(job.release(f"{ACTIVATE}; python probe.py").result()["nodes"]) == 2
    assert "warning" not in job.output

"""A preempted job ends in the state that it would without sray."""

import pytest
from lab import ACTIVATE, RUNNING, check_clean, running_lab, until

# Ray's drivers would wait a minute for the GCS, and so the grace time would have to be longer.
DRIVER = """
    import ray, time
    ray.init(logging_level="ERROR")
    print("holding", flush=True)
    while True:
        ray.get(ray.remote(lambda: time.sleep(0.2)).remote())
"""
IMPATIENT = "export RAY_gcs_rpc_server_reconnect_timeout_s=3"


@pytest.fixture(scope="module")
def module_lab(prefix):
    conf = """
        PreemptType=preempt/partition_prio
        PreemptMode=REQUEUE
        PartitionName=main Nodes=ALL Default=YES GraceTime=30 PriorityTier=1
        PartitionName=abrupt Nodes=ALL PriorityTier=1
        PartitionName=urgent Nodes=ALL PriorityTier=2
    """
    with running_lab(prefix, nodes=3, CONF="\n".join(map(str.strip, conf.splitlines()))) as lab:
        lab.write("driver.py", DRIVER)
        yield lab
        check_clean(lab)


def preempt(lab, options, body):
    job = lab.sbatch(f"{options} -w n[1-2] --exclusive", f"{ACTIVATE}; {IMPATIENT}; {body}")
    job.wait_for("holding")
    lab.sbatch("-p urgent -w n[1-2] --exclusive", "sleep 600")
    until(lambda: job.field("JobState") not in (*RUNNING, "COMPLETING"), "the job to stop")
    return job


def is_requeued(job):
    return (job.field("JobState"), job.field("Restarts")) == ("PENDING", "1")


def assert_ended_as_without_sray(job, status):
    """Slurm 22.05 lets a job that exits in its grace time end, and 24.11 requeues it."""
    outcome = [job.field(name) for name in ("JobState", "ExitCode", "Restarts")]
    assert "waiting for Slurm" not in job.output
    job.lab.cancel_all()
    plain = preempt(job.lab, "", f"srun -N1 -n1 sh -c 'echo holding; sleep 600'; exit {status}")
    assert outcome == [plain.field(name) for name in ("JobState", "ExitCode", "Restarts")]


def test_with_no_grace_time(lab):
    assert is_requeued(preempt(lab, "--ray-cluster -p abrupt", "python driver.py"))


@pytest.mark.slow
def test_a_driver_that_loses_ray_in_the_grace_time_does_not_end_the_job(lab):
    job = preempt(lab, "--ray-cluster", "python driver.py; echo the script went on")
    assert is_requeued(job), job.output
    assert "the script went on\n" in job.output and "the job is being preempted" in job.output


@pytest.mark.slow
def test_a_joined_jobs_driver_keeps_ray_until_slurm_requeues_it(lab):
    host = lab.hold("--ray-cluster -p urgent -w n3", start=False)
    job = preempt(lab, f"--ray-join={host.id}", "python driver.py; echo the script went on")
    assert is_requeued(job), job.output
    assert "the script went on\n" not in job.output
    assert f"draining n1 of job {job.id}: its job is being preempted" in host.output


@pytest.mark.slow
def test_nor_does_one_that_comes_later(lab):
    wait = "until ! sray env >/dev/null; do sleep 0.2; done"
    job = preempt(lab, "--ray-cluster", f"echo holding; {wait}; timeout -s KILL 8 python driver.py")
    assert is_requeued(job), job.output
    assert "the job is being preempted" in job.output


@pytest.mark.slow
@pytest.mark.parametrize("status", [0, 3])
def test_a_script_that_is_done_with_ray_ends_as_it_will(lab, status):
    wait = "until ! sray env >/dev/null; do sleep 0.2; done"
    job = preempt(lab, "--ray-cluster", f"ray status; echo holding; {wait}; exit {status}")
    assert_ended_as_without_sray(job, status)


@pytest.mark.slow
def test_a_driver_in_a_step_gets_the_signal_itself(lab):
    lab.write(
        "careful.py",
        """
        import os, ray, signal
        ray.init(logging_level="ERROR")
        signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
        print("holding", flush=True)
        signal.pause()
        """,
    )
    job = preempt(lab, "--ray-cluster", "srun -N1 -n1 python careful.py")
    assert_ended_as_without_sray(job, 0)


def test_sigterm_from_scancel_is_no_preemption(lab):
    job = lab.sbatch("--ray-cluster", f"{ACTIVATE}; {IMPATIENT}; python driver.py; true")
    job.wait_for("holding")
    lab.run(f"scancel --signal=TERM {job.id}")
    assert job.wait() == 125 and "preempted" not in job.output

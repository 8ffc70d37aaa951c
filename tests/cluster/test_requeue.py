"""--ray-requeue: the program is warned, and the job runs again."""

import pytest
from elastic import SMALL, end_in, run_again
from lab import ACTIVATE, RUNNING, check_clean, running_lab, until

REQUEUE = f"{SMALL} -t 10 --ray-requeue=5m"

# Like Tune, it saves its work at SIGUSR1 and returns as if it had finished.
SAVER = """
    import os, signal, sys, time, ray
    ray.init()
    run, warned = int(os.environ.get("SLURM_RESTART_COUNT", 0)) + 1, []
    signal.signal(signal.SIGUSR1, lambda *_: warned.append(True))
    actor = ray.remote(type("Model", (), {"state": lambda self: "the state"})).remote()
    ray.get(actor.state.remote())
    print("working in run", run, flush=True)
    while run < int(sys.argv[1]) and not warned:
        time.sleep(0.1)
    print("saved", ray.get(actor.state.remote()), "in run", run)
"""


@pytest.fixture(scope="module")
def module_lab(prefix):
    conf = """
        PreemptType=preempt/partition_prio
        PreemptMode=CANCEL
        PartitionName=main Nodes=ALL Default=YES GraceTime=80 PriorityTier=1
        PartitionName=urgent Nodes=ALL PriorityTier=2
    """
    with running_lab(prefix, CONF="\n".join(map(str.strip, conf.splitlines()))) as lab:
        lab.write("saver.py", SAVER)
        yield lab
        check_clean(lab)


@pytest.mark.slow
def test_the_next_line_runs_only_after_the_last_run_and_all_output_is_kept(lab):
    job = lab.sbatch(f"{REQUEUE} -N2", f"{ACTIVATE}; python saver.py 2; echo next line")
    job.wait_for("working in run 1")
    end_in(job, 180)
    run_again(job, 2, "TimeLimit=10")
    output = job.succeed()
    assert "the job is near its time limit; warning the program" in output
    assert output.index("saved the state in run 1") < output.index(f"run 2 of job {job.id}")
    assert output.count("next line") == 1 and output.endswith("in run 2\nnext line\n")
    assert "warning:" not in output and not list(lab.home.glob(f"ray-{job.id}*"))


def test_at_preemption_ray_still_serves_the_program(lab):
    job = lab.sbatch(f"{REQUEUE} -N2", f"{ACTIVATE}; python saver.py 2; echo next line")
    job.wait_for("working in run 1")
    lab.sbatch("-p urgent -N2 --exclusive", "true")
    run_again(job, 2)
    output = job.succeed()
    assert "the job is being preempted; warning the program" in output
    assert "saved the state in run 1" in output and output.count("next line") == 1


@pytest.mark.slow
def test_a_program_that_takes_no_signal_is_ended_and_the_requeues_run_out(lab):
    job = lab.sbatch(f"{SMALL} -t 1 --ray-requeue=45s --ray-max-requeues=1", "sleep 600")
    run_again(job, 2)
    job.wait_for("this job will not be requeued, since --ray-max-requeues=1 allows no more")
    job.wait_for("near its time limit")
    assert job.field("JobState") in RUNNING


@pytest.mark.slow
def test_what_is_not_requeued(lab):
    def submit(then, options=""):
        wait = "until grep -q 'warning the program' slurm-$SLURM_JOB_ID.out; do sleep 0.2; done"
        return lab.sbatch(f"{SMALL} -t 2 --ray-requeue=115s {options}", f"{wait}; {then}")

    finished, failed, stopped = submit("true"), submit("exit 3"), submit("sray stop")
    cancelled, forbidden = submit("scancel $SLURM_JOB_ID; sleep 60"), submit("true", "--no-requeue")
    jobs = [finished, failed, stopped, cancelled, forbidden]
    until(lambda: all(job.ended() for job in jobs), "the jobs to end")
    states = [job.field("JobState") for job in jobs]
    assert states == ["COMPLETED", "FAILED", "COMPLETED", "CANCELLED", "COMPLETED"]
    assert [job.field("Restarts") for job in jobs] == ["0"] * 5
    assert "will not be requeued, since Slurm has Requeue=0" in forbidden.output.splitlines()[0]
    step = lab.run(f"srun {SMALL} -t 10 --ray-requeue=1m true")
    assert "Slurm requeues only batch jobs" in step.stderr
    for option in "--ray-requeue=1m", "--ray-max-nodes=3":
        refused = lab.run(f"sbatch --ray-join=1 {option} --wrap true", check=False)
        assert refused.returncode != 0 and "give them without --ray-join" in refused.stderr


@pytest.mark.parametrize("command", ["srun --ray-cluster --ray-", "sray run --"])
def test_a_cluster_inside_a_script_says_how_to_keep_its_output(lab, command):
    for option, is_told in ("", True), ("--open-mode=append", False):
        output = lab.sbatch(f"-t 10 --mem=1G {option}", f"{command}requeue=1m true").succeed()
        assert ("give sbatch --open-mode=append" in output) == is_told

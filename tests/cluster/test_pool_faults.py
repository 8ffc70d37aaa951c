"""Pools spend the user's allocation and load a shared controller, so they must be trustworthy.

None of these clusters starts Ray: a pool's minimum makes it submit.
"""

import re
import time

import pytest
from elastic import SMALL, await_no_pool_jobs, end_in, pool_jobs, pools
from lab import SUPERVISOR, until

LATER = "--begin=now+1hour"


def scale(job, words, check=True):
    return job.lab.run(f"sray scale --job {job.id} {words}", check=check)


def with_running_and_queued_job(lab, options=""):
    job = lab.hold(f"{SMALL} -w n1 {options}", start=False)
    scale(job, "--name now --min 1 -- -w n2 --mem=1G")
    scale(job, f"--name later --min 1 -- {LATER} --mem=1G")
    job.wait_for("joined the cluster")
    until(lambda: len(pool_jobs(job)) == 2, "both jobs")
    return job


def test_bad_flags_are_refused_at_once_and_flags_stay_text(lab):
    job = lab.hold(SMALL, start=False)
    for words, problem in {
        "--max 1 -- -p nowhere": "Invalid partition name specified",
        "--max 1 -- --mem=900G": "Requested node configuration is not available",
        "--max 1 -- --no-such-flag": "unrecognized option",
        "--max 1 -- -a 1-9": "a pool cannot take --array",
        "--max 1 -- --job-n=mine": "a pool cannot take --job-name",
        "--max 1 -- -HW": "a pool cannot take --wait",
        "--max 1 -- --wrap true": "a pool cannot take --wrap",
        "--max 1 -- -Mother": "a pool cannot take --clusters",
        "--max 1 -- --ray-max-nodes=9": "a pool cannot take --ray-max-nodes",
        "--max 1 -- job.sh": "'job.sh' is not a flag",
        "--min 3 --max 2": "--min=3 is more than --max=2",
        "--max many": "--max=many",
        "--max 1 --idle 5": "--idle=5",
        "--name 'a b' --max 1": "--name=a b is not valid",
    }.items():
        refused = scale(job, words, check=False)
        assert (refused.returncode, problem in refused.stderr) == (2, True), refused.stderr
    assert "has no pool other" in scale(job, "--name other", check=False).stderr
    assert "needs --job" in lab.run("sray scale --max 1", check=False).stderr
    assert pools(job) == {} == pool_jobs(job)

    scale(job, f"--min 1 -- {LATER} '--comment=$(touch planted);`x`'")
    until(lambda: [one["reason"] for one in pools(job)["default"]["jobs"]] == ["BeginTime"], "why")
    (queued,) = pool_jobs(job)
    assert lab.run(f"squeue -h -j {queued} -o %k").stdout == "$(touch planted);`x`\n"
    assert re.search(f"{queued}.*pending.*BeginTime", lab.run(f"sray status -j {job.id}").stdout)
    assert "more than the pool's maximum of 1" in scale(job, "--min 3", check=False).stderr
    scale(job, "--max 0")
    await_no_pool_jobs(job)
    assert not (lab.home / "planted").exists()


def test_flags_are_tried_as_they_will_be_submitted(make_lab):
    partitions = "PartitionName=debug Nodes=ALL DefaultTime=5 MaxTime=30\n"
    partitions += "PartitionName=other Nodes=ALL\nPartitionName=main Nodes=ALL Default=YES"
    lab = make_lab(CONF=partitions, keys="partitions=main,debug")
    job = lab.hold(f"{SMALL} -t 600", start=False)
    for words, problem in {
        "-p debug -t 2:00:00": "Slurm refuses these flags",
        "-p other": "allows no Ray clusters in the partition other",
        "-p debug,other": "allows no Ray clusters in the partition other",
    }.items():
        assert problem in scale(job, f"--min 1 -- {words}", check=False).stderr
    assert pools(job) == {}
    scale(job, "--min 1 -- -p debug --mem=1G")
    job.wait_for("joined the cluster")
    assert "warning" not in job.output


@pytest.mark.slow
def test_a_trial_waits_for_the_controller(lab):
    job = lab.hold(SMALL, start=False)
    complaint = "allocation failure: Unable to contact slurm controller (connect failure)"
    lab.write(
        "once/sbatch",
        f'#!/bin/sh\n! mkdir ~/once/failed 2>&- || {{ echo "{complaint}" >&2; exit 1; }}\n'
        'exec /usr/bin/sbatch "$@"',
    )
    (lab.home / "once").chmod(0o777)
    done = lab.run(f"PATH=~/once:$PATH sray scale --job {job.id} --max 1 -- --mem=1G")
    assert done.stderr == f"sray: waiting for Slurm's controller: {complaint}\n"
    assert list(pools(job)) == ["default"]


def test_no_job_is_left_however_the_cluster_ends(make_lab):
    lab = make_lab(CONF="KillWait=60")  # in which a cluster must have cancelled its jobs
    succeeding, failing, cancelled, late = (with_running_and_queued_job(lab) for _ in range(4))
    succeeding.release()
    failing.release("exit 1")
    lab.run(f"scancel {cancelled.id}")
    end_in(late, 10)  # Slurm refuses an end that has passed by the time it hears of it
    for job, state in zip(
        (succeeding, failing, cancelled, late), ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT")
    ):
        job.wait()
        assert job.field("JobState") == state
        assert not pool_jobs(job, "pending")
        await_no_pool_jobs(job)


@pytest.mark.slow
def test_after_sigkill_a_leftover_job_ends_as_soon_as_it_starts(lab):
    job = with_running_and_queued_job(lab)
    (queued,) = pool_jobs(job, "pending")
    lab.kill("n1", SUPERVISOR, oldest=True)
    job.wait()
    lab.on("login", f"scontrol update JobId={queued} StartTime=now", check=True)
    await_no_pool_jobs(job)


@pytest.mark.slow
def test_the_sites_limit_and_the_load_on_the_controller(make_lab):
    lab = make_lab(keys="scale-limit=4 max-nodes=9 requeue=1m")
    job = lab.hold(f"{SMALL} -t 30", start=False)
    scale(job, "--min 6")
    job.wait_for("which now has 5 nodes")

    def requests():
        listing = lab.on("login", "sdiag", check=True).stdout
        return int(re.search(r"alice +\( *\d+\) count:(\d+)", listing)[1])

    time.sleep(10)
    before = requests()
    time.sleep(58)
    assert requests() - before <= 2
    assert len(lab.run("squeue -h").stdout.splitlines()) == 1 + len(pool_jobs(job)) == 5


def test_a_site_can_forbid_it(make_lab):
    lab = make_lab(keys="scale-limit=0")
    job = lab.hold(f"{SMALL} --ray-max-nodes=2", start=False)
    job.wait_for("scale-limit=0")
    assert "scale-limit=0" in scale(job, "--min 1", check=False).stderr
    job.release().succeed()
    assert pool_jobs(job) == {}


@pytest.mark.slow
def test_it_waits_for_a_controller_that_is_absent(lab):
    job = lab.hold(SMALL, start=False)
    scale(job, "--max 1")
    lab.on("login", "kill -STOP $(pidof slurmctld)", check=True)
    try:
        job.release("sray scale --min 1; sleep 600")
        until(lambda: "did not answer sbatch" in job.output, "sbatch to time out")
    finally:
        lab.on("login", "kill -CONT $(pidof slurmctld)", check=True)
    job.wait_for("joined the cluster")
    assert len(pool_jobs(job)) == 1


@pytest.mark.slow
def test_a_refusal_is_quoted_and_tried_again(lab):
    job = lab.hold(SMALL, start=False)
    scale(job, "--max 1")
    lab.on("login", "scontrol update PartitionName=main State=DRAIN", check=True)
    try:
        scale(job, "--min 1")
        job.wait_for("the pool default will try again: Slurm refused its job")
        assert "Required partition not available" in pools(job)["default"]["problem"]
    finally:
        lab.on("login", "scontrol update PartitionName=main State=UP", check=True)
    job.wait_for("joined the cluster")
    assert pools(job)["default"]["problem"] is None


@pytest.mark.slow
def test_a_pool_whose_jobs_fail_is_paused_and_the_cluster_goes_on(lab):
    job = lab.hold(SMALL, start=False)
    scale(job, "--min 1 -- --output=/no/such/folder/out")
    job.wait_for("the pool default is paused after 3 failed starts")
    assert (pools(job)["default"]["state"], len(pool_jobs(job))) == ("paused", 3)
    scale(job, "--min 1 -- --mem=1G")
    job.wait_for("joined the cluster")
    job.release().succeed()

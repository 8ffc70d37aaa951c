"""Signals reach the script as they do without the plugin, and no ending leaves anything behind."""

import pytest
from lab import ACTIVATE, until

COUNTER = """
    #!/usr/bin/python3
    import os, signal, time
    for number in signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM, signal.SIGHUP, signal.SIGURG:
        signal.signal(number, lambda number, _: os.write(1, f"got {number}\\n".encode()))
    print("holding", flush=True)
    time.sleep(600)
"""


def got(job):
    return [int(line[4:]) for line in job.output.splitlines() if line.startswith("got ")]


def test_each_signal_arrives_once_or_not_at_all(lab):
    lab.write("counter", COUNTER)
    jobs = [lab.submit(f"{options} -N2 counter") for options in ("", "--ray-cluster")]
    for job in jobs:
        job.wait_for("holding")
    ids = " ".join(str(job.id) for job in jobs)
    lab.run(f"scancel -s USR2 {ids}", check=False)  # to steps alone
    for count, how in enumerate(["-b -s USR1", "-f -s USR2", "-b -s URG", "-b -s TERM"], 1):
        lab.run(f"scancel {how} {ids}")
        until(lambda n=count: all(len(got(job)) >= n for job in jobs), how)
    lab.run(f"scancel {ids}")
    for job in jobs:
        job.wait()
    assert got(jobs[1]) == got(jobs[0]) == [10, 12, 23, 15, 15]
    assert "sray:" not in jobs[1].output


@pytest.mark.slow
def test_a_handler_can_use_ray_and_a_requeued_job_starts_afresh(lab):
    job = lab.sbatch(
        "--ray-cluster -N2 --requeue --open-mode=append",
        f"""
        {ACTIVATE}
        echo "token $(cksum < "$RAY_AUTH_TOKEN_PATH")"
        sray start
        [ -z "$SLURM_RESTART_COUNT" ] || exit 3
        trap 'python probe.py > checkpoint; scontrol requeue $SLURM_JOB_ID' USR1
        echo holding
        while :; do sleep 0.2; done
        """,
    )
    job.wait_for("holding")
    lab.run(f"scancel -s USR1 {job.id}; scancel -b -s USR1 {job.id}")
    until(lambda: job.field("JobState") == "PENDING", "the job to be requeued")
    assert (lab.home / "checkpoint").read_text().count('"CPU": 1.0') == 2
    first_logs = lab.home / f"ray-{job.id}"
    until((first_logs / "n2/raylet.out").exists, "the first run's logs")

    lab.on("login", f"scontrol update job={job.id} StartTime=now", check=True)
    assert job.wait() == 3
    tokens = {line for line in job.output.splitlines() if line.startswith("token")}
    assert len(tokens) == 2
    runs = [(lab.home / f"ray-{job.id}{run}/n1/gcs_server.out").read_text() for run in ("", "-2")]
    assert runs[0] != runs[1]


@pytest.mark.parametrize("ending", ["scancel", "scancel -f -s KILL"])
def test_a_cancelled_job_leaves_nothing(lab, ending):
    job = lab.hold("--ray-cluster -N2")
    assert any("sray." in line for line in lab.leftovers())
    lab.run(f"{ending} {job.id}")
    job.wait()
    until(lambda: not lab.leftovers(), "the nodes to be clean", timeout=30)


@pytest.mark.slow
def test_a_job_whose_steps_were_ended_still_ends_when_it_has_idled_or_is_stopped(lab):
    host, stopped = (lab.hold("--ray-cluster --ray-idle-timeout=1h", start=False) for _ in "ab")
    ways_in = "--ray-cluster", f"--ray-join={host.id}"
    idlers = []
    for way_in in ways_in:
        idlers.append(lab.hold(f"{way_in} --ray-idle-timeout=25s", start=False))
        lab.run(f"scancel -s TERM {idlers[-1].id}")
    lab.run(f"scancel -s TERM {stopped.id}")
    stopped.wait_for("Slurm ended Ray with SIGTERM")
    lab.run(f"sray stop --job {stopped.id}")
    for job in stopped, *idlers:
        assert job.wait() == 125
        assert "Slurm ended Ray with SIGTERM" in job.output


@pytest.mark.slow
def test_a_steps_command_gets_each_signal_once(lab):
    lab.write("counter", COUNTER)
    job = lab.sbatch("-N2", "srun --ray-cluster ./counter")
    job.wait_for("holding")
    for count, name in enumerate(["USR1", "USR2", "URG"], 1):
        lab.run(f"scancel -s {name} {job.id}.0")
        until(lambda n=count: len(got(job)) >= n, name)
    assert got(job) == [10, 12, 23]
    assert lab.status(job.id)["node_count"] == 2


@pytest.mark.slow
def test_the_time_limit_and_its_warning(lab):
    lab.write("counter", COUNTER)
    script = f"{ACTIVATE}; sray start; exec ./counter"
    to_script, to_steps = (
        lab.sbatch(f"--ray-cluster -N2 --time=3 --signal={signal}@60", script)
        for signal in ("B:USR1", "USR1")
    )
    for job, signals in (to_script, [10, 15]), (to_steps, [15]):
        job.wait()
        assert (job.field("JobState"), got(job)) == ("TIMEOUT", signals)
        assert job.output.count("sray:") <= 2 and "signal" not in job.output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("way_in", "said"),
    [
        ("--ray-cluster", "Slurm ended Ray with SIGTERM"),
        ("--ray-join={}", "last node has left the cluster: its job is being preempted"),
    ],
)
def test_preemption_leaves_the_script_its_grace_time(make_lab, way_in, said):
    lab = make_lab(
        nodes=3,
        CONF="PreemptType=preempt/partition_prio\nPreemptMode=CANCEL\n"
        "PartitionName=main Nodes=ALL Default=YES GraceTime=25 PriorityTier=1\n"
        "PartitionName=urgent Nodes=ALL PriorityTier=2",
    )
    lab.write("counter", COUNTER)
    host = lab.hold("--ray-cluster -p urgent -w n3", start=False)
    options = f"{way_in.format(host.id)} -w n1,n2 --exclusive"
    job = lab.sbatch(options, f"{ACTIVATE}; sray start; exec ./counter")
    job.wait_for("holding")
    lab.sbatch("-p urgent -w n1,n2 --exclusive", "true").succeed()
    assert (job.field("JobState"), got(job)) == ("PREEMPTED", [15])
    assert said in job.output

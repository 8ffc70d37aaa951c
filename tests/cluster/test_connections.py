"""A broken connection is not a lost node, and a slow disk or controller holds nothing else up."""

import os
import time

import pytest
from lab import AGENT, SUPERVISOR, until
from test_faults import assert_failed

# Slurm's commands give up on a controller after this long.
IMPATIENT = "MessageTimeout=8"


def stop_controller(lab):
    lab.on("login", "scontrol shutdown slurmctld", check=True)
    until(lambda: lab.on("login", "pgrep -x slurmctld").returncode, "the controller to end")


def test_a_job_outlasts_a_short_cut(make_lab):
    lab = make_lab(nodes=3)
    job = lab.hold("--ray-cluster -w n[1-2]")
    joined = lab.hold(f"--ray-join={job.id} -w n3", start=False)
    lab.on("login", "ip link set v2 down; ip link set v3 down", check=True)
    began = time.monotonic()
    assert lab.status(job.id)["node_count"] == 3  # which sends each agent an order
    job.wait_for("warning: n2: the connection broke")
    time.sleep(max(0, began + 20 - time.monotonic()))
    lab.on("login", "ip link set v2 up; ip link set v3 up", check=True)
    job.wait_for("n2 is connected again; going on")
    joined.wait_for("n3 is connected again; going on")

    assert len(joined.release("python probe.py").result()["nodes"]) == 3
    assert [node["restarts"] for node in lab.status(job.id)["nodes"]] == [0, 0]
    job.release().succeed()


@pytest.mark.slow
def test_a_job_outlasts_a_cut_in_one_direction(lab):
    job = lab.hold("--ray-cluster -N2")
    rules = "table ip cut { chain in { type filter hook input priority 0; ip saddr n1 drop; }; }"
    lab.on("n2", f"nft '{rules}'", check=True)
    until(lambda: "warning: n2: the connection broke" in job.output or job.ended(), "the warning")
    time.sleep(6)
    lab.on("n2", "nft delete table ip cut", check=True)
    job.wait_for("n2 is connected again; going on")
    assert len(job.release("python probe.py").result()["nodes"]) == 2


@pytest.mark.slow
def test_the_agents_step_waits_for_the_controller(make_lab):
    lab = make_lab(CONF=IMPATIENT)
    wait = "touch at-srun; until [ -e is-down ]; do sleep 0.2; done"
    lab.write("late/srun", f'#!/bin/sh\n{wait}; exec /usr/bin/srun "$@"')
    lab.write("job.sh", "#!/bin/sh\necho ran on $SRAY_NODES nodes")
    job = lab.job(lab.run("PATH=$PWD/late:$PATH sbatch --parsable --ray-cluster -N2 job.sh").stdout)
    until((lab.home / "at-srun").exists, "sray to run srun")
    stop_controller(lab)
    lab.write("is-down", "")
    until(lambda: "waiting for Slurm's controller" in job.output, "srun to fail")
    lab.on("login", "slurmctld", check=True)
    assert "ran on 2 nodes" in job.succeed()


def test_a_subcommand_says_that_it_waits_for_the_controller(make_lab):
    lab = make_lab()
    job = lab.hold("--ray-cluster", start=False)
    stop_controller(lab)
    lab.run(f"sray status --job {job.id} >said 2>&1 &")
    until(lambda: "waiting for Slurm's controller" in (lab.home / "said").read_text(), "a line")
    lab.on("login", "slurmctld", check=True)
    until(lambda: "State      waiting" in (lab.home / "said").read_text(), "the status")
    job.release().succeed()


@pytest.mark.slow
def test_a_job_that_is_made_smaller_is_told_so(lab):
    job = lab.hold("--ray-cluster -N2")
    lab.run(f"scontrol update job={job.id} NumNodes=1")
    assert_failed(lab, job, "Slurm took n2 from the job, which was made smaller", logs_of=[])


@pytest.mark.slow
def test_with_min_nodes_a_job_that_is_made_smaller_goes_on(lab):
    job = lab.hold("--ray-cluster -N2 --ray-min-nodes=1")
    lab.run(f"scontrol update job={job.id} NumNodes=1")
    job.wait_for("going on with 1 node")
    assert "Slurm took n2 from the job" in job.output
    assert lab.status(job.id)["node_count"] == 1
    job.release().succeed()


@pytest.mark.slow
def test_a_question_that_slurm_never_answers_holds_nothing_up(lab):
    lab.write("hung/squeue", "#!/bin/sh\ntouch asked; exec sleep 600")
    lab.write("hold.sh", "#!/bin/sh\necho holding; sleep 600")
    line = "PATH=$PWD/hung:$PATH sbatch --parsable --ray-cluster -N2 hold.sh"
    job = lab.job(lab.run(line).stdout)
    job.wait_for("holding")
    lab.kill("n2", AGENT)
    assert_failed(lab, job, "n2: sray's agent was killed", logs_of=[])
    assert (lab.home / "asked").exists()


@pytest.mark.slow
def test_a_log_folder_that_stalls_does_not_hold_up_clients(lab):
    job = lab.hold("--ray-cluster -w n1")
    joined = lab.hold(f"--ray-join={job.id} -w n2 --ray-logs=kept", start=False)
    folder = f"kept/ray-{joined.id}/n2"
    lab.run(f"mkdir -p {folder}; mkfifo {folder}/start.log")  # writing it waits for a reader
    joined.release()
    supervisor = min(lab.pids("n1", SUPERVISOR))
    until(lambda: lab.on("n1", f"ls /proc/{supervisor}/task").stdout.count("\n") == 2, "the write")

    job.release("python probe.py; echo probed; until [ -e read ]; do sleep 0.2; done")
    job.wait_for("probed")
    reader = os.open(lab.home / folder / "start.log", os.O_RDONLY | os.O_NONBLOCK)
    joined.succeed()
    os.close(reader)
    lab.write("read", "")
    assert len(job.result()["nodes"]) == 1

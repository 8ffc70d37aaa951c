"""After a fault the job goes on, or fails with the node and the cause, and keeps its logs."""

import pytest
from lab import ACTIVATE, AGENT, GCS, RAYLET, SUPERVISOR, until

ON_N2 = """
    import ray, socket
    ray.init()
    task = ray.remote(label_selector={"sray/node": "n2"})(lambda: socket.gethostname())
    print("ran on", ray.get(task.remote()))
"""


def assert_failed(lab, job, message, logs_of=("n1", "n2")):
    assert job.wait() == 125
    assert message in job.output
    for node in logs_of:
        until((lab.home / f"ray-{job.id}/{node}/raylet.out").exists, f"the logs of {node}", 30)


def await_restart(lab, job, count):
    def has_restarted():
        node = lab.status(job.id)["nodes"][1]
        return (node["restarts"], node["state"]) == (count, "ready")

    until(has_restarted, f"restart {count}")


def test_a_workers_raylet_is_restarted(lab):
    lab.write("on_n2.py", ON_N2)
    job = lab.hold("--ray-cluster -N2")
    lab.kill("n2", RAYLET)
    await_restart(lab, job, 1)
    assert "starting Ray again (1 of 3) on n2: raylet was killed by signal 9" in job.output
    assert "ran on n2" in job.release("python on_n2.py").succeed()


@pytest.mark.slow
def test_restarts_are_bounded(lab):
    job = lab.hold("--ray-cluster -N2")
    for count in 1, 2, 3:
        lab.kill("n2", RAYLET)
        await_restart(lab, job, count)
    lab.kill("n2", RAYLET)
    assert_failed(lab, job, "sray: n2: raylet was killed by signal 9")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("host", "victim", "message"),
    [
        ("n1", GCS, "sray: n1: gcs_server was killed by signal 9"),
        ("n2", AGENT, "sray: n2: sray's agent was killed"),
        ("n1", RAYLET, "sray: n1: raylet was killed"),
    ],
)
def test_a_killed_process_fails_the_job(lab, host, victim, message):
    job = lab.hold("--ray-cluster -N2")
    lab.kill(host, victim)
    assert_failed(lab, job, message)


def test_the_inner_srun_is_killed(lab):
    job = lab.hold("--ray-cluster -N2")
    # Slurm will kill Ray before the agents, and one that could still run might report that first.
    for node in lab.nodes:
        lab.on(node, f"kill -STOP {min(lab.pids(node, AGENT))}", check=True)
    lab.kill("n1", "/srun ", oldest=True)
    assert_failed(lab, job, "sray's agent was killed")


def test_a_killed_supervisor_takes_the_script_with_it(lab):
    job = lab.hold("--ray-cluster -N2")
    lab.kill("n1", SUPERVISOR, oldest=True)
    assert job.wait() == -9
    until((lab.home / f"ray-{job.id}/n2/raylet.out").exists, "the logs", 30)
    until(lambda: not lab.leftovers(), "the script and Ray to end", 30)


@pytest.mark.slow
def test_a_step_with_min_nodes_outlives_an_agent_where_the_site_kills_on_a_bad_exit(make_lab):
    lab = make_lab(CONF="KillOnBadExit=1")
    script = "sray start; echo holding; until [ -e go ]; do sleep 0.2; done; echo went on"
    job = lab.sbatch("-N2", f"{ACTIVATE}; srun --ray-cluster --ray-min-nodes=1 sh -c '{script}'")
    job.wait_for("holding")
    lab.kill("n2", r"^\S*/sray -c|^\S*/sray sh -c")
    job.wait_for("going on with 1 node")
    lab.write("go", "")
    assert job.wait() == 128 + 9  # srun's, which is that of its worst task
    assert "went on" in job.output


@pytest.mark.slow
def test_a_joined_job_fails_when_its_agent_or_its_host_is_killed(lab):
    host = lab.hold("--ray-cluster -w n1")
    joined = lab.hold(f"--ray-join={host.id} -w n2", start=False)
    lab.kill("n2", AGENT)
    assert_failed(lab, joined, "sray: n2: sray's agent was killed", logs_of=["n2"])

    joined = lab.hold(f"--ray-join={host.id} -w n2", start=False)
    lab.kill("n1", SUPERVISOR, oldest=True)
    assert_failed(lab, joined, f"the cluster of job {host.id} has failed", logs_of=["n2"])


@pytest.mark.slow
def test_a_cut_link_fails_the_job(make_lab):
    lab = make_lab()
    job = lab.hold("--ray-cluster -N2")
    lab.on("login", "ip link set v2 down", check=True)
    job.wait_for("sray: n2: lost touch")
    until(lambda: not lab.pids("n2", RAYLET), "n2 to end its Ray by itself")
    lab.on("login", "ip link set v2 up", check=True)
    assert_failed(lab, job, "the node or its network is down")


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", "--no-kill --ray-min-nodes=2"])
def test_a_node_crashes(make_lab, options):
    lab = make_lab(nodes=3)
    job = lab.hold(f"--ray-cluster -N3 -c2 --no-requeue {options}", before="srun true")
    lab.on("login", "ip link set v3 down", check=True)  # a crashed host says no goodbye
    lab.crash("n3")
    if options:
        job.wait_for("going on with 2 nodes")
        lab.on("login", "scontrol update node=n3 state=down reason=crashed", check=True)
        job.release("until ray status | grep -q /4.0.CPU; do sleep 1; done; python probe.py")
        assert [node["host"] for node in job.result()["nodes"]] == ["n1", "n2"]
    else:
        job.wait_for("sray: n3: lost touch")
        job.wait_for("Ray's logs are in")
        lab.on("login", "scontrol update node=n3 state=down reason=crashed", check=True)
        job.wait()
        assert job.field("JobState") in ("FAILED", "NODE_FAIL")
        assert (lab.home / f"ray-{job.id}/n2/raylet.out").exists()


def test_a_full_temp_folder_fails_a_start(make_lab):
    lab = make_lab()
    lab.on("n2", "mount -o remount,size=1M /tmp; cat /dev/zero > /tmp/filler")
    job = lab.sbatch("--ray-cluster -N2", "echo ran")
    assert job.wait() == 125
    assert "sray: n2: cannot use /tmp/sray." in job.output and "No space left" in job.output


@pytest.mark.slow
def test_a_temp_folder_that_fills_up_fails_the_job(make_lab):
    lab = make_lab()
    job = lab.hold("--ray-cluster -N2")
    lab.on("n2", "mount -o remount,size=64M /tmp; cat /dev/zero > /tmp/filler")
    assert_failed(lab, job, "sray: n2: the disk of /tmp/sray.")


@pytest.mark.slow
def test_a_running_cluster_outlives_munged(make_lab):
    lab = make_lab()
    job = lab.hold("--ray-cluster -N2")
    lab.on("n1", "mv /run/munge /run/munge.away", check=True)
    job.release(
        "sray status; python probe.py; status=$?; touch probed;"
        "until [ -e mended ]; do sleep 0.2; done; exit $status"
    )
    until((lab.home / "probed").exists, "the driver")
    lab.on("n1", "mv /run/munge.away /run/munge", check=True)
    lab.write("mended", "")
    assert len(job.result()["nodes"]) == 2
    assert "cannot reach this job's cluster" in job.output and "munge" in job.output

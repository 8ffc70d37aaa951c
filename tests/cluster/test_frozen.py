"""A process that stops answering is named, and is then a fault like any other."""

import pytest
from lab import AGENT, GCS, RAYLET, until
from test_faults import assert_failed, await_restart

pytestmark = pytest.mark.slow

# By default, Ray takes over a minute to give a raylet up.
IMPATIENT = "export RAY_health_check_period_ms=1000 RAY_health_check_timeout_ms=4000"
DASHBOARD = r"dashboard/dashboard\.py"


def freeze(lab, host, pattern):
    pids = lab.pids(host, pattern)
    assert pids
    lab.on(host, f"kill -STOP {' '.join(map(str, pids))}")


def test_a_frozen_raylet_is_restarted(lab):
    job = lab.hold("--ray-cluster -N2", before=IMPATIENT)
    freeze(lab, "n2", RAYLET)
    await_restart(lab, job, 1)
    assert "(1 of 3) on n2: its raylet stopped answering Ray" in job.output
    assert len(job.release("python probe.py").result()["nodes"]) == 2


def test_a_cluster_goes_on_without_a_frozen_node(lab):
    job = lab.hold("--ray-cluster -N2 --ray-min-nodes=1", before=IMPATIENT)
    freeze(lab, "n2", f"{AGENT}|{RAYLET}")
    job.wait_for("going on with 1 node")
    assert "n2: sray's agent does not answer; the node is frozen" in job.output
    status = lab.status(job.id)
    assert [node["state"] for node in status["nodes"]] == ["ready", "gone"]
    lab.on("n2", f"kill -CONT {' '.join(map(str, lab.pids('n2', f'{AGENT}|{RAYLET}')))}")
    until(lambda: not lab.pids("n2", RAYLET), "n2 to end its Ray once it thaws")
    assert len(job.release("python probe.py").result()["nodes"]) == 1


def test_a_frozen_gcs_fails_the_job(lab):
    job = lab.hold("--ray-cluster -N2")
    freeze(lab, "n1", GCS)
    job.wait_for("warning: n1: Ray's GCS does not answer")
    assert_failed(lab, job, "sray: n1: Ray's GCS does not answer; it is frozen")


def test_a_dashboard_that_dies_is_reported_as_gone(lab):
    job = lab.hold("--ray-cluster -N2 --ray-dashboard=on")
    assert lab.status(job.id)["dashboard"]
    lab.kill("n1", DASHBOARD, oldest=True)
    job.wait_for("warning: n1: the dashboard has died")
    assert lab.status(job.id)["dashboard"] is None
    assert "has died" in lab.run(f"sray dashboard --job {job.id}", check=False).stderr
    assert len(job.release("ray job list; python probe.py").result()["nodes"]) == 2
    assert "View the dashboard" not in job.output
    assert "this cluster has no dashboard" in job.output  # so the token went to no free port

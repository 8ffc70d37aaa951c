"""A cluster that cannot form fails the job, with one message that names the node and the cause."""

import pytest
from lab import ACTIVATE, VENV


def messages(job):
    return [line for line in job.output.splitlines() if line.startswith("sray:")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--ray-python=/usr/bin/python3", "/usr/bin/python3 has no Ray; run `pip install"),
        ("--ray-python=/no/such/env", "cannot run /no/such/env/bin/python: No such file"),
        ("--ray-setup=missing.sh", "cannot read the setup file"),
        ("--ray-min-nodes=3", "--ray-min-nodes=3, but there is no more than 2 nodes"),
        ("--ray-head-cpus=9", "n1: --ray-head-cpus=9, but the job has 1 CPU here"),
        ("--ray-object-store=1G", "does not fit in the job's 400 MiB on this node; raise --mem"),
        ("--ray-spill=/proc/x", "cannot spill to /proc/x"),
        ("--ray-logs=/proc/x", "cannot keep logs in /proc/x"),
    ],
)
def test_a_request_that_cannot_work(lab, options, message):
    job = lab.sbatch(f"--ray-cluster -N2 {options}", "sleep 600")
    assert job.wait() == 125
    first, *rest = messages(job)
    assert message in first
    assert all("Ray's logs are in" in line for line in rest), job.output


def test_sray_start_without_ray(lab):
    job = lab.sbatch("--ray-cluster", "sray start; echo went on")
    assert job.wait() == 125
    assert "python3 has no Ray" in job.output and "went on" not in job.output


def test_a_node_that_cannot_start_ray_is_named_with_rays_error(lab):
    options = "--ray-args=--no-such-flag"
    job = lab.sbatch(f"--ray-cluster -N2 {options}", f"{ACTIVATE}; python probe.py")
    assert job.wait() == 125
    assert "sray: n1: `ray start` failed" in job.output
    assert "No such option" in job.output


@pytest.mark.slow
def test_a_raylet_that_dies_at_once_is_named_and_logs_are_kept(lab):
    # The raylet's port is taken on n2 alone.
    taken = "python3 -m http.server 9999 --directory /nonexistent & echo $! > /run/server"
    lab.on("n2", f"PATH=/usr/bin; exec >/dev/null 2>&1; {taken}")
    try:
        options = "--ray-args=--node-manager-port=9999"
        job = lab.sbatch(f"--ray-cluster -N2 {options}", f"{ACTIVATE}; python probe.py")
        assert job.wait() == 125
    finally:
        lab.on("n2", "kill $(cat /run/server)")
    assert "sray: n2: raylet " in job.output
    assert "9999" in job.output
    logs = lab.home / f"ray-{job.id}"
    assert f"Ray's logs are in {logs}" in job.output
    assert (logs / "n1/gcs_server.out").stat().st_size > 0
    assert "9999" in (logs / "n2/raylet.out").read_text()


@pytest.mark.slow
def test_a_start_that_never_ends_names_the_slow_node(lab):
    lab.write("slow.sh", '[ "$(hostname)" = n1 ] || sleep 600')
    options = f"--ray-setup=slow.sh --ray-python={VENV} --ray-start-timeout=35s"
    job = lab.sbatch(f"--ray-cluster -N2 {options}", "sleep 600")
    assert job.wait() == 125
    assert "still waiting for Python to load Ray on n2" in job.whole_output
    assert "n2: waited 35s for Python to load Ray on n2" in job.output

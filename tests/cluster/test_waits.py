"""Nothing holds a job or a user up without saying why, and the cluster's traffic needs no proxy."""

import re

import pytest
from lab import ACTIVATE, VENV, until


@pytest.mark.slow
def test_a_server_that_holds_the_job_is_named_with_the_way_out(lab):
    lab.write("server.sh", "touch serving; sleep infinity")
    submit = "ray job submit --no-wait --submission-id 'my server' -- sh server.sh >/dev/null"
    job = lab.sbatch("--ray-cluster --ray-dashboard=on", f"{ACTIVATE}; {submit}")
    job.wait_for("waiting for 1 job submitted to Ray: my server.")
    until((lab.home / "serving").exists, "the server to start")
    lab.run(re.search(r"To stop one, run `(.*)`", job.output)[1], check=False)  # the job may end it
    job.succeed()


@pytest.mark.slow
def test_idle_timeout_releases_joined_nodes(lab):
    host = lab.hold("--ray-cluster -w n1")
    joining = f"--ray-join={host.id} --ray-idle-timeout=3s -w n2"
    scripted, lender = lab.sbatch(joining, "sleep 600"), lab.sbatch("-w n2", f"srun {joining}")
    for joined in scripted, lender:
        assert "leaving the cluster: Ray has been idle for 3s" in joined.succeed()
    assert lab.status(host.id)["node_count"] == 1
    host.release().succeed()


def test_exec_counts_as_work(lab):
    options = f"--ray-cluster --ray-python={VENV} --ray-idle-timeout=4s"
    job = lab.sbatch(options, "sray exec sh -c 'sleep 15; echo slept'; sleep 600")
    assert re.search("^slept\nsray: ending the job: Ray has been idle", job.succeed(), re.M)


@pytest.mark.slow
def test_exec_does_not_wait_for_the_dashboard_but_its_clients_do(lab):
    lab.write(
        "stall/sitecustomize.py",
        """
        import os, time
        while "/dashboard.py" in open("/proc/self/cmdline").read() and not os.path.exists("ran"):
            time.sleep(0.2)
        """,
    )
    body = f"""
        set -e; {ACTIVATE}; export PYTHONPATH=$PYTHONPATH:~/stall
        sray exec python -c 'import ray; ray.init()'
        sray exec sh -c 'touch ran; ray job list'
    """
    lab.sbatch("--ray-cluster --ray-dashboard=on", body).succeed()


def test_a_web_proxy_is_for_other_traffic_alone(lab):
    proxy = "export http_proxy=http://127.0.0.1:9 https_proxy=http://127.0.0.1:9"
    submit = "ray job submit -- sh -c 'echo with $https_proxy'"
    job = lab.hold(
        "--ray-cluster --ray-dashboard=on",
        before=f"{proxy} no_proxy=.example.org; {submit}",
        start=False,
    )
    assert "\nwith http://127.0.0.1:9\n" in job.output

    login = f'{ACTIVATE}; {proxy} no_proxy=.example.org; eval "$(sray env --job {job.id})"'
    dashboard = lab.status(job.id)["dashboard"]
    said = lab.run(
        f"{login}; ray job list; curl -fsS {dashboard}/api/healthz; echo; echo $no_proxy"
    )
    assert "raysubmit" in said.stdout and said.stdout.endswith(",.example.org\n")
    job.release().succeed()

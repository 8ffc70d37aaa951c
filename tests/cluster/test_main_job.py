"""One directive gives a script a working cluster. The jobs are the ones in examples/."""

import re

from lab import ACTIVATE, VENV, until


def example(lab, name, arguments="", user="alice"):
    options = f"--chdir=examples --output={lab.home}/slurm-%j.out --export=ALL,VENV={VENV}"
    return lab.submit(f"{options} examples/{name}.sbatch {arguments}", user)


def tasks_by_host(output):
    return {host: int(count) for host, count in re.findall(r"(\w+) ran (\d+) tasks", output)}


def test_one_node(lab):
    output = example(lab, "one_node").succeed()
    assert "Ray has 16 CPUs" in output
    assert list(tasks_by_host(output).values()) == [64]
    assert "(autoscaler" not in output, "tasks that only queue are not infeasible"


def test_two_nodes(lab):
    job = example(lab, "two_nodes")
    output = job.succeed()
    assert "Ray has 32 CPUs" in output
    assert set(tasks_by_host(output)) == {"n1", "n2"}
    assert sum(tasks_by_host(output).values()) == 64

    (line,) = [line for line in output.splitlines() if line.startswith("sray:")]
    assert re.fullmatch(
        rf"sray: 2 nodes, 32 CPUs, 0 GPUs, 12.5 GiB; Ray [\d.]+ in {VENV}/bin/python, "
        r"with the environment of sleepers.py; ready in [\d.]+ s",
        line,
    )
    assert not list(lab.home.glob(f"ray-{job.id}*")), "a job that went well keeps no logs"


def test_placeholder_gpus_whole_and_shared(lab):
    output = example(lab, "gpus").succeed()
    assert "whole: n1:0 n1:1 n2:0 n2:1" in output
    first, second = re.search(r"halves: (\S+) (\S+)", output).groups()
    assert first == second


def test_every_client_finds_it_and_workers_have_the_scripts_variables(lab):
    output = example(lab, "clients").succeed()
    assert "0.0/4.0 CPU" in output
    assert "auto sees 2 nodes" in output
    assert "n1 says hello from the script" in output
    assert "n2 says hello from the script" in output


def test_three_jobs_of_two_users_share_nodes(lab):
    lab.write(
        "linger",
        """
        #!/bin/bash
        echo "at $RAY_ADDRESS"
        until [ -e "release-$SLURM_JOB_ID" ]; do sleep 0.2; done
        ray status
        """.replace("release-", f"{lab.home}/release-"),
    )
    users = ["alice", "alice", "bob"]
    jobs = [example(lab, "shared_nodes", lab.home / "linger", user) for user in users]
    for job in jobs:
        job.wait_for("at 198.")
        assert f"jobs in this cluster: {job.id}\nCPUs: 4\n" in job.output

    alices = lab.status(jobs[0].id)
    assert "belongs to alice" in lab.run(f"sray status --job {jobs[0].id}", "bob", False).stderr
    gcs = f"{alices['head_address']}:{alices['ports']['gcs']}"
    intrusion = lab.run(
        f"{ACTIVATE}; RAY_AUTH_MODE=token RAY_AUTH_TOKEN=guess ray status --address {gcs}",
        "bob",
        check=False,
    )
    assert intrusion.returncode != 0
    assert "authentication" in (intrusion.stdout + intrusion.stderr).lower()

    # The end of one job must not disturb the same user's other one.
    jobs[0].release().succeed()
    until(lambda: len(lab.pids("n2", "raylet/raylet ")) == 2, "only its own raylet to end")
    for job in jobs[1:]:
        assert "/4.0 CPU" in job.release().succeed()

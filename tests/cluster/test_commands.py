"""sray's subcommands, from a login node."""

import re
import subprocess

import pytest
from lab import ACTIVATE, VENV, until
from test_guards import POUNCER


def test_a_job_that_cannot_be_used_gets_its_own_message(lab):
    ended = lab.sbatch("-N1", "true")
    ended.wait()
    jobs = {
        "Slurm knows no job": 99999,
        "is not a job": "twelve",
        "has ended (COMPLETED)": ended.id,
        "has not started yet": lab.sbatch("--hold --ray-cluster", "true").id,
        "belongs to bob": lab.hold("--ray-cluster", start=False, user="bob").id,
        "has no Ray cluster": lab.hold("-N1", start=False).id,
    }
    for message, job in jobs.items():
        for command in "status", "stop":
            done = lab.run(f"sray {command} --job {job}", check=False)
            assert done.returncode != 0 and message in done.stderr
    assert "needs --job" in lab.run("sray stop", check=False).stderr


@pytest.mark.parametrize("command", ["", "run", "start", "status", "env", "exec", "logs", "stop"])
def test_help(prefix, command):
    words = [prefix / "bin/sray", *command.split(), "--help"]
    assert subprocess.check_output(words, text=True).startswith(f"Usage: sray {command}")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run --dry-run -N2 true", "-N2 is not an option; see `sray run --help`"),
        ("exec -it bash", "-it is not an option"),
        ("run --log=x true", "--log=x is not an option"),
        ("status --js", "--js is not an option"),
        ("status --json --job", "--job needs a value"),
    ],
)
def test_a_mistaken_option_is_named(prefix, line, message):
    done = subprocess.run([prefix / "bin/sray", *line.split()], capture_output=True, text=True)
    assert done.returncode == 2 and message in done.stderr


def test_a_script_that_only_sleeps_is_a_usable_cluster(lab):
    odd = r"""export ODD=$'a "b"\n\'c\' $(d) \xff'"""
    job = lab.sbatch(
        "--ray-cluster -N2 -c2 --mem=4G", f"{ACTIVATE}; {odd}; echo holding; sleep 600"
    )
    job.wait_for("holding")
    sray = f"sray {{}} --job {job.id}".format
    assert re.search(r"State +waiting.*\n.*2 nodes, 4 CPUs", lab.run(sray("status")).stdout)

    lab.write(
        "app/main.py", "import ray; ray.init(); print('CPUs:', ray.cluster_resources()['CPU'])"
    )
    client = f'{ACTIVATE}; eval "$({sray("env")})"'
    assert (
        "CPUs: 4.0"
        in lab.run(f"{client}; ray job submit --working-dir app -- python main.py").stdout
    )
    assert "with the environment of the job's command" in job.output

    status = lab.status(job.id)
    assert (status["state"], status["python"]) == ("ready", f"{VENV}/bin/python3")
    token = lab.run(f"{sray('dashboard')} --token").stdout.strip()
    assert len(token) > 40
    assert (
        token not in lab.run(f"{sray('env')}; {sray('status')} --json; {sray('dashboard')}").stdout
    )
    port = status["ports"]["dashboard"]
    assert f"ssh -N -L 8265:198.18.0.2:{port} alice@login" in lab.run(sray("dashboard")).stdout

    shown = lab.run(f"""{sray("exec")} sh -c 'hostname; printf %s "$ODD"; exit 5'""", check=False)
    assert (shown.returncode, shown.stdout) == (5, "n1\na \"b\"\n'c' $(d) \udcff")
    everywhere = lab.run(f"{sray('exec')} --all sh -c 'echo $(hostname) $(command -v ray)'").stdout
    assert sorted(everywhere.splitlines()) == [f"{node} {VENV}/bin/ray" for node in lab.nodes]
    logs = lab.run(sray("logs")).stdout
    assert "n1 gcs_server.out: " in logs and "n2 raylet.out: " in logs

    lab.run(f"{sray('logs')} -f > followed 2>&1 &")
    until(lambda: "raylet.out" in (lab.home / "followed").read_text(), "logs -f to start")
    lab.run(f"{client}; ray job submit -- echo a later line")
    until(lambda: ": a later line" in (lab.home / "followed").read_text(), "logs -f to follow")

    lab.run(sray("stop"))
    assert "ending the job: `sray stop` asked for it" in job.succeed()


def test_ray_client_gives_a_driver_on_a_login_node_and_wants_the_token(lab):
    job = lab.hold("--ray-cluster -N2")
    status = lab.status(job.id)
    lab.write(
        "far.py",
        f"""
        import os, ray
        ray.init("ray://{status["head_address"]}:{status["ports"]["client"]}")
        where = ray.remote(label_selector={{"sray/node": "n2"}})(lambda: os.uname().nodename)
        print(os.uname().nodename, "ran a task on", ray.get(where.remote()))
        """,
    )
    client = f'{ACTIVATE}; eval "$(sray env --job {job.id})"'
    assert "login ran a task on n2" in lab.run(f"{client}; python far.py").stdout
    assert "sray: warning" not in job.output
    near = lab.run(f"{client}; python -c 'import ray; ray.init()'", check=False)
    assert near.returncode != 0 and f"`sray exec --job {job.id} python PROGRAM`" in near.stderr
    lab.write(
        "ping.py",
        f"""
        import grpc
        from ray.core.generated import ray_client_pb2 as messages, ray_client_pb2_grpc as services
        channel = grpc.insecure_channel("{status["head_address"]}:{status["ports"]["client"]}")
        services.RayletDriverStub(channel).KVList(messages.KVListRequest())
        """,
    )
    assert "UNAUTHENTICATED" in lab.run(f"{ACTIVATE}; python ping.py", "bob", False).stderr


def test_a_failed_start_from_outside_leaves_the_job_running(lab):
    job = lab.hold("--ray-cluster --ray-logs=kept/%u", start=False)
    assert "has no Ray" in lab.run(f"sray start --job {job.id}", check=False).stderr
    assert "Ray 2." in lab.run(f"{ACTIVATE}; sray start --job {job.id}").stderr
    assert "has no dashboard" in lab.run(f"sray dashboard --job {job.id}", check=False).stderr
    job.release().succeed()
    logs = lab.home / f"kept/alice/ray-{job.id}/n1"
    assert (logs / "raylet.out").exists()
    assert "address not found" not in (logs / "dashboard_agent.log").read_text()


@pytest.mark.slow
def test_a_client_that_waited_through_a_failed_start_gets_its_own(lab):
    job = lab.hold("--ray-cluster", start=False)
    lab.write(
        "broken/python3",
        """
        #!/bin/bash
        touch ~/asked
        until [ -e ~/break ]; do sleep 0.2; done
        """,
    )
    lab.run(f"PATH=~/broken:$PATH sray start --job {job.id} >/dev/null 2>&1 &")
    until((lab.home / "asked").exists, "the start")
    job.release("python probe.py")
    port = lab.status(job.id)["ports"]["gate"]
    until(lambda: lab.on("n1", f"ss -Htn dport = {port}").stdout, "the driver to wait")
    lab.write("break", "")
    assert len(job.result()["nodes"]) == 1
    assert "the command that starts Ray exited" in job.output


@pytest.mark.slow
def test_a_failed_start_costs_no_node_that_min_nodes_could_spare(lab):
    job = lab.hold("--ray-cluster -N2 --ray-min-nodes=1", start=False)
    lab.write("broken/python3", '#!/bin/sh\n[ "$(hostname)" = n2 ] || sleep 3; exit 1')
    assert lab.run(f"PATH=~/broken:$PATH sray start --job {job.id}", check=False).returncode == 125
    assert len(job.release("python probe.py").result()["nodes"]) == 2


@pytest.mark.slow
def test_a_script_that_stops_its_own_cluster_goes_on_to_its_own_status(lab):
    job = lab.hold("--ray-cluster -N2")
    job.release("""trap 'sray stop; sray status || echo "went on"' EXIT; exit 3""")
    assert job.wait() == 3
    assert "the cluster has ended\nwent on" in job.output
    assert (lab.home / f"ray-{job.id}/n2/raylet.out").exists()


@pytest.mark.slow
@pytest.mark.parametrize("dashboard", ["lives", "dies"])
def test_the_job_waits_for_jobs_submitted_to_ray(lab, dashboard):
    submit = "ray job submit --no-wait --submission-id"
    go = lab.home / f"go-{dashboard}"
    wait = f"echo >> {go}.waiting; until [ -e {go} ]; do sleep 0.2; done"
    job = lab.hold(
        "--ray-cluster --ray-dashboard=on",
        before=f"{submit} good -- sh -c '{wait}'; {submit} bad -- sh -c '{wait}; exit 3'",
    )
    waiting = go.with_suffix(".waiting")
    until(lambda: waiting.exists() and waiting.read_text() == "\n\n", "both to run")
    if dashboard == "dies":
        lab.kill("n1", r"dashboard/dashboard\.py")
        lab.write("pouncer.py", POUNCER)
        port = lab.status(job.id)["ports"]["dashboard"]
        pouncer = lab.sbatch("-w n1", f"python3 pouncer.py {port}", "bob")
        pouncer.wait_for("pounced")
    job.release()
    job.wait_for("waiting for 2 jobs submitted to Ray")
    assert not job.ended()
    go.touch()
    assert job.wait() == 1
    assert "the submitted job bad failed" in job.output
    assert dashboard == "lives" or "/api/jobs" not in pouncer.output


@pytest.mark.slow
def test_idle_timeout_waits_for_drivers_and_work(lab):
    lab.write(
        "busy.py",
        """
        import sys, time, ray
        ray.init(namespace="test")
        if sys.argv[1] == "driver":
            time.sleep(12)
        else:
            class Holder:
                def work(self):
                    time.sleep(12)
                    open("worked", "w").close()
                    ray.actor.exit_actor()
                def ping(self): ...
            holder = ray.remote(num_cpus=1)(Holder).options(name="h", lifetime="detached").remote()
            ray.get(holder.ping.remote())
            holder.work.remote()
            time.sleep(0.5)
        """,
    )
    job = lab.sbatch(
        f"--ray-cluster --ray-python={VENV} --ray-idle-timeout=8s",
        f"{ACTIVATE}; python busy.py driver && echo drove && python busy.py actor; sleep 600",
    )
    output = job.succeed()
    assert "drove" in output and (lab.home / "worked").exists()
    assert "ending the job: Ray has been idle for 8s" in output


@pytest.mark.slow
def test_a_slow_dashboard_holds_up_rays_commands_and_no_driver(lab):
    """`ray job submit` itself would give up on the dashboard after 40 seconds."""
    lab.write(
        "stall/sitecustomize.py",
        """
        import os, time
        if "/dashboard.py" in open("/proc/self/cmdline").read():
            while not os.path.exists("probed"):
                time.sleep(0.2)
            time.sleep(45)
        """,
    )
    job = lab.sbatch(
        "--ray-cluster --ray-dashboard=on --ray-idle-timeout=30s",
        f"""
        {ACTIVATE}; export PYTHONPATH=~/stall
        python probe.py && touch probed && ray job submit -- echo it ran | tr a-z A-Z
        """,
    )
    assert "\nIT RAN\n" in job.succeed()

"""Another user on the same nodes gets nothing from a cluster, and cannot hold up its start."""

import json
import re
import shlex

import pytest
from lab import ACTIVATE, until

# A hand-made caller of sray's port. It prints whether the supervisor let it in.
CALLER = r"""
    import socket, subprocess, sys
    host, port, job, mode = sys.argv[1], int(sys.argv[2]), sys.argv[3], sys.argv[4]

    def dial():
        line = socket.create_connection((host, port))
        return line, line.makefile("r").readline().split()[3]

    def credential(line, nonce, role="caller", job=job):
        ends = "from=%s:%d to=%s:%d" % (*line.getsockname(), *line.getpeername())
        payload = f"sray {role} job={job} nonce={nonce} {ends}"
        return subprocess.check_output(["munge", "-s", payload], text=True).strip()

    line, nonce = dial()
    proof = {
        "honest": lambda: credential(line, nonce),
        "other-role": lambda: credential(line, nonce, role="server"),
        "other-job": lambda: credential(line, nonce, job="999"),
        "other-nonce": lambda: credential(line, "a" * 26),
        "other-connection": lambda: credential(dial()[0], nonce),
        "no-credential": lambda: "-",
    }[mode]()
    line.sendall(f"{'a' * 26} {proof}\n".encode())
    print("in" if line.recv(100) else "refused")
"""

# Holds a job's first port, plays the supervisor, and tries to read what callers send.
SQUATTER = r"""
    import socket, subprocess, sys
    server = socket.create_server(("", int(sys.argv[1])))
    print("listening", flush=True)
    while True:
        line, _ = server.accept()
        try:
            line.sendall(f"sray 1 {sys.argv[2]} {'a' * 26}\n".encode())
            proof = line.makefile("r").readline().split()[1]
            opened = subprocess.run(["unmunge"], input=proof, text=True, capture_output=True)
            print("read:", opened, flush=True)
            line.sendall(subprocess.check_output(["munge", "-n"]) + b'{"type":"greeting"}\n')
        except (OSError, IndexError):
            pass
"""

# Takes a port in the moment that it is free for Ray, and prints all that it is sent.
POUNCER = r"""
    import socket, sys
    print("crouching", flush=True)
    while True:
        try:
            server = socket.create_server(("", int(sys.argv[1])))
            break
        except OSError:
            pass
    print("pounced", flush=True)
    while True:
        print("read:", server.accept()[0].recv(65536), flush=True)
"""

NUISANCE = r"""
    import os, socket, sys, time
    held = []
    for port in map(int, sys.argv[2:]):
        for count in range(300):
            held.append(socket.create_connection((sys.argv[1], port)))
            try:
                held[-1].sendall([b"", os.urandom(9000), b"GET / HTTP/1.1\r\n\r\n"][count % 3])
            except OSError:
                pass
    print("pestering", flush=True)
    time.sleep(600)
"""

KNOCKER = r"""
    import itertools, socket, sys
    for count in itertools.count():
        if count == 5000:
            print("flooding", flush=True)
        for port in sys.argv[2:]:
            try:
                with socket.create_connection((sys.argv[1], int(port))) as line:
                    line.send(b"x")
            except OSError:
                pass
"""


def as_bob_on(lab, node, command):
    return lab.run(f"srun -Q -w {node} bash -c {shlex.quote(command)}", "bob", check=False)


def test_only_the_owners_credential_for_this_connection_opens_srays_port(lab):
    job = lab.hold("--ray-cluster", start=False)
    host, port = lab.status(job.id)["control"].split(":")
    lab.write("caller.py", CALLER)

    def call(mode, user):
        return lab.run(f"python3 caller.py {host} {port} {job.id} {mode}", user).stdout.strip()

    assert call("honest", "alice") == "in"
    assert call("honest", "bob") == "refused"
    for mode in "other-role", "other-job", "other-nonce", "other-connection", "no-credential":
        assert call(mode, "alice") == "refused", mode


def test_holding_a_jobs_port_gains_nothing(make_lab):
    lab = make_lab(keys="ports=21000-21063")
    lab.write("squatter.py", SQUATTER)
    squatter = lab.sbatch("-w n1", "python3 squatter.py 21000 2", "bob")
    squatter.wait_for("listening")
    job = lab.hold("-N2", start=False)
    # Before there is a supervisor, since a caller that hears it hangs up on all others at once.
    asked = lab.run(f"sray status --job {job.id}", check=False)
    assert asked.returncode != 0 and "cannot reach the cluster" in asked.stderr
    squatter.wait_for("read:")

    job.release("sray run sh -c 'echo formed; sleep 600'").wait_for("formed")
    assert (job.id, lab.status(job.id)["ports"]["control"]) == (2, 21032)
    assert "Unauthorized credential" in squatter.output and "nonce=" not in squatter.output


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gcs", "dashboard", "client"])
def test_a_stranger_who_takes_one_of_rays_ports_ends_the_cluster_and_hears_nothing(lab, name):
    job = lab.hold("--ray-cluster -N2 --ray-dashboard=on", start=False)
    port = lab.status(job.id)["ports"][name]
    lab.write("pouncer.py", POUNCER)
    pouncer = lab.sbatch("-w n1", f"python3 pouncer.py {port}", "bob")
    pouncer.wait_for("crouching")

    assert job.release("python probe.py; sleep 600").wait() == 125
    assert f"n1: another user took Ray's port {port}" in job.output
    assert pouncer.output == "crouching\npounced\n"


@pytest.mark.slow
def test_a_stranger_who_takes_a_slow_agents_port_ends_the_cluster(lab):
    # Python is slow enough for sray to choose the agents' ports ahead, and an agent says which.
    lab.write(
        "cold/sitecustomize.py",
        r"""
        import re, time
        command = open("/proc/self/cmdline").read()
        if port := re.search(r"main.py.*--runtime-env-agent-port=(\d+)", command):
            print(port[1], file=open("agents-port", "w"), flush=True)
            time.sleep(600)
        time.sleep(4.5 if "launch.py" in command else 0)
        """,
    )
    lab.write("pouncer.py", POUNCER)
    wait = "until [ -s agents-port ]; do sleep 0.1; done"
    lab.sbatch("-w n1", f"{wait}; python3 pouncer.py $(cat agents-port)", "bob")
    job = lab.sbatch("--ray-cluster -w n1", f"{ACTIVATE}; PYTHONPATH=$PWD/cold sray start")
    assert job.wait() == 125
    port = int((lab.home / "agents-port").read_text())
    assert f"n1: another user took Ray's port {port}" in job.output


@pytest.mark.slow
def test_a_stranger_who_knocks_without_pause_stalls_no_start(make_lab):
    lab = make_lab(nodes=1)
    job = lab.hold("--ray-cluster --ray-start-timeout=2m", start=False)
    status = lab.status(job.id)
    ports = "{gate} {control}".format(**status["ports"])
    lab.write("knocker.py", KNOCKER)
    knock = f"python3 knocker.py {status['head_address']} {ports}"
    lab.sbatch("-N1", knock, "bob").wait_for("flooding")
    assert len(job.release("python probe.py").result()["nodes"]) == 1


def test_a_message_past_the_limit_ends_only_its_connection(lab):
    job = lab.hold("--ray-cluster", start=False)
    host, port = lab.status(job.id)["control"].split(":")
    lab.write("caller.py", CALLER + "    while True: line.sendall(b' ' * 65536)\n")
    done = lab.run(f"python3 caller.py {host} {port} {job.id} honest", check=False)
    assert done.stdout == "in\n" and re.search("ConnectionReset|BrokenPipe", done.stderr)
    assert lab.status(job.id)["state"] == "waiting"


@pytest.mark.slow
def test_strangers_do_not_keep_an_idle_job_alive(lab):
    job = lab.hold("--ray-cluster -N2 --ray-idle-timeout=10s", start=False)
    host, port = lab.status(job.id)["address"].split(":")
    knock = f"echo knock >/dev/tcp/{host}/{port}; sleep 0.2"
    lab.sbatch("-w n2", f"while :; do {knock}; done", "bob")
    lab.run(f"while squeue -h -j {job.id} | grep -q .; do {knock}; done", "bob", False)
    assert "Ray has been idle for 10s" in job.succeed()


def test_strangers_neither_start_ray_nor_stall_it_and_ray_refuses_them(lab):
    job = lab.hold("--ray-cluster -N2 --ray-dashboard=on", start=False)
    status = lab.status(job.id)
    head, ports, folder = status["head_address"], status["ports"], status["folder"]
    lab.write("nuisance.py", NUISANCE)
    pester = f"python3 nuisance.py {head} {ports['control']} {ports['gate']}"
    lab.sbatch("-w n2", pester, "bob").wait_for("pestering")
    outsider = lab.run(f"{pester} > pestered 2>&1 & echo $!", "bob").stdout
    until(lambda: (lab.home / "pestered").read_text(), "the outsider's connections")
    assert lab.status(job.id)["state"] == "waiting"
    lab.run(f"{ACTIVATE}; sray start --job {job.id}")
    lab.run(f"kill {outsider}", "bob")

    for node in lab.nodes:
        assert "Permission denied" in as_bob_on(lab, node, f"cat {folder}/token").stderr
    dashboard = lab.status(job.id)["dashboard"]
    get = "import sys, urllib.request as u; u.urlopen(sys.argv[1])"
    for path in "/api/jobs/", "/api/v0/nodes", "/api/v0/logs":
        assert "401" in lab.run(f"python3 -c '{get}' {dashboard}{path}", "bob", False).stderr
    gcs = f"{head}:{ports['gcs']}"
    joined = as_bob_on(lab, "n2", f"{ACTIVATE}; RAY_TMPDIR=$PWD/bob ray start --address {gcs}")
    assert joined.returncode != 0 and "authentication" in joined.stderr.lower()

    token = lab.run(f"sray dashboard --token --job {job.id}").stdout.strip()
    for node in lab.nodes:
        assert token not in lab.on(node, "ps -eww -o args").stdout
        assert lab.on(node, f"grep -rl {token} {folder}").stdout == f"{folder}/token\n"
    assert len(job.release("python probe.py").result()["nodes"]) == 2
    assert token not in job.output


@pytest.mark.parametrize("plant", ["mkdir -m 777 {}", "ln -s $PWD/trap {}"])
def test_a_planted_folder_is_not_used(lab, plant):
    # The name is random, but shows on the head before another job lends a node.
    host = lab.hold("--ray-cluster -w n1", start=False)
    folder = lab.status(host.id)["folder"]
    lab.run("mkdir -p -m 777 trap", "bob")
    assert as_bob_on(lab, "n2", plant.format(folder)).returncode == 0

    refused = lab.run(f"srun -w n2 --ray-join={host.id} true", check=False)
    assert refused.returncode == 125 and f"n2: cannot use {folder}" in refused.stderr
    assert lab.on("n2", f"ls -A {folder}/", check=True).stdout == ""
    lab.on("n2", f"rm -r {folder}", check=True)
    assert lab.status(host.id)["node_count"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("plant", ["mkdir -m 777 {}", "ln -s $PWD/trap {}"])
def test_nothing_spills_to_a_planted_folder_and_no_log_goes_to_one(lab, plant):
    lab.run("mkdir -p -m 777 trap", "bob")
    assert as_bob_on(lab, "n1", plant.format("/tmp/alice")).returncode == 0
    job = lab.sbatch("--ray-cluster -w n1 --ray-spill=/tmp/%u/spill", "true")
    assert job.wait() == 125 and "n1: cannot spill to /tmp/alice/spill" in job.output

    job = lab.sbatch("--ray-cluster -w n1 --ray-logs=/tmp/%u", "true")
    assert job.wait() == 125 and "cannot keep logs in /tmp/alice: another user" in job.output

    job = lab.hold("--ray-cluster -w n1 --ray-logs=/tmp")
    logs = f"/tmp/ray-{job.id}"
    assert as_bob_on(lab, "n1", plant.format(logs)).returncode == 0
    assert f"cannot keep logs in {logs}/n1" in job.release().succeed()
    assert lab.on("n1", f"find {logs}/ /tmp/alice/ trap -type f").stdout == ""
    lab.on("n1", f"rm -r {logs} /tmp/alice trap", check=True)


def test_sray_env_quotes_what_it_prints(make_lab):
    odd = "/tmp/'$(id)\udcff"
    lab = make_lab(nodes=1, keys=f"tmpdir={odd}")
    lab.on("n1", f"mkdir -m 1777 {shlex.quote(odd)}", check=True)
    script = (
        'eval "$(sray env)"; cat "$RAY_AUTH_TOKEN_PATH" >/dev/null && echo "$RAY_AUTH_TOKEN_PATH"'
    )
    assert lab.run(f"srun --ray-cluster sh -c {shlex.quote(script)}").stdout.startswith(odd + "/")


def test_odd_names_stay_data(lab):
    odd = "a b'\"$(touch pwned)\n\udcff"
    folder = lab.home / odd
    folder.mkdir(mode=0o777)
    folder.chmod(0o777)
    (folder / "set up").write_bytes(
        b"\xef\xbb\xbfexport FROM_SETUP=1\r\n. " + ACTIVATE[2:].encode() + b"\r\n"
    )
    quoted = shlex.quote(odd)
    lab.write(
        "odd.sh",
        f"""
        #!/bin/bash
        {ACTIVATE}
        eval "$(sray env)"
        sray start && sray status --json > "$HOME/status.json" && cd && python probe.py
        """,
    )
    options = f"--ray-setup='set up' --ray-spill=~/{quoted}/spill --ray-logs=logs"
    options += f" --ray-cluster -N2 -J {quoted} -o ~/slurm-%j.out"
    line = f"cd {quoted} && ODD={quoted} sbatch --parsable {options} ~/odd.sh"
    for node in lab.job(lab.run(line).stdout).result()["nodes"]:
        assert (node["env"]["ODD"], node["env"]["FROM_SETUP"]) == (odd, "1")
    assert "a b'" in json.loads((lab.home / "status.json").read_text())["nodes"][0]["spill"]
    assert list(folder.glob("logs/ray-*/n2/raylet.out"))
    assert not list(lab.home.rglob("pwned"))

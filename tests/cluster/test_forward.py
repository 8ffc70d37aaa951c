"""Private ways to a job's servers: `sray forward`, `jupyter` and `dashboard --forward`."""

import re

import pytest
from background import Background
from elastic import SMALL
from lab import ACTIVATE, VENV, result_in, until

# Says its host's name, then repeats what it gets, and says how much once the caller has finished.
ECHO = """
    import socket, socketserver, sys

    class Echo(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(socket.gethostname().encode() + b"\\n")
            total = 0
            while data := self.request.recv(1 << 16):
                self.request.sendall(data)
                total += len(data)
            self.request.sendall(b"%d" % total)

    host, _, port = sys.argv[1].rpartition(":")
    kind = socketserver.ThreadingTCPServer if host else socketserver.ThreadingUnixStreamServer
    kind.address_family = socket.AF_INET6 if ":" in host else kind.address_family
    kind.allow_reuse_address, kind.request_queue_size = True, 1024 if host else 2
    with kind((host, int(port)) if host else port, Echo) as server:
        print("listening", flush=True)
        server.serve_forever()
"""
# SOCKET CONNECTIONS BYTES: opens them all, and only then uses them. Prints who answered.
CALL = """
    import os, socket, sys
    from concurrent.futures import ThreadPoolExecutor

    def connect(_):
        line = socket.socket(socket.AF_UNIX)
        line.connect(sys.argv[1])
        return line, line.makefile("rb")

    def send(line, data):
        line.sendall(data)
        line.shutdown(socket.SHUT_WR)

    lines = list(map(connect, range(int(sys.argv[2]))))
    hosts = {answer.readline().decode().strip() for _, answer in lines}
    with ThreadPoolExecutor(1) as sender:
        for line, answer in lines if hosts != {""} else ():
            data = os.urandom(int(sys.argv[3]))
            sender.submit(send, line, data)
            assert answer.read() == data + b"%d" % len(data)
    print(*hosts)
"""
# SOCKET SECONDS: sends until every buffer on the way is full. After the pause it reads all the
# answer, and with no pause it hangs up.
FLOOD = """
    import contextlib, socket, sys, time

    line = socket.socket(socket.AF_UNIX)
    line.connect(sys.argv[1])
    answer, total = line.makefile("rb"), 0
    answer.readline()
    line.settimeout(3)
    with contextlib.suppress(TimeoutError):
        while True:
            total += line.send(bytes(1 << 16))
    if pause := int(sys.argv[2]):
        time.sleep(pause)
        line.settimeout(None)
        line.shutdown(socket.SHUT_WR)
        print("whole" if answer.read() == bytes(total) + b"%d" % total else "cut short")
"""
# SOCKET TOKEN: runs a notebook's cell as the browser does, over a WebSocket.
NOTEBOOK = """
    import asyncio, json, sys
    import aiohttp

    CELL = '''
    import ray, socket
    ray.init(num_cpus=1)
    where = ray.remote(lambda: socket.gethostname())
    on = [where.options(label_selector={"sray/node": n}).remote() for n in ("n1", "n2")]
    " ".join(ray.get(on))
    '''

    async def main(path, token):
        connector = aiohttp.UnixConnector(path)
        async with aiohttp.ClientSession("http://localhost:8888", connector=connector) as web:
            found = {"without token": (await web.get("/api/kernels")).status}
            web.headers["Authorization"] = f"token {token}"
            found["page"] = "JupyterLab" in await (await web.get("/lab")).text()
            folder = await (await web.get("/api/contents")).json()
            found["files"] = [file["name"] for file in folder["content"]]
            kernel = await (await web.post("/api/kernels", json={})).json()
            async with web.ws_connect(f"/api/kernels/{kernel['id']}/channels") as line:
                header = dict(msg_id="1", msg_type="execute_request", session="s", version="5.3")
                content = {"code": CELL, "silent": False}
                request = dict(header=header, parent_header={}, metadata={}, content=content)
                await line.send_json({**request, "channel": "shell"})
                ends = "execute_result", "error"
                while (message := await line.receive_json())["msg_type"] not in ends:
                    pass
            print("RESULT", json.dumps({**found, "cell": message["content"]}))

    asyncio.run(main(*sys.argv[1:]))
"""


def serve(lab, job, node, address):
    lab.write("echo.py", ECHO)
    run = f"srun --overlap --jobid={job.id} -N1 -w {node} python3 echo.py {address}"
    return Background(lab, run, "listening")


def call(lab, socket, connections=1, size=10, **how):
    lab.write("call.py", CALL)
    return lab.run(f"python3 call.py {socket} {connections} {size}", **how)


def exists(lab, path):
    return lab.on("login", f"test -e {path}").returncode == 0


@pytest.fixture
def job(lab):
    return lab.hold(f"{SMALL} -N2", start=False)


def test_ports_and_sockets_on_any_node(lab, job):
    status = lab.status(job.id)
    servers = {
        "8001": ("n1", "127.0.0.1:8001"),
        "localhost:8002": ("n1", "0.0.0.0:8002"),
        "n2:8003": ("n2", f"{status['nodes'][1]['address']}:8003"),
        f"{status['nodes'][1]['address']}:8004": ("n2", "127.0.0.1:8004"),
        "app.sock": ("n1", f"{status['folder']}/app.sock"),
        f"n2:{status['folder']}/app.sock": ("n2", f"{status['folder']}/app.sock"),
    }
    for given, (node, address) in servers.items():
        serve(lab, job, node, address)
        forward = Background(lab, f"sray forward {given}")
        assert call(lab, forward.socket, 300, 1000).stdout == f"{node}\n"
        assert call(lab, forward.socket, 1, 30_000_000).stdout == f"{node}\n"
        assert ("still open to the other users" in forward.output) == (":" in address)
        forward.signal("INT")
        forward.wait_for("status 0")
        assert not exists(lab, forward.socket.removesuffix("/socket"))


def test_only_the_owner_gets_in_and_only_to_their_own_server(lab, job):
    forward = Background(lab, f"sray forward n2:8000 /tmp/mine.sock --job {job.id}")
    assert "warning: n2: nothing listens on port 8000" in forward.output
    assert lab.on("login", "stat -c '%a %U' /tmp/mine.sock").stdout == "600 alice\n"

    lab.write("echo.py", ECHO)
    bobs = lab.sbatch("-w n2 --mem=100M", "python3 echo.py 0.0.0.0:8000", "bob")
    bobs.wait_for("listening")
    assert call(lab, forward.socket).stdout == "\n"
    forward.wait_for("n2: port 8000 is another user's")
    lab.run(f"scancel {bobs.id}", "bob")
    bobs.wait()

    serve(lab, job, "n2", "0.0.0.0:8000")
    assert call(lab, forward.socket).stdout == "n2\n"
    assert "PermissionError" in call(lab, forward.socket, user="bob", check=False).stderr
    lab.run("chmod 777 /tmp/mine.sock")
    assert call(lab, forward.socket, user="bob", check=False).stdout.strip() == ""
    assert lab.run(f"sray forward 8000 --job {job.id}", "bob", check=False).returncode == 125

    job.release().succeed()
    forward.wait_for("sray: the cluster has ended\nstatus 0")
    assert not exists(lab, "/tmp/mine.sock")


def test_a_socket_that_was_left_is_reused_and_nothing_else_is(lab, job):
    first = Background(lab, "sray forward 8000 /tmp/kept.sock")
    lab.write("notes", "mine")
    lab.run("mkdir -m 777 /tmp/bobs", "bob")
    refusals = {
        "8000 /tmp/kept.sock": "it exists already",
        "8000 notes": "it exists already",
        "8000 /tmp/bobs/x": "another user made",
        "8000 /none/x": "No such file",
        f"8000 {'x' * 200}": "at most 107 bytes",
        "8000 9000": "every user of this host",
        "n9:8000": "has no node n9",
        "0": "from 1 to 65535",
        "65536": "from 1 to 65535",
        "n2:": "names no server",
        "8000:n2:8000": "more than a node and a port",
        "http://n1:8000": "is a URL",
        "": "give one server",
    }
    for words, cause in refusals.items():
        done = lab.run(f"sray forward {words}", check=False)
        assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr, words
    assert (lab.home / "notes").read_text() == "mine"

    first.signal("KILL")
    first.wait_for("status 137")
    assert Background(lab, "sray forward 8000 /tmp/kept.sock").socket == "/tmp/kept.sock"


def test_a_server_that_takes_only_ipv6_is_named(lab, job):
    serve(lab, job, "n1", "::1:8000")
    assert "n1: port 8000 takes only IPv6" in Background(lab, "sray forward 8000").output


@pytest.mark.slow
def test_nohup_outlives_the_login(lab, job):
    serve(lab, job, "n1", "127.0.0.1:8000")
    kept, plain = (Background(lab, f"{how} sray forward 8000") for how in ("nohup", ""))
    kept.signal("HUP")
    plain.signal("HUP")
    plain.wait_for("status 0")
    assert call(lab, kept.socket).stdout == "n1\n"


def test_a_caller_that_hangs_up_in_mid_transfer_frees_the_server(lab, job):
    serve(lab, job, "n2", "127.0.0.1:8000")
    lab.write("flood.py", FLOOD)
    lab.run(f"python3 flood.py {Background(lab, 'sray forward n2:8000').socket} 0")
    until(lambda: not lab.on("n2", "ss -Htn sport = 8000").stdout, "the connection to end", 60)


@pytest.mark.slow
def test_a_reader_may_pause_for_longer_than_a_host_may_be_silent(lab, job):
    serve(lab, job, "n2", "127.0.0.1:8000")
    lab.write("flood.py", FLOOD)
    socket = Background(lab, "sray forward n2:8000").socket
    assert lab.run(f"python3 flood.py {socket} 110", timeout=600).stdout == "whole\n"


@pytest.mark.slow
def test_a_cut_network_is_not_the_clusters_end(make_lab):
    lab = make_lab()
    lab.hold(f"{SMALL} -w n1", start=False)
    forward = Background(lab, "sray forward 8000")
    lab.on("login", "ip link set v1 down", check=True)
    forward.wait_for("status ")
    lab.on("login", "ip link set v1 up", check=True)
    assert "lost the connection to the cluster" in forward.output and "status 125" in forward.output


@pytest.mark.slow
def test_a_notebook_runs_tasks_and_the_dashboard_opens(lab):
    too_long_for_sockets = f"export JUPYTER_RUNTIME_DIR=$PWD/{'x' * 100}"
    job = lab.hold("--ray-cluster -N2 -c2 --mem=4G", before=too_long_for_sockets)
    old_settings = (
        "c.NotebookApp.port = 7777; c.NotebookApp.ip = '0.0.0.0'; c.NotebookApp.token = ''"
    )
    lab.run("mkdir -p .jupyter")
    lab.write(".jupyter/jupyter_server_config.py", old_settings)
    lab.write("notebooks/first.ipynb", "{}")
    command = f"nohup sray jupyter --job {job.id} --notebook-dir notebooks --debug"
    jupyter = Background(lab, command, "paste what this prints")
    token = lab.run(re.search(r"^ +(sray exec .*)", jupyter.output, re.M)[1]).stdout.strip()
    jupyter.signal("HUP")
    lab.write("notebook.py", NOTEBOOK)
    found = result_in(lab.run(f"{VENV}/bin/python notebook.py {jupyter.socket} {token}").stdout)
    assert found.pop("cell")["data"] == {"text/plain": "'n1 n2'"}
    assert found == {"without token": 403, "page": True, "files": ["first.ipynb"]}

    # Bob can reach neither socket, no port serves Jupyter, and no argv or log has the token.
    inner = lab.on("n1", f"ls {lab.status(job.id)['folder']}/jupyter-*.sock").stdout.strip()
    assert "PermissionError" in call(lab, jupyter.socket, user="bob", check=False).stderr
    on_head = lab.run(f"srun -w n1 --mem=100M python3 call.py {inner} 1 1", "bob", check=False)
    assert inner and "PermissionError" in on_head.stderr
    (server,), (kernel,) = (
        lab.pids("n1", r"^\S*python3? \S*notebook_server"),
        lab.pids("n1", "ipykernel"),
    )
    ports = lab.on("n1", "ss -Hltnp").stdout
    assert f"pid={server}," not in ports
    assert ports.count(f"pid={kernel},") == 2  # Ray's, and the one that takes its forks' output
    assert token not in jupyter.output
    assert all(token not in lab.on(host, "ps -ewwo args").stdout for host in ("login", "n1"))

    dashboard = Background(lab, "sray dashboard --forward", "sray dashboard --token")
    get = f"curl -s -o /dev/null -w '%{{http_code}}' --unix-socket {dashboard.socket}"
    login = '-H "Authorization: Bearer $(sray dashboard --token)"'
    assert (
        lab.run(f"{get} localhost/api/jobs/; {get} {login} localhost/api/jobs/").stdout == "401200"
    )

    jupyter.signal("KILL")  # even then, nothing is left in the job
    until(lambda: not lab.pids("n1", "notebook_server.py|ipykernel"), "Jupyter to end")
    job.release().succeed()


@pytest.mark.slow
def test_jupyter_on_a_terminal_shows_its_token_and_ends_at_ctrl_c(lab):
    lab.hold(SMALL)
    lab.run("mkfifo keyboard")
    jupyter = Background(
        lab, "script -qefc 'exec sray jupyter --log-level=ERROR' /dev/null <>keyboard"
    )
    token = re.search(r"^and open http://localhost:8888/lab\?token=(\w+)$", jupyter.output, re.M)[1]
    lab.run(f"curl -sSf --unix-socket {jupyter.socket} localhost/api/status?token={token}")
    lab.run(r"printf '\3' >keyboard")
    jupyter.wait_for("status 0")
    assert "srun" not in jupyter.output
    assert not lab.pids("n1", "notebook_server.py") and not exists(lab, jupyter.socket)


def test_jupyter_says_what_is_wrong(lab):
    lab.write("lacking/sitecustomize.py", "import sys; sys.modules['jupyterlab'] = None")
    lab.hold(SMALL, before=f"{ACTIVATE}; export PYTHONPATH=$PYTHONPATH:$PWD/lacking")
    refusals = {
        "": "pip install jupyterlab",
        "--port=9000": "drop --port",
        "a.ipynb": "drop a.ipynb",
    }
    for words, cause in refusals.items():
        done = lab.run(f"sray jupyter {words}", check=False)
        assert (done.returncode, done.stdout) == (1, "") and cause in done.stderr

"""ray.init() as people write it for a laptop, or copy it from a guide, finds the job's cluster."""

import json
import re
import subprocess

import pytest
from lab import ACTIVATE, ROOT, VENV, result_in, until

CLUSTER = "-N2 -c2 --mem=2G --ray-cluster"
ONE_NODE = "-N1 -c2 --mem=2G --ray-cluster"
COUNT_NODES = "print('nodes:', sum('sray/job' in node['Labels'] for node in ray.nodes()))"


def lines_of(output):
    """What sray said, apart from announcing the cluster."""
    return [line for line in re.findall(r"^sray: (.*)", output, re.M) if "ready in" not in line]


def test_the_laptop_example(lab):
    settings = f"--chdir=examples -o ../slurm-%j.out --export=ALL,VENV={VENV}"
    output = lab.submit(f"{settings} examples/laptop.sbatch").succeed()
    assert re.findall(r"tasks of first-try on (\w+)", output) == ["n1", "n2"]
    assert lines_of(output) == [
        "ray.init() uses the job's cluster (CPUs: 4, GPUs: 0); it ignored num_cpus"
    ]


def test_arguments_are_passed_on_dropped_or_translated(lab):
    lab.write(
        "sizes.py",
        """
        import json, os, ray
        first = ray.init(num_cpus=64, num_gpus=1, object_store_memory=10**9, _temp_dir="/no",
                         include_dashboard=True, dashboard_port=1, _node_ip_address="127.0.0.1",
                         resources={"a b": 2, "disk": 9}, labels={"role": "boss"},
                         _system_config={"task_retry_delay_ms": 77},
                         namespace="mine", runtime_env={"env_vars": {"GIVEN": "yes"}})
        look = ray.remote(resources={"a b": 1}, label_selector={"role": "boss"})(
            lambda: [os.environ["GIVEN"], os.environ["RAY_task_retry_delay_ms"]])
        seen = {"task": ray.get(look.remote()), "has": ray.cluster_resources(),
                "namespace": ray.get_runtime_context().namespace}

        ray.init(num_cpus=1, ignore_reinit_error=True)
        try:
            ray.init(num_cpus=1)
        except RuntimeError as error:
            seen["twice"] = str(error)
        for _ in range(2):
            ray.shutdown()
            with ray.init(None, num_cpus=1, resources={"late": 1},
                          _system_config={"task_retry_delay_ms": 78}):
                seen["again"] = len(ray.nodes())
        print("RESULT", json.dumps(seen))
        """,
    )
    options = f"""{CLUSTER}\n#SBATCH --ray-args=--resources='{{"disk": 3}}'"""
    output = lab.sbatch(options, f"{ACTIVATE}; python sizes.py").succeed()
    seen = result_in(output)
    assert [seen["has"].get(name) for name in ("CPU", "GPU", "a b", "disk")] == [4, None, 2, 6]
    assert seen["task"] == ["yes", "77"] and seen["namespace"] == "mine"
    assert "ray.init twice" in seen["twice"] and seen["again"] == 2

    first, again = lines_of(output)
    assert "(CPUs: 4, GPUs: 0); it ignored num_cpus, num_gpus, object_store_memory," in first
    assert "passed resources, labels, _system_config on" in first
    assert "--cpus-per-task" in first and "--gpus-per-node" in first
    assert "ignored num_cpus, resources, _system_config" in again and "passed" not in again
    assert "--ray-head-args=--resources=" in again


def arguments_of_init(venv):
    """From Ray's source, since it takes several of them as **kwargs."""
    (path,) = venv.glob("lib/*/site-packages/ray/_private/worker.py")
    source = re.search(r"^def init\((.*?)^\)(.*?)^(def|@)", path.read_text(), re.S | re.M)
    named = re.findall(r"^    (\w+):", source[1], re.M)
    return {*named, *re.findall(r'kwargs\.pop\(\s*"(\w+)"', source[2])} - {"address"}


@pytest.mark.parametrize(
    "release", ["", *(pytest.param(name, marks=pytest.mark.slow) for name in ("2.52", "newest"))]
)
def test_every_argument_of_init_is_decided_on_and_in_the_manual(release, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "lib/sray/ray/hook")
    import _sray_init as hook

    venv = VENV
    if release:
        venv = ROOT / subprocess.getoutput(f"{ROOT}/scripts/ray-venv {release}").splitlines()[-1]
    decided = {*hook.PASSED_ON, *hook.DROPPED, *hook.TRANSLATED}
    assert {"num_cpus", "_temp_dir"} <= arguments_of_init(venv) <= decided
    assert decided <= set(re.findall(r"\w+", (ROOT / "man/sray.7").read_text()))


def test_addresses_and_credentials_left_from_a_template(lab):
    lab.write("nodes.py", f"import sys, ray\nexec(sys.argv[1])\n{COUNT_NODES}\n")
    body = f"""
        set -e; {ACTIVATE}
        python nodes.py 'ray.init(address="n1:6379", _redis_password="x")'
        python nodes.py 'ray.init("None:6379")'
        RAY_ADDRESS=n2:6379 python nodes.py 'ray.get(ray.put(1))'
        (unset RAY_ADDRESS; python nodes.py 'ray.init("auto")')
        python nodes.py 'ray.init("ray://localhost:10001")'
        RAY_AUTH_TOKEN=old RAY_AUTH_MODE=disabled python nodes.py 'ray.init()'
        ray status --address=n1:6379 >/dev/null
    """
    output = lab.sbatch(CLUSTER, body).succeed()
    assert output.count("nodes: 2\n") == 6
    lines = lines_of(output)
    assert [re.search(r"is at (.*), so", line)[1] for line in lines if "is at" in line] == [
        "ray.init(address='n1:6379')",
        "ray.init(address='None:6379')",
        "RAY_ADDRESS=n2:6379",
        "ray.init(address='ray://localhost:10001')",
        "--address=n1:6379",
    ]
    assert any("RAY_AUTH_MODE and RAY_AUTH_TOKEN" in line for line in lines)
    assert not any("warning" in line for line in lines)


LISTEN = """
    import socket
    server = socket.create_server(("", 6379))
    print("listening", flush=True)
    server.accept()
    print("called", flush=True)
"""


def test_another_users_server_at_the_templates_port_hears_nothing(lab):
    lab.write("listen.py", LISTEN)
    bobs = [lab.sbatch(f"-w {node} --mem=99", "python3 listen.py", "bob") for node in lab.nodes]
    for bob in bobs:
        bob.wait_for("listening")
    client = f"import sys, ray; ray.init(sys.argv[1] + ':6379'); {COUNT_NODES}"
    body = f'{ACTIVATE}; for host in localhost n2; do python -c "{client}" $host; done'
    assert lab.sbatch(CLUSTER, body).succeed().count("nodes: 2\n") == 2
    assert not any("called" in bob.output for bob in bobs)


WEB_SERVER = """
    import http.server
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            print("asked with", self.headers["Authorization"], flush=True)
            self.send_error(404)
    server = http.server.HTTPServer(("", 8265), Handler)
    server.timeout = 1
    print("listening", flush=True)
    while not __import__("os").path.exists("close"):
        server.handle_request()
"""


@pytest.mark.slow
def test_nor_does_a_login_shell_give_the_token_away(lab):
    lab.write("web.py", WEB_SERVER)
    lab.write(
        "client.py",
        """
        import contextlib
        from ray.dashboard.modules.serve.sdk import ServeSubmissionClient
        with contextlib.suppress(Exception):
            ServeSubmissionClient("http://n2:8265")
        print(ServeSubmissionClient("http://localhost:8265").get_version(), "answered")
        """,
    )
    bob = lab.sbatch("-w n2", "python3 web.py", "bob")
    bob.wait_for("listening")
    lab.run("python3 web.py >login.txt 2>&1 & until [ -s login.txt ]; do sleep 0.1; done", "bob")
    job = lab.hold(f"{ONE_NODE} -w n1 --ray-dashboard=on")
    done = lab.run(f'{ACTIVATE}; eval "$(sray env --job {job.id})"; python client.py', check=False)
    close = lab.write("close", "")
    until(lambda: not lab.pids("login", "web.py"), "the server to end")
    close.unlink()
    assert " answered\n" in done.stdout, done.stderr
    assert set(re.findall("asked with (.*)", bob.output)) == {"None"}
    assert (lab.home / "login.txt").read_text() == "listening\n"


@pytest.mark.slow
def test_a_server_outside_the_job_does_not_get_the_token(lab):
    lab.write("web.py", WEB_SERVER)
    bob = lab.sbatch("-w n2", "python3 web.py", "bob")
    bob.wait_for("listening")
    job = lab.sbatch(f"{ONE_NODE} -w n1", f"{ACTIVATE}; RAY_ADDRESS=http://n2:8265 ray job list")
    job.wait()
    assert "is another Ray" in job.output
    assert set(re.findall("asked with (.*)", bob.output)) == {"None"}


@pytest.mark.slow
def test_dashboard_clients_with_a_templates_address(lab):
    lab.write(
        "client.py",
        """
        import time
        from ray.dashboard.modules.serve.sdk import ServeSubmissionClient
        sleep = time.sleep
        time.sleep = lambda _: sleep(0.02)  # so Ray gives up on the dashboard, as on a slow head
        print(ServeSubmissionClient("http://localhost:8265").get_version(), "answered")
        """,
    )
    body = f"""
        set -e; {ACTIVATE}; export RAY_REDIS_ADDRESS=n1:6379
        python client.py
        unset RAY_ADDRESS
        ray job list --address=http://127.0.0.1:8265; ray job list --address n1:6379; ray job list
    """
    output = lab.sbatch(f"{ONE_NODE} -w n1 --ray-dashboard=on", body).succeed()
    assert " answered\n" in output and output.count("no Ray of this job is at") == 3
    assert "nothing answers at RAY_REDIS_ADDRESS=n1:6379, so it is ignored" in output


@pytest.mark.slow
def test_a_dashboard_client_is_told_that_there_is_none(lab):
    job = lab.sbatch(f"{ONE_NODE} --ray-dashboard=off", f"{ACTIVATE}; ! ray job list")
    (line,) = lines_of(job.succeed())
    assert line.startswith("this cluster has no dashboard")


def test_adding_to_an_unset_pythonpath_adds_the_working_directory(lab):
    lab.write("project/helper.py", "")
    lab.write("project/tools/run.py", "import helper")
    run = "python3 tools/run.py"
    body = f"cd project; ! {run} && PYTHONPATH=$PYTHONPATH:/nothing {run}"
    lab.sbatch(ONE_NODE, body).succeed()


@pytest.mark.slow
def test_a_private_ray_is_left_alone_and_remarked_on(lab):
    arguments = "address='local', num_cpus=1, include_dashboard=False, object_store_memory=10**8"
    client = f"import ray; ray.init({arguments}); {COUNT_NODES}"
    body = f'{ACTIVATE}; RAY_TMPDIR=$SRAY_FOLDER/own python -c "{client}"'
    output = lab.sbatch(CLUSTER, body).succeed()
    assert "nodes: 0\n" in output
    (line,) = lines_of(output)
    assert "address='local'" in line and "cluster is unused" in line


@pytest.mark.slow
def test_without_the_hook_it_works_as_before(lab):
    body = f"""
        set -e; {ACTIVATE}
        export PYTHONPATH=/nothing KEPT=yes
        python probe.py
        python -I -c "import ray; ray.init(); {COUNT_NODES}"
    """
    output = lab.sbatch(CLUSTER, body).succeed()
    assert [node["env"]["KEPT"] for node in result_in(output)["nodes"]] == ["yes", "yes"]
    assert "nodes: 2\n" in output
    from_script, from_client = lines_of(output)
    assert from_script.startswith("warning: line 5 of the script replaces PYTHONPATH")
    assert "has replaced PYTHONPATH" in from_client


@pytest.mark.slow
def test_attach_off(lab):
    body = f"""
        {ACTIVATE}; python probe.py; sray status --json >status
        python -c 'import ray; ray.init(num_cpus=1)'; true
    """
    output = lab.sbatch(f"{ONE_NODE} --ray-attach=off", body).succeed()
    seen = result_in(output)
    assert "PYTHONPATH" not in {*seen["driver"]["env"], *seen["nodes"][0]["env"]}
    assert "ValueError" in output and lines_of(output) == []
    assert json.loads((lab.home / "status").read_text())["attach"] is False


@pytest.mark.slow
@pytest.mark.parametrize("order", ["$PYTHONPATH:$PWD/site", "$PWD/site:$PYTHONPATH"])
def test_beside_a_sites_own_sitecustomize(lab, order):
    lab.write("site/sitecustomize.py", "import builtins; builtins.SITE = 'ran'")
    lab.write(
        "beside.py",
        """
        import os
        os.environ["EARLY"] = "set"
        import ray
        for name in "first", "second":
            os.environ["NAME"] = name
            with ray.init(num_cpus=1):
                look = ray.remote(lambda: (SITE, os.environ["EARLY"], os.environ["NAME"]))
                print(SITE, *ray.get(look.remote()))
        """,
    )
    output = lab.sbatch(ONE_NODE, f"{ACTIVATE}; PYTHONPATH={order} python beside.py").succeed()
    assert "ran ran set first\n" in output and "ran ran set second\n" in output
    assert "warning" not in output


def test_a_python_that_never_imports_ray_is_as_without_sray(lab):
    lab.write("own/ray.py", "init = 'my own'")
    lab.write(
        "plain.py",
        """
        import importlib.util, sys
        print(sys.path, sorted(name for name in sys.modules if not name.endswith("customize")))
        print(importlib.util.find_spec("ray"))
        """,
    )
    body = """
        set -e
        cmp <(/usr/bin/python3 plain.py) <(env -u PYTHONPATH /usr/bin/python3 plain.py)
        cd own; /usr/bin/python3 -c 'import ray; print(ray.init)'
        sbatch -Q -o ../inner --wrap 'echo "[$PYTHONPATH$SRAY_HOOK$NO_PROXY]"'
        until [ -s ../inner ]; do sleep 0.2; done; cat ../inner
    """
    assert lab.sbatch(ONE_NODE, body).succeed().endswith("my own\n[]\n")


@pytest.mark.slow
def test_copies_of_a_driver_are_remarked_on_once(lab):
    client = "python -c 'import ray; ray.init()'"
    body = f"""
        set -e; {ACTIVATE}
        srun -n1 -N1 bash -c "{client} & {client}; wait"; srun -n1 -N1 {client}
        echo several >&2; srun -n3 -c1 {client}
    """
    before, after = lab.sbatch(f"{CLUSTER} -n4 -c1", body).succeed().split("several\n")
    assert lines_of(before) == []
    (line,) = lines_of(after)
    assert "these drivers compete" in line


@pytest.mark.slow
def test_counts_are_what_ray_has(lab):
    options = f"{CLUSTER} --gres=gpu:2 --ray-args='--num-gpus=1 --num-cpus 3'"
    body = f"""
        set -e; {ACTIVATE}; python probe.py; sray status --json >status
        echo "$SRAY_CPUS $SRAY_GPUS $SRAY_GPUS_PER_NODE" $(cat $SRAY_HOSTFILE)
    """
    output = lab.sbatch(options, body).succeed()
    assert [(node["CPU"], node["GPU"]) for node in result_in(output)["nodes"]] == [(3, 1)] * 2
    assert "2 nodes, 6 CPUs, 2 GPUs" in output and "6 2 1 n1 slots=2 n2 slots=2\n" in output
    status = json.loads((lab.home / "status").read_text())
    assert (status["cpus"], status["gpus"], status["nodes"][0]["job_gpus"]) == (6, 2, 2)

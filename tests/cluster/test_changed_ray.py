"""A release of Ray that has changed what sray patches: the token stays safe, or nothing starts."""

import re
import textwrap

import pytest
from lab import ACTIVATE, until

# Edits Ray's Node class as it is loaded, in launch.py alone. `rename` changes a method's name and
# its callers; `bypass` leaves the old name there too, and nothing calls that.
CHANGE = """
    import importlib.machinery, sys
    Loader = importlib.machinery.SourceFileLoader

    def rename(text, method):
        assert f"def {{method}}(" in text
        for start in "def ", "self.":
            text = text.replace(f"{{start}}{{method}}(", f"{{start}}new_{{method}}(")
        return text

    def bypass(text, method):
        return rename(text, method) + f"\\nNode.{{method}} = Node.new_{{method}}\\n"

    def get_code(loader, name, real=Loader.get_code):
        if name != "ray._private.node":
            return real(loader, name)
        text = loader.get_source(name)
        for method in {methods}:
            text = {how}(text, method)
        return compile(text, loader.path, "exec")

    if "launch.py" in open("/proc/self/cmdline").read():
        Loader.get_code = get_code
"""

# Without this module, launch.py cannot read submitted jobs in the GCS, and asks the dashboard.
HIDE_JOBS = """
    import sys
    if "launch.py" in open("/proc/self/cmdline").read():
        sys.modules["ray.dashboard.modules.job.common"] = None
"""

# Takes a port as soon as it is free, and prints what each caller sends.
LISTENER = """
    import socket, sys, time
    print("waiting", flush=True)
    while True:
        try:
            server = socket.create_server(("", int(sys.argv[1])))
            break
        except OSError:
            time.sleep(0.001)
    while True:
        print("read:", server.accept()[0].recv(65536), flush=True)
"""


def changed(lab, text):
    """Returns shell text after which Python runs `text` as it starts."""
    lab.write("changed/sitecustomize.py", text)
    return f"{ACTIVATE}; export PYTHONPATH=~/changed PYTHONDONTWRITEBYTECODE=1"


def change(lab, how, *methods):
    return changed(lab, textwrap.dedent(CHANGE).format(how=how, methods=methods))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "method"),
    [
        ("rename", "start_gcs_server"),
        ("rename", "start_api_server"),
        ("rename", "start_ray_client_server"),
        ("rename", "start_raylet"),
        ("bypass", "start_gcs_server"),
        ("bypass", "start_api_server"),
        ("bypass", "start_raylet"),
    ],
)
def test_a_guard_that_cannot_work_stops_the_start(lab, how, method):
    job = lab.sbatch("--ray-cluster", f"{change(lab, how, method)}; python probe.py")
    assert job.wait() == 125
    message = rf"n1: sray cannot keep the token .* Ray 2\.\d+.*{method}.*; install an earlier Ray"
    assert re.search(message, job.output), job.output
    assert "RESULT" not in job.output


def test_a_bypassed_guard_is_noticed_before_the_token_goes_to_the_gcs_port(lab):
    job = lab.hold("--ray-cluster -w n1", False, before=change(lab, "bypass", "start_gcs_server"))
    lab.write("listener.py", LISTENER)
    port = lab.status(job.id)["ports"]["gcs"]
    stranger = lab.sbatch("-w n1", f"python3 listener.py {port}", "bob")
    stranger.wait_for("waiting")
    assert job.release("python probe.py").wait() == 125
    assert stranger.output == "waiting\n"


def test_patches_for_speed_are_skipped(lab):
    methods = "start_monitor", "start_head_processes", "start_ray_processes", "_prepare_socket_file"
    job = lab.sbatch("--ray-cluster -N2", f"{change(lab, 'rename', *methods)}; python probe.py")
    assert len(job.result()["nodes"]) == 2


@pytest.mark.parametrize(("release", "setting"), [("2.58.9", "1500"), ("2.999.0", None)])
def test_patches_for_speed_are_only_for_tested_releases(lab, release, setting):
    version = f"types.SimpleNamespace(version='{release}', commit='')"
    setup = changed(lab, f"import sys, types; sys.modules['ray._version'] = {version}")
    (node,) = lab.sbatch("--ray-cluster --mem=2G", f"{setup}; python probe.py").result()["nodes"]
    assert node["env"].get("RAY_raylet_client_num_connect_attempts") == setting


@pytest.mark.slow
@pytest.mark.parametrize("how", ["rename", "bypass"])
def test_without_a_token_guards_are_skipped_too(make_lab, how):
    lab = make_lab(nodes=1, keys="auth=none")
    setup = change(lab, how, "start_gcs_server", "start_api_server", "start_raylet")
    assert len(lab.sbatch("--ray-cluster", f"{setup}; python probe.py").result()["nodes"]) == 1


@pytest.mark.slow
def test_the_job_api_is_asked_only_while_the_dashboard_holds_its_port(lab):
    options = "--ray-cluster -w n1 --ray-dashboard=on"
    setup = changed(lab, HIDE_JOBS)
    job = lab.sbatch(options, f"{setup}; ray job submit --no-wait -- 'sleep 10; false'")
    assert job.wait() == 1 and "waiting for 1 job submitted to Ray" in job.output

    job = lab.hold(options, before=setup)
    lab.write("listener.py", LISTENER)
    port = lab.status(job.id)["ports"]["dashboard"]
    stranger = lab.sbatch("-w n1", f"python3 listener.py {port}", "bob")
    stranger.wait_for("waiting")
    lab.kill("n1", r"dashboard/dashboard\.py", oldest=True)
    knock = f"echo knock >/dev/tcp/n1/{port}"
    until(lambda: lab.on("n1", knock).returncode == 0 and "knock" in stranger.output, "a stranger")

    job.release()
    until(lambda: "read: b''" in stranger.output or "GET" in stranger.output, "launch.py to call")
    assert "GET" not in stranger.output

"""--ray-recover: the head's GCS or raylet is killed, and started again in place."""

import json
import re
import shlex
import subprocess
import time

import pytest
from lab import ACTIVATE, GCS, RAYLET, ROOT, result_in, until

RECOVER = "--ray-cluster --ray-recover=on -c4 --mem=4G"
LAUNCHER = r"/launch\.py"
GCS_IS_BACK = "the GCS runs again"
RAYLET_IS_BACK = "the raylet of n1 runs again"

# Puts an actor, a running task and an object on each node. After the file go-NAME appears, it says
# what has become of them.
DRIVER = """
    import json, os, sys, time, ray
    from ray.util.placement_group import placement_group, placement_group_table

    name, address = (*sys.argv[1:], None)[:2]
    ray.init(address, namespace=name)

    def await_go():
        while not os.path.exists(f"go-{name}"):
            time.sleep(0.1)

    @ray.remote(num_cpus=0)
    class Counter:
        count = 0
        def add(self):
            self.count += 1
            return self.count
        def say(self, text):
            print(text)

    @ray.remote(num_cpus=0)
    def run(node):
        print("x", end="", file=open(f"runs-{name}-{node}", "a"), flush=True)
        await_go()
        return len(open(f"runs-{name}-{node}").read())

    @ray.remote(num_cpus=0, max_retries=0)
    def make():
        return bytes(1 << 20)

    def outcome(function):
        try:
            return function()
        except (ray.exceptions.ActorDiedError, ray.exceptions.ObjectLostError):
            return "lost"

    on = {node: {"label_selector": {"sray/node": node}} for node in ("n1", "n2")}
    actors = {node: Counter.options(name=node, **on[node]).remote() for node in on}
    phoenix = Counter.options(max_restarts=1, max_task_retries=-1, **on["n1"]).remote()
    objects = {node: make.options(**on[node]).remote() for node in on}
    ray.wait(list(objects.values()), num_returns=2, fetch_local=False)
    tasks = {node: run.options(**on[node]).remote(node) for node in on}
    group = placement_group([{"CPU": 1}] * 2, "STRICT_SPREAD")
    ray.get([group.ready(), phoenix.add.remote(), *(a.add.remote() for a in actors.values())])
    while not all(os.path.exists(f"runs-{name}-{node}") for node in on):
        time.sleep(0.1)
    print(name, "is ready", flush=True)

    await_go()
    found = {
        "actors": [outcome(lambda: ray.get(actors[node].add.remote())) for node in on],
        "restartable": ray.get(phoenix.add.remote()),
        "runs": ray.get(list(tasks.values())),
        "objects": [outcome(lambda: len(ray.get(objects[node]))) for node in on],
        "named": ray.get(ray.get_actor("n2").add.remote()),
        "new": ray.get(Counter.options(placement_group=group).remote().add.remote()),
    }
    while not os.path.exists(f"heard-{name}"):
        ray.get(actors["n2"].say.remote(f"{name} hears its actor"))
        time.sleep(0.2)
    print("RESULT", json.dumps(found))
"""
NOTHING_LOST = {
    "actors": [2, 2],
    "restartable": 2,
    "runs": [1, 1],
    "objects": [1 << 20, 1 << 20],
    "named": 3,
    "new": 1,
}

# Prints whether it can listen on a port. With "insist" it tries until it can, and then stays.
STRANGER = """
    import socket, sys, time
    print("trying", flush=True)
    while True:
        try:
            server = socket.create_server(("", int(sys.argv[1])))
            print("listening", flush=True)
            time.sleep(600)
        except OSError:
            if "insist" not in sys.argv:
                sys.exit(print("refused"))
"""


class Driver:
    def __init__(self, lab, job, name, node, address=""):
        self.lab, self.name, self.path = lab, f"{name}{job.id}", lab.home / f"{name}{job.id}.out"
        lab.write("driver.py", DRIVER)
        script = f"exec >{self.path.name} 2>&1; python driver.py {self.name} {address}; echo $?"
        self.process = subprocess.Popen(
            lab.user_command(step(job, node, script)), stdin=subprocess.DEVNULL
        )

    @property
    def output(self):
        return self.path.read_text() if self.path.exists() else ""

    def wait_for(self, text):
        until(lambda: text in self.output or self.process.poll() is not None, repr(text))
        assert text in self.output

    def finish(self):
        """Returns what it found, once a worker's print has reached it."""
        self.lab.write(f"go-{self.name}", "")
        self.wait_for("hears its actor")
        self.lab.write(f"heard-{self.name}", "")
        self.process.wait()
        assert self.output.endswith("\n0\n"), self.output
        return result_in(self.output)


def hold(lab, options, before=""):
    keep = "export -p | grep -E ' (RAY_|SRAY_|(PYTHON)?PATH=)' >env-$SLURM_JOB_ID"
    return lab.hold(f"{RECOVER} {options}", before=f"{keep}; {before}")


def step(job, node, script):
    text = shlex.quote(f". ./env-{job.id}; {script}")
    return f"srun -Q --jobid={job.id} --overlap -N1 -n1 -w {node} bash -c {text}"


def in_job(lab, job, script, node="n1"):
    return lab.run(step(job, node, script)).stdout


def await_count(job, text, count):
    until(lambda: job.output.count(text) >= count or job.ended(), f"{count} times {text!r}")
    assert job.output.count(text) == count, job.output


def signal_now(lab, name, *patterns):
    pids = [pid for pattern in patterns for pid in lab.pids("n1", pattern)]
    lab.on("n1", f"kill -{name} {' '.join(map(str, pids))}", check=True)


def client_address(lab, job):
    status = lab.status(job.id)
    return f"ray://{status['head_address']}:{status['ports']['client']}"


def assert_no_other_warning(job):
    warnings = [line for line in job.output.splitlines() if "warning" in line]
    assert [line for line in warnings if not re.search("starting it again|fast-start", line)] == []


def test_nothing_is_lost_with_the_gcs(lab):
    job = hold(lab, "-N2 --ray-dashboard=off")
    driver = Driver(lab, job, "driver", "n1")
    driver.wait_for("is ready")
    lab.kill("n1", GCS)
    job.wait_for(GCS_IS_BACK)
    assert "starting it again (1 of 3) on n1: gcs_server was killed by signal 9" in job.output
    assert driver.finish() == NOTHING_LOST
    assert len(job.release("python probe.py").result()["nodes"]) == 2
    assert_no_other_warning(job)


@pytest.mark.slow
def test_only_what_was_on_the_head_is_lost_with_its_raylet(lab):
    job = hold(lab, """-N2 --ray-dashboard=off --ray-head-args=--resources='{\\"licence\\":1}'""")
    before = result_in(in_job(lab, job, "python probe.py"))["nodes"][0]
    on_head, elsewhere = Driver(lab, job, "head", "n1"), Driver(lab, job, "other", "n2")
    on_head.wait_for("is ready")
    elsewhere.wait_for("is ready")
    lab.kill("n1", RAYLET)
    job.wait_for(RAYLET_IS_BACK)
    assert "starting it again (1 of 3) on n1: raylet was killed by signal 9" in job.output
    assert elsewhere.finish() == {
        **NOTHING_LOST,
        "actors": ["lost", 2],
        "restartable": 1,
        "runs": [2, 1],
        "objects": ["lost", 1 << 20],
    }
    lab.write(f"go-{on_head.name}", "")
    on_head.process.wait()
    assert "RESULT" not in on_head.output and not on_head.output.endswith("\n0\n")

    after = job.release("python probe.py").result()["nodes"][0]
    assert before["labels"].pop("ray.io/node-id") != after["labels"].pop("ray.io/node-id")
    for node in before, after:
        environment = node.pop("env")
        node["kept"] = [environment.get(name) for name in ("TMPDIR", "LD_PRELOAD")]
    assert after == before and after["licence"] == 1
    assert_no_other_warning(job)


@pytest.mark.slow
def test_a_c_program_goes_on_across_a_restart_of_the_gcs(lab):
    source = ROOT / "tests/libcluster/probe.c"
    flags = f"-I{lab.prefix}/include -L{lab.prefix}/lib -lcluster -pthread".split()
    subprocess.run(["cc", source, *flags, "-o", lab.home / "probe"], check=True, umask=0o022)
    job = lab.sbatch(f"{RECOVER} -N2 -c1 --ray-dashboard=off", f"{ACTIVATE}; ./probe busy")

    def await_naps():
        def count():
            return (lab.home / "naps").read_text().count(" n2 ")

        until(lambda: (lab.home / "naps").exists() or job.ended(), "a first task")
        wanted = count() + 20
        until(lambda: count() >= wanted or job.ended(), "tasks to run on n2")

    await_naps()
    lab.kill("n1", GCS)
    job.wait_for(GCS_IS_BACK)
    await_naps()
    lab.write("probe.end", "")
    assert "results, on 2 CPUs at the end" in job.succeed()


@pytest.mark.slow
def test_both_die_together_and_the_fourth_death_fails_the_job(lab):
    job = hold(lab, "-N1 --ray-dashboard=off")
    signal_now(lab, "KILL", GCS, RAYLET)
    job.wait_for(GCS_IS_BACK)
    job.wait_for(RAYLET_IS_BACK)
    lab.kill("n1", GCS)
    await_count(job, GCS_IS_BACK, 2)
    assert len(result_in(in_job(lab, job, "python probe.py"))["nodes"]) == 1
    lab.kill("n1", GCS)
    assert job.wait() == 125
    assert "sray: n1: gcs_server was killed by signal 9" in job.output


def kill_gcs_unnoticed(lab, job):
    """Returns its port. Nothing is restarted until the launcher gets SIGCONT."""
    port = lab.status(job.id)["ports"]["gcs"]
    signal_now(lab, "STOP", LAUNCHER)
    lab.kill("n1", GCS)
    until(lambda: not lab.on("n1", f"ss -Hltn sport = {port}").stdout, "the GCS to be gone")
    return port


@pytest.mark.slow
def test_no_stranger_gets_the_port_of_a_dead_gcs_or_else_the_cluster_ends(lab):
    job = hold(lab, "-w n1 --ray-dashboard=off")
    lab.write("stranger.py", STRANGER)
    port = kill_gcs_unnoticed(lab, job)
    once = lab.run(f"srun -Q -w n1 --mem=100M python3 stranger.py {port}", "bob")
    assert once.stdout == "trying\nrefused\n"

    stranger = lab.sbatch("-w n1 --mem=100M", f"python3 stranger.py {port} insist", "bob")
    stranger.wait_for("trying")
    signal_now(lab, "CONT", LAUNCHER)
    until(lambda: "listening" in stranger.output or GCS_IS_BACK in job.output, "a winner")
    if "listening" in stranger.output:
        assert job.wait() == 125
        assert f"n1: another user took Ray's port {port}" in job.output
    else:
        job.release("python probe.py").succeed()


@pytest.mark.slow
@pytest.mark.parametrize(("victim", "back"), [(GCS, GCS_IS_BACK), (RAYLET, RAYLET_IS_BACK)])
def test_a_daemon_dies_again_while_it_starts(lab, victim, back):
    job = hold(lab, "-N1 --ray-dashboard=off")
    name = victim.split("/")[1].strip()
    script = f"""
        first=$(pgrep -U 61001 -x {name}); kill -KILL $first
        until second=$(pgrep -U 61001 -x {name} | grep -vx $first); do :; done; kill -KILL $second
    """
    lab.on("n1", script, check=True)
    job.wait_for("(2 of 3)")
    job.wait_for(back)
    assert len(job.release("python probe.py").result()["nodes"]) == 1


@pytest.mark.slow
def test_the_gcs_may_stay_away_for_longer_than_ray_would_wait(lab):
    job = hold(lab, "-N2")
    driver = Driver(lab, job, "driver", "n2")
    driver.wait_for("is ready")
    in_job(lab, job, "ray status")
    kill_gcs_unnoticed(lab, job)
    time.sleep(75)
    signal_now(lab, "CONT", LAUNCHER)
    job.wait_for(GCS_IS_BACK)
    assert driver.finish() == NOTHING_LOST
    assert "SUCCEEDED" in job.release("ray job submit -- true; ray job list").succeed()


NEW_ACTOR = """
    import ray
    actor = ray.remote(type("New", (), {"ping": lambda self: None})).remote()
    ray.get(actor.ping.remote())
"""

# Prints what the dashboard's pages would show, which it learns by subscribing to the GCS.
PAGES = """
    import json, os, sys, urllib.request
    token = {"Authorization": "Bearer " + open(os.environ["RAY_AUTH_TOKEN_PATH"]).read()}
    def page(path):
        request = urllib.request.Request(sys.argv[1] + path, None, token)
        return json.load(urllib.request.urlopen(request))["data"]
    nodes = [node["raylet"]["state"] for node in page("/nodes?view=summary")["summary"]]
    actors = [actor["className"] for actor in page("/logical/actors")["actors"].values()]
    print(json.dumps({"nodes": sorted(nodes), "actors": actors}))
"""


@pytest.mark.slow
def test_rays_servers_and_commands_work_after_each_restart(lab):
    job = hold(lab, "-N2")
    in_job(lab, job, "ray status")
    lab.write("pages.py", PAGES)
    lab.write("actor.py", NEW_ACTOR)
    lab.write("driver.py", DRIVER)
    dashboard, address = lab.status(job.id)["dashboard"], client_address(lab, job)

    def pages():
        return json.loads(in_job(lab, job, f"python pages.py {dashboard}"))

    def shows_a_new_actor():
        in_job(lab, job, "python actor.py")
        return "New" in pages()["actors"]

    def submit(name):
        wait = f"touch began-{name}; until [ -e go-{name} ]; do sleep 0.2; done"
        in_job(lab, job, f"ray job submit --no-wait --submission-id {name} -- sh -c '{wait}'")
        until((lab.home / f"began-{name}").exists, "the submitted job")

    def await_state(name, state):
        until(lambda: state in in_job(lab, job, f"ray list jobs -f submission_id={name}"), state)

    submit("first")
    client = Driver(lab, job, "client", "n2", address)
    client.wait_for("is ready")
    lab.kill("n1", GCS)
    job.wait_for(GCS_IS_BACK)
    assert client.finish() == NOTHING_LOST
    until(shows_a_new_actor, "the dashboard to reconnect")
    lab.write("go-first", "")
    await_state("first", "SUCCEEDED")

    submit("second")
    lab.kill("n1", RAYLET)
    job.wait_for(RAYLET_IS_BACK)
    await_state("second", "FAILED")
    until(lambda: pages()["nodes"] == ["ALIVE", "ALIVE", "DEAD"], "the dashboard to show the node")
    until(lambda: "/8.0 CPU" in in_job(lab, job, "ray status"), "`ray status` to count the node")
    lab.write(
        "far.py",
        f"""
        import os, ray
        ray.init("{address}", runtime_env={{"env_vars": {{"WORD": "again"}}}})
        print(ray.get(ray.remote(lambda: os.environ["WORD"]).remote()))
        """,
    )
    assert in_job(lab, job, "python far.py", "n2").endswith("again\n")
    assert "RESULT" in job.release("ray job submit -- python $PWD/probe.py").succeed()
    assert_no_other_warning(job)


@pytest.mark.slow
def test_by_default_the_gcs_is_in_memory(lab):
    look = "grep -h 'storage type' $SRAY_FOLDER/ray/session_latest/logs/gcs_server.out"
    job = lab.sbatch("--ray-cluster --ray-dashboard=off", f"{ACTIVATE}; python probe.py; {look}")
    (node,) = job.result()["nodes"]
    assert "IN_MEMORY" in job.output
    assert not {"SRAY_RECOVERS", "RAY_gcs_rpc_server_reconnect_timeout_s"} & set(node["env"])

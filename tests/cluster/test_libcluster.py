"""libcluster on a real Ray cluster of two nodes, each with 2 CPUs and a placeholder GPU."""

import contextlib
import shlex
import subprocess

import pytest
from lab import ACTIVATE, PATIENCE, ROOT, VENV, result_in, until

SHAPE = "--nodes=2 --ntasks-per-node=1 --cpus-per-task=2 --mem=3G --ray-cluster --ray-dashboard=off"
SUITE = ROOT / "tests/unit/cluster"
PROBE = ROOT / "tests/libcluster/probe.c"


def build(lab, source, *more):
    """Builds against the installed library, in the shared home, and returns how to run it."""
    flags = f"-I{lab.prefix}/include -L{lab.prefix}/lib -lcluster -D_GNU_SOURCE -O1 -pthread -lm"
    subprocess.run(
        ["cc", source, *more, *flags.split(), "-o", lab.home / source.stem], check=True, umask=0o022
    )
    return f"./{source.stem}"


class Cluster:
    """A job that serves Ray, and in which the tests run their commands on the first node."""

    def __init__(self, lab, options):
        """`options` add to SHAPE, or override it."""
        self.lab = lab
        self.probe = build(lab, PROBE)
        self.job = lab.sbatch(
            f"{SHAPE} {options}",
            f"""
            {ACTIVATE}
            python -c 'import ray; ray.init()' || exit
            export -p | grep -E ' (RAY_|SRAY_|PATH=)' >cluster.env
            echo serving
            sleep 3000
            """,
        )
        self.job.wait_for("serving")

    def step(self, script):
        text = shlex.quote(f". ./cluster.env; {script}")
        return f"srun --jobid={self.job.id} --overlap -N1 -n1 -w n1 bash -c {text}"

    def run(self, script):
        return self.lab.run(self.step(script))

    def python(self, text):
        self.lab.write("script.py", text)
        return result_in(self.run("python script.py").stdout)

    @contextlib.contextmanager
    def probing(self, scene):
        """Plays a scene in the background. The process's `said` is its output, afterwards."""
        for name in "naps", "probe.end":
            (self.lab.home / name).unlink(missing_ok=True)
        command = self.lab.user_command(self.step(f"echo $$ >probe.pid; exec {self.probe} {scene}"))
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        try:
            yield process
        finally:
            (self.lab.home / "probe.end").touch()
            process.said = process.communicate(timeout=PATIENCE)[0]

    def naps(self):
        """The words that each finished task wrote: language, start, end, node and pid."""
        path = self.lab.home / "naps"
        text = path.read_text() if path.exists() else ""
        return [line.split() for line in text.split("\n")[:-1]]  # the last may be half written

    def wait_for_naps(self, node, more=50):
        def count():
            return sum(nap[3] == node for nap in self.naps())

        wanted = count() + more
        until(lambda: count() >= wanted, f"tasks to run on {node}")

    def driver_pid(self):
        return int((self.lab.home / "probe.pid").read_text())

    def processes(self, node):
        return self.lab.on(node, "pgrep -r DRS -x probe").stdout.split()


@pytest.fixture(scope="module")
def cluster(module_lab):
    yield Cluster(module_lab, """--gpus-per-node=1 --ray-args="--resources='{\\"licence\\":1}'\"""")
    module_lab.cancel_all()
    until(lambda: not module_lab.leftovers(), "the nodes to be clean", timeout=20)


@pytest.mark.parametrize(
    "part",
    ["tasks", "failures", "actors", "placement", "objects", "results", "nesting", "sweeps", "exec"],
)
def test_the_suite_that_runs_on_local_workers(cluster, part):
    more = SUITE / "suite.c", f"-I{ROOT}/lib", "-lcmocka"
    done = cluster.run(build(cluster.lab, SUITE / f"test_{part}.c", *more))
    assert "[       OK ]" in done.stdout
    assert "Unhandled error" not in done.stderr, "Ray repeats an error that the program has handled"


def test_the_example_that_calls_python(cluster):
    build(cluster.lab, ROOT / "examples/c/call_python.c")
    assert '{"walks": 100, "mean":' in cluster.run("cd examples/c && ../../call_python").stdout


def test_a_node_gets_the_program_and_library_that_it_lacks_and_its_output_comes_back(cluster):
    """The other node has a different program under that name, and no such library."""
    cluster.lab.on("n2", "install -D /bin/false /tmp/private/probe", check=True)
    done = cluster.run(f"""
        mkdir /tmp/private && cp probe {cluster.lab.prefix}/lib/libcluster.so.0 /tmp/private &&
        LD_LIBRARY_PATH=/tmp/private /tmp/private/probe speak; status=$?
        rm -r /tmp/private; exit $status
    """)
    for node in "n1", "n2":
        assert f"stdout of {node}, with no newline;" in done.stdout
        assert f"stderr of {node}\n" in done.stderr


@pytest.mark.slow
def test_workers_get_the_arguments_as_they_were_typed_and_the_bridge_no_open_file(cluster):
    assert cluster.run(f"{cluster.probe} inheritance 1,2,3").stdout == "1,2,3 closed\n"


@pytest.mark.slow
def test_needs_that_ray_refuses_fail_only_their_task(cluster):
    task, *_, call, after = cluster.run(f"{cluster.probe} refused").stdout.splitlines()
    assert "Ray refuses its needs" in task and "Ray refuses its needs" in call
    assert after == "done"


@pytest.mark.slow
def test_two_jobs_on_one_host_are_two_nodes_and_the_named_python_is_the_bridges(make_lab):
    lab = make_lab(nodes=1)
    probe = build(lab, PROBE)
    host = lab.hold(f"--ray-cluster -c2 --mem=1G --ray-python={VENV}")
    joined = lab.hold(f"--ray-join={host.id} -c3 --mem=1G", start=False)
    output = host.release(f"deactivate; {probe} cpus; {probe} speak").succeed()
    assert "\n5\n" in output
    assert "stderr of n1\n" in output and f"stderr of n1+{joined.id}\n" in output


@pytest.mark.slow
def test_ray_shows_what_c_holds_and_gets_it_back_from_a_killed_driver(cluster):
    with cluster.probing("hang") as driver:
        assert [driver.stdout.readline().split()[0] for _ in range(4)] == ["hanging"] * 4
        until(lambda: "4.0/4.0 CPU" in cluster.run("ray status").stdout, "Ray to count them")
        assert len(cluster.processes("n2")) == 6  # two of each: monitor, worker and child
        cluster.lab.on("n1", f"kill -KILL {cluster.driver_pid()}", check=True)
        # The one that is left is the driver's forked copy, which holds all of its sockets.
        until(lambda: not cluster.processes("n2"), "the workers to end")
        until(lambda: len(cluster.processes("n1")) <= 1, "the workers to end")
    until(lambda: "0.0/4.0 CPU" in cluster.run("ray status").stdout, "the leases to go back")


@pytest.mark.slow
def test_c_and_python_take_turns_within_the_allocation(cluster):
    with cluster.probing("busy") as driver:
        cluster.wait_for_naps("n2")
        c_ran_meanwhile = cluster.python("""
            import time, ray

            @ray.remote
            def nap():
                start = time.monotonic()
                time.sleep(0.05)
                node = ray.get_runtime_context().get_node_labels()["sray/node"]
                with open("naps", "a") as log:
                    print("Python", start, time.monotonic(), node, 0, file=log)

            def c_naps():
                return open("naps").read().count("C")

            # Its queue never empties, so C goes on only if Ray gives it turns.
            pending = ray.wait([nap.remote() for _ in range(200)], num_returns=20)[1]
            before = c_naps()
            while c_naps() < before + 600:
                pending = [*ray.wait(pending)[1], nap.remote()]
            print("RESULT", c_naps() - before)
        """)
    assert driver.returncode == 0, driver.said
    assert c_ran_meanwhile >= 600
    for node in "n1", "n2":
        naps = [nap for nap in cluster.naps() if nap[3] == node]
        edges = [(float(nap[1]), 1) for nap in naps] + [(float(nap[2]), -1) for nap in naps]
        running = most = 0
        for _, change in sorted(edges):
            running += change
            most = max(most, running)
        assert most == 2


def test_other_users_get_nothing_from_the_driver_s_port_and_hold_up_no_worker(cluster):
    outsider = cluster.lab.write(
        "outsider.py",
        """
        import os, socket, struct, sys, time

        address = "n1", int(sys.argv[1])
        idle = [socket.create_connection(address) for _ in range(300)]
        guesses = [b"a" * 32 + struct.pack("=IIQQ128s", 2, 136, 0, n, b"n2") for n in range(1, 400)]
        for text in [os.urandom(4096), b"GET / HTTP/1.0\\r\\n\\r\\n" * 20, *guesses]:
            with socket.create_connection(address) as client:
                try:
                    client.sendall(text)
                    assert client.recv(1) == b""
                except ConnectionError:
                    pass
        idle += [socket.create_connection(address) for _ in range(300)]
        workers = lambda: {line.split()[4] for line in open("naps").readlines()[:-1]}
        before = workers()
        while len(workers() - before) < 4:
            time.sleep(0.2)
        print("refused")
        """,
    )
    with cluster.probing("busy") as driver:
        cluster.wait_for_naps("n2")
        listing = cluster.lab.on("n1", f"ss -Hltnp | grep pid={cluster.driver_pid()},").stdout
        (listener,) = listing.splitlines()
        host, port = listener.split()[3].split(":")
        assert host != "0.0.0.0"
        assert cluster.lab.run(f"python3 {outsider} {port}", user="bob").stdout == "refused\n"
    assert driver.returncode == 0, driver.said


def test_every_result_is_right_through_kills_of_workers_monitors_and_holders(cluster):
    with cluster.probing("busy") as driver:
        for generations in 0, 1, 2, 0, 1, 2:
            cluster.wait_for_naps("n2")
            script = """
                pid=$(head -n -1 naps | awk '$4 == "n2" { pid = $5 } END { print pid }')
                for _ in $(seq GENERATIONS); do pid=$(ps -o ppid= -p $pid) || exit; done
                kill -KILL $pid
            """.replace("GENERATIONS", str(generations))
            until(lambda script=script: cluster.lab.on("n2", script).returncode == 0, "a victim")
        cluster.wait_for_naps("n2")
    assert driver.returncode == 0, driver.said
    assert "on 4 CPUs at the end" in driver.said


@pytest.mark.slow
def test_the_driver_hears_when_its_bridge_dies(cluster):
    with cluster.probing("busy") as driver:
        cluster.wait_for_naps("n2")
        cluster.lab.on("n1", f"kill -KILL $(pgrep -P {cluster.driver_pid()})", check=True)
        driver.wait(PATIENCE)
    assert driver.returncode == 1
    assert "the connection to Ray was lost" in driver.said


@pytest.mark.slow
def test_every_result_is_right_through_a_lost_node(make_lab):
    cluster = Cluster(make_lab(), "--no-kill --ray-min-nodes=1")
    with cluster.probing("busy") as driver:
        cluster.wait_for_naps("n2")
        cluster.lab.crash("n2")
        cluster.wait_for_naps("n1", 1000)
        until(lambda: cluster.run(f"{cluster.probe} cpus").stdout == "2\n", "Ray to notice")
        cluster.wait_for_naps("n1", 500)
    assert driver.returncode == 0, driver.said
    assert "on 2 CPUs at the end" in driver.said
    # Otherwise Slurm waits minutes for the node before it lets the job go.
    cluster.lab.on("login", "scontrol update nodename=n2 state=down reason=crashed", check=True)


@pytest.mark.slow
def test_one_holder_serves_several_workers_when_the_queue_is_deep(make_lab):
    cluster = Cluster(make_lab(), "--cpus-per-task=4")

    def widest_lease():
        listing = cluster.lab.on("n2", "ps -C probe -o ppid=").stdout.split()
        return max(map(listing.count, listing), default=0)

    with cluster.probing("busy") as driver:
        until(lambda: widest_lease() > 1, "a wide lease")
        cluster.wait_for_naps("n2", 500)
    assert driver.returncode == 0, driver.said


@pytest.mark.slow
def test_the_monte_carlo_job(make_lab):
    lab = make_lab()
    done = lab.run(f"{ACTIVATE}; cd examples/c; sbatch --wait -o ../../pi.out monte_carlo.sbatch")
    output = (lab.home / "pi.out").read_text()
    assert "n2 has 2 CPUs" in output and "pi is about 3.14" in output, done.stderr + output

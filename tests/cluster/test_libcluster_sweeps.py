"""Long sweeps, debugging and libraries in a host, on a real Ray cluster of two nodes."""

import json
import subprocess

import pytest
from elastic import SMALL, end_in, run_again
from lab import ACTIVATE, AGENT, RAYLET, ROOT, until
from test_libcluster import Cluster, build
from test_libcluster_elastic import Program

SWEEPER = ROOT / "tests/libcluster/sweeper.c"


@pytest.fixture(scope="module")
def cluster(module_lab):
    for source in SWEEPER, ROOT / "examples/c/run_programs.c", ROOT / "tests/libcluster/graphs.c":
        build(module_lab, source)
    yield Cluster(module_lab, "")
    module_lab.cancel_all()
    until(lambda: not module_lab.leftovers(), "the nodes to be clean", timeout=20)


@pytest.mark.slow
def test_workers_have_the_driver_s_limits(cluster):
    done = cluster.run("""
        ulimit -S -s unlimited -n 777; ./sweeper count=8 stack_kib=200000 &&
        echo n | ./run_programs sh -c 'ulimit -$0'
    """)
    assert done.stdout == "0 8\n777\n"


def test_a_crash_gives_its_item_and_a_backtrace(cluster):
    done = cluster.run("./sweeper count=2000 crash=1500 hang=700 timeout=3; ./sweeper crash=5")
    assert done.stdout == "-17 1998\n-10 99\n"
    assert "the first is item 700" in done.stderr and "  #0 solve (sweeper+0x" in done.stderr


@pytest.mark.slow
def test_valgrind_as_the_wrapper_and_around_the_driver(cluster):
    done = cluster.run("""
        CLUSTER_WRAPPER='valgrind -q' ./sweeper count=3 crash=2 && valgrind -q ./sweeper count=4
    """)
    assert done.stdout == "-10 2\n0 4\n" and "Invalid write of size 8" in done.stderr


def test_the_trace_has_both_nodes_and_what_moved_between_them(cluster):
    cluster.run("CLUSTER_TRACE=trace.json ./graphs paths n2 4")
    events = json.loads((cluster.lab.home / "trace.json").read_text())
    nodes = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    assert "n2" in {nodes[e["pid"]] for e in events if e["ph"] == "X"}
    moves = [e for e in events if e.get("cat") == "transfer" and e["ph"] == "b"]
    assert ("n2", "n1") in {(e["args"]["from"], nodes[e["pid"]]) for e in moves}
    assert all(0 < e["ts"] < 600e6 for e in events if e["ph"] != "M")


@pytest.mark.slow
def test_workers_load_a_library_that_their_node_lacks_and_not_its_script(cluster):
    lab = cluster.lab
    flags = f"-shared -fPIC -I{lab.prefix}/include -L{lab.prefix}/lib -lcluster".split()
    command = ["cc", ROOT / "examples/plugin/primes.c", *flags, "-o", lab.home / "libprimes.so"]
    subprocess.run(command, check=True, umask=0o022)
    done = cluster.run("""
        mkdir /tmp/private && cp libprimes.so /tmp/private && cd /tmp/private &&
        sed 's/1_000_000/20_000_000/' ~/examples/plugin/primes.py >primes.py &&
        CLUSTER_TRACE=~/primes.json python primes.py; status=$?
        rm -r /tmp/private; exit $status
    """)
    assert done.stdout == "the script starts\n1270607 primes\n"
    events = json.loads((lab.home / "primes.json").read_text())
    assert len({e["pid"] for e in events if e["ph"] == "X"}) == 2


@pytest.mark.slow
def test_a_task_s_srun_ends_with_it(cluster):
    lab = cluster.lab

    def sleepers():
        return [pid for node in ("n1", "n2") for pid in lab.pids(node, r"^\S*sleep 2999")]

    steps = f"srun --jobid={cluster.job.id} --overlap -N2 -n2 -w n1,n2 sleep"
    script = f"echo $$ >driver.pid; exec ./run_programs {steps} <<<2999"
    with subprocess.Popen(lab.user_command(cluster.step(script)), stdin=subprocess.DEVNULL):
        try:
            until(lambda: len(sleepers()) == 2, "the step to start")
        finally:
            lab.on("n1", f"kill -KILL {(lab.home / 'driver.pid').read_text()}")
    until(lambda: not sleepers(), "the step to end")


@pytest.mark.slow
def test_tasks_wait_for_a_node_that_is_away_for_a_moment(make_lab):
    lab = make_lab()
    build(lab, ROOT / "tests/libcluster/steered.c")
    program = Program(lab, "-N2")
    program.await_nodes(2)
    agents = " ".join(map(str, lab.pids("n2", AGENT)))
    lab.on("n2", f"kill -STOP {agents}", check=True)  # so that Ray is not started again at once
    try:
        lab.kill("n2", RAYLET)
        program.await_nodes(1)
        program.do("pin 0 n2", "submit 6 nap")
    finally:
        lab.on("n2", f"kill -CONT {agents}", check=True)
    program.do("wait")
    assert program.await_runs(6) == ["n2"] * 6
    program.tell("end")
    program.job.succeed()


@pytest.mark.slow
def test_a_sweep_goes_on_after_a_requeue(make_lab):
    lab = make_lab()
    sweeper = build(lab, SWEEPER)
    job = lab.sbatch(
        f"{SMALL} -N2 -t 10 --ray-requeue=5m",
        f"""
        {ACTIVATE}
        [ "${{SLURM_RESTART_COUNT:-0}}" = 0 ] || {{ touch go-on; mv calls first-calls; }}
        {sweeper} journal=journal count=2000 hang=1999
        """,
    )
    calls, journal = lab.home / "calls", lab.home / "journal"
    until(lambda: calls.exists() and calls.stat().st_size == 2000, "every item to start")
    until(lambda: journal.stat().st_size > 1900 * 8, "the journal")
    end_in(job, 60)  # it takes no signal, so it is ended before the limit
    run_again(job, 2, "TimeLimit=10")
    assert job.succeed().endswith("0 2000\n")
    assert calls.stat().st_size < 100

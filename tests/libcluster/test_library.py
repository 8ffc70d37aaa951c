"""libcluster as it is installed, and its programs seen from outside, with no Slurm and no Ray."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from lab import ROOT, result_in, until
from local_programs import ENVIRONMENT, build, run

HEADER = ROOT / "include/cluster.h"
DECLARED = set(re.findall(r"\b(cluster_\w+)\(", re.sub(r"(?s)/\*.*?\*/", "", HEADER.read_text())))
SECOND_VERSION = {
    *(f"cluster_opts_{name}" for name in ["inline", "outputs", "priority", "pure"]),
    *("cluster_output", "cluster_output_buffer", "cluster_set_result_future"),
}
THIRD_VERSION = {
    *(f"cluster_opts_{name}" for name in ["journal", "statuses", "timeout"]),
    *(f"cluster_queue_{name}" for name in ["add", "fd", "free", "new", "next"]),
    *("cluster_config_worker_entry", "cluster_exec"),
}
CPUS = sorted(os.sched_getaffinity(0))[:2]


@pytest.fixture(scope="module")
def probe(prefix):
    return build(prefix, ROOT / "tests/libcluster/probe.c")


@pytest.fixture(scope="module")
def graphs(prefix):
    return build(prefix, ROOT / "tests/libcluster/graphs.c", "cc", "-Wl,--no-as-needed", "-lm")


def test_it_exports_what_the_header_declares_and_nothing_else(prefix):
    lines = run("nm", "-D", "--defined-only", prefix / "lib/libcluster.so").stdout.splitlines()
    exported = {line.split()[-1] for line in lines} - {"CLUSTER_0", "CLUSTER_1", "CLUSTER_2"}
    versions = {**dict.fromkeys(SECOND_VERSION, 1), **dict.fromkeys(THIRD_VERSION, 2)}
    assert exported == {f"{name}@@CLUSTER_{versions.get(name, 0)}" for name in DECLARED}


def test_it_has_a_soname_and_needs_nothing_of_slurm_or_python(prefix):
    dynamic = run("readelf", "-d", prefix / "lib/libcluster.so").stdout
    assert "soname: [libcluster.so.0]" in dynamic
    needed = set(re.findall(r"Shared library: \[(lib\w+)", dynamic))
    assert needed - {"libm", "libpthread"} == {"libc", "libhwloc", "libjansson", "libibverbs"}


def test_every_call_has_a_manual_page(prefix):
    for name in DECLARED:
        page = (prefix / f"share/man/man3/{name}.3").read_text()
        assert re.search(rf"^\.F[no] {name}\b", page, re.MULTILINE), name


@pytest.mark.parametrize("compiler", ["cc -std=c11 -xc", "c++ -std=c++11 -xc++"])
def test_the_header_stands_alone(prefix, tmp_path, compiler):
    source = tmp_path / "alone.c"
    source.write_text(
        "#include <cluster.h>\nint main(void) { return !cluster_strerror(CLUSTER_EINVAL); }\n"
    )
    run(build(prefix, source, *compiler.split(), "-pedantic"))


@pytest.mark.parametrize(
    ("example", "line"),
    [
        ("monte_carlo", "pi is about 3.14"),
        ("sweep", "below 1024000: 837799 takes 524 steps"),
        ("sort", "sorted 8388608 keys"),
        ("actor", "after 10000000 comes 10000019"),
    ],
)
def test_example(prefix, example, line):
    assert line in run(build(prefix, ROOT / f"examples/c/{example}.c")).stdout


def test_the_manual_s_example(prefix, tmp_path):
    page = (ROOT / "man/libcluster.7").read_text()
    source = tmp_path / "manual.c"
    source.write_text(
        re.search(r"(?s)#include <cluster.h>.*?\n(?=\.Ed)", page)[0].replace("\\e", "\\")
    )
    assert run(build(prefix, source, "cc", "-Wno-unused-parameter")).stdout == "144\n"


def test_the_manual_s_tutorial_resumes_once_its_crash_is_mended(prefix, tmp_path):
    page = (ROOT / "man/libcluster.7").read_text()
    code = re.findall(r"(?s)#include <cluster.h>.*?\n(?=\.Ed)", page)[1].replace("\\e", "\\")

    def sweep(body, status):
        source = tmp_path / "tutorial.c"
        source.write_text(f"{code}\ndouble simulate(double field) {{ {body} }}")
        program = build(prefix, source, "cc", "-Wno-unused-parameter", "-fno-inline")
        return run(program, status=status, cwd=tmp_path)

    first = sweep("if (field == 0.5) __builtin_trap(); return 1;", 1)
    assert "item 500: " in first.stderr and "#0 simulate" in first.stderr
    energies = [line.split()[1] for line in sweep("return 2;", 0).stdout.splitlines()]
    assert energies == ["1"] * 500 + ["2"] + ["1"] * 99499


@pytest.mark.parametrize(
    "part",
    [
        "tasks",
        "failures",
        "actors",
        "placement",
        "objects",
        "results",
        "nesting",
        "nodes",
        "sweeps",
        "exec",
        pytest.param("memory", marks=pytest.mark.slow),
    ],
)
def test_under_the_thread_sanitizer(part):
    program = ROOT / f"build/tsan/tests/unit/cluster/test_{part}"
    # Older runtimes cannot cope with the address randomization of newer kernels.
    done = run("setarch", "-R", program, cwd=ROOT, TSAN_OPTIONS="atexit_sleep_ms=0")
    assert "[       OK ]" in done.stdout
    assert "ThreadSanitizer" not in done.stderr, "a worker reported a race"


def test_workers_print_to_the_driver_s_streams(probe):
    done, host = run(probe, "speak"), os.uname().nodename
    assert done.stdout == f"stdout of {host}, with no newline;"
    assert done.stderr == f"stderr of {host}\n"


def test_workers_get_the_arguments_as_they_were_typed_and_no_open_file(probe):
    assert run(probe, "inheritance", "1,2,3").stdout == "1,2,3 closed\n"


def test_an_argument_that_no_worker_has_room_for_fails_only_its_task(probe, tmp_path):
    done = run(probe, "choke", cwd=tmp_path, PROBE_WORKERS="small", PROBE_CPUS="1")
    first, second = done.stdout.splitlines()
    assert first.startswith("task 'measure' did not finish") and second == "done"
    assert "out of memory" in done.stderr


def test_the_driver_s_signals_are_left_alone(probe, tmp_path):
    assert run("env", "--default-signal", probe, "signals", cwd=tmp_path).stdout == ""


def test_it_keeps_to_its_affinity_and_its_allocation(probe):
    assert run("taskset", "-c", str(CPUS[0]), probe, "cpus").stdout == "1\n"
    assert run(probe, "cpus", SLURM_CPUS_ON_NODE="1", SLURM_JOB_NUM_NODES="1").stdout == "1\n"


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"SLURM_JOB_NUM_NODES": "2"}, "2 nodes but no Ray cluster; submit it with --ray-cluster"),
        ({"RAY_ADDRESS": "x", "SRAY_PYTHON": "/no/python"}, "/no/python: cannot start a process"),
        ({"RAY_ADDRESS": "x", "SRAY_PYTHON": "/bin/false"}, "the connection to Ray was lost"),
        ({"PROBE_WORKERS": "exit"}, "exited with status 2 before it reached cluster_serve()"),
        ({"PROBE_WORKERS": "differ"}, "it is another build of the program"),
    ],
)
def test_a_bad_start_says_why(probe, tmp_path, variables, message):
    assert message in run(probe, "speak", status=1, cwd=tmp_path, **variables).stderr


def test_a_python_without_ray_is_named(probe, tmp_path):
    (tmp_path / "ray.py").write_text("raise ImportError('no Ray here')\n")
    done = run(probe, "cpus", status=1, RAY_ADDRESS="x", PYTHONPATH=str(tmp_path))
    assert "python3: no Ray here; activate the environment that has Ray" in done.stderr


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def hang_and_kill(probe, folder, *wrapper, **variables):
    """Returns the words that each hanging task printed."""
    workers = int(variables.get("PROBE_CPUS", len(CPUS)))
    command = [*wrapper, "taskset", "-c", ",".join(map(str, CPUS)), probe, "hang"]
    settings = {"env": {**ENVIRONMENT, **variables}, "cwd": folder, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **settings) as driver:
        try:
            tasks = [driver.stdout.readline().split() for _ in range(workers)]
            processes = [pid for words in tasks for pid in words[1:4]]
            assert len(processes) == 3 * workers and all(map(is_running, processes))
            driver.kill()
            until(lambda: not any(map(is_running, processes)), "the workers to end")
        finally:
            driver.kill()
            (folder / "probe.end").touch()
    return tasks


def test_workers_and_their_children_end_with_a_killed_driver(probe, tmp_path):
    assert len(hang_and_kill(probe, tmp_path)) == len(CPUS)


def test_it_has_more_workers_than_its_soft_limit_of_descriptors(probe, tmp_path):
    tasks = hang_and_kill(probe, tmp_path, "prlimit", "--nofile=32:2048", PROBE_CPUS="40")
    assert len(tasks) == 40


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
@pytest.mark.parametrize("bound", [True, False])
def test_each_worker_has_a_cpu_of_its_own_unless_told_not_to(probe, tmp_path, bound):
    # In a network namespace, no other program has claimed a CPU.
    tasks = hang_and_kill(
        probe, tmp_path, "unshare", "-rn", **({} if bound else {"PROBE_UNBOUND": "1"})
    )
    assert [words[-1] for words in tasks] == ["1" if bound else "2"] * 2
    if bound:
        assert sorted(int(words[-3]) for words in tasks) == CPUS


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
def test_a_worker_is_not_bound_among_cores_that_are_not_all_its_node_s(probe, tmp_path):
    (words,) = hang_and_kill(probe, tmp_path, "unshare", "-rn", PROBE_CPUS="1")
    siblings = Path(f"/sys/devices/system/cpu/cpu{CPUS[0]}/topology/thread_siblings").read_text()
    is_one_core = int(siblings.replace(",", ""), 16) >> CPUS[1] & 1
    assert words[-1] == ("1" if is_one_core else "2")


@pytest.mark.parametrize(
    "words",
    [
        "stencil 8 0.5 40",
        "pure stencil 2 0.01 2000",
        "shuffle 16 8 split",
        "pure shuffle 16 32 outputs",
        "reduce 64 4",
        f"paths {os.uname().nodename} 4",
        "quadrature 20 nested",
    ],
)
def test_a_graph_is_right_and_its_data_stays_out_of_the_driver(graphs, words):
    assert result_in(run(graphs, *words.split()).stdout)["driver_mib"] < 32


def test_a_recursion_needs_a_process_for_each_level_and_an_inline_one_fewer(graphs):
    def processes(*words):
        return result_in(run(graphs, *words, SLURM_CPUS_ON_NODE="1").stdout)["processes"]

    assert processes("fibonacci", "12") <= 16
    assert processes("inline", "fibonacci", "12") == 1


def test_a_queued_task_takes_under_300_bytes(probe, tmp_path):
    assert 100 < int(run(probe, "million", cwd=tmp_path).stderr) < 300


@pytest.mark.slow
def test_an_argument_and_a_result_of_over_2_gib(probe):
    assert run(probe, "huge").stdout == f"{2**31 + 5} z\n"

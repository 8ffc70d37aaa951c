"""Ray really running under Slurm's limit on memory, in cgroups of version 1."""

import json
import subprocess
import sys

import pytest
from lab import ACTIVATE, check_clean, running_lab
from sites import has_slurm_24_11, needs_cgroups

GREEDY = """
    import json, os, sys, time, ray

    def hoard(pause):
        held = []
        while True:
            held.append(b"x" * (20 << 20))
            time.sleep(pause)

    ray.init(logging_level="ERROR")
    on_n2 = ray.remote(label_selector={"sray/node": "n2"}, max_retries=0)
    errors = []
    for pause in map(float, sys.argv[1:]):
        try:
            ray.get(on_n2(hoard).remote(pause))
        except Exception as error:
            errors.append(type(error).__name__)
    names = "LD_PRELOAD", "SRAY_MEMINFO"
    after = ray.get(on_n2(lambda: [os.environ.get(name, "") for name in names]).remote())
    print("RESULT", json.dumps({"errors": errors, "after": after}))
"""


@pytest.fixture(scope="module")
def module_lab(prefix):
    needs_cgroups()
    strict = "TaskPluginParam=OOMKillStep" if has_slurm_24_11() else ""
    with running_lab(prefix, SITE="cgroups", MEM="16000", CONF=strict) as lab:
        lab.write("greedy.py", GREEDY)
        yield lab
        check_clean(lab)


@pytest.mark.parametrize("before", ["", "srun --ray-cluster"])
def test_a_greedy_task_fails_with_rays_error_and_the_job_lives(lab, before):
    options = "-N2 --mem=2G" + ("" if before else " --ray-cluster")
    job = lab.sbatch(options, f"{ACTIVATE}; {before} python greedy.py 0.05 0 0 0")
    result = job.result()
    assert result["errors"] == ["OutOfMemoryError"] * 4
    assert not any("meminfo" in value for value in result["after"])
    assert job.field("JobState") == "COMPLETED" and "sray: warning" not in job.output


@pytest.mark.slow
def test_where_the_kernel_kills_it_first_only_that_task_fails(lab):
    unwatched = "RAY_memory_monitor_refresh_ms=0"
    options = "--ray-cluster -N2 --mem=2G --ray-report=greedy.json"
    job = lab.sbatch(options, f"{ACTIVATE}; {unwatched} python greedy.py 0")
    assert job.result()["errors"] == ["WorkerCrashedError"]
    assert "n2: the job ran out of memory here" in job.output
    report = json.loads((lab.home / "greedy.json").read_text())
    assert ("out-of-memory", "n2") in {(event["kind"], event["node"]) for event in report["events"]}
    assert [advice["sbatch"] for advice in report["advice"]] == [["#SBATCH --mem=4G"]]


@pytest.mark.slow
def test_a_neighbours_use_and_cached_files_kill_nothing(lab):
    """Ray's threshold is lowered so that the neighbour need not fill the machine. By the node's
    figures that is passed, and by the job's it is not."""
    node_memory = int(lab.on("n1", "awk '/MemTotal/ {print $2}' /proc/meminfo").stdout) >> 10
    limit, neighbours = 7000, 5000
    threshold = neighbours / node_memory
    if threshold * limit < 1200:
        pytest.skip("on a machine this large, the neighbour would have to be larger")
    hold = (
        f"python3 -c \"held = b'x' * ({neighbours} << 20); print('holding', flush=True); input()\""
    )
    neighbour = lab.sbatch(f"-w n1 --mem={neighbours + 200}", f"sleep 600 | {hold}", user="bob")
    neighbour.wait_for("holding")
    lab.write(
        "steady.py",
        """
        import ray, tempfile, time

        @ray.remote(max_retries=0)
        def write():
            with tempfile.TemporaryFile(dir="/var/tmp") as file:
                for _ in range(150):
                    file.write(bytes(10 << 20))
                time.sleep(3)
            return "unharmed"
        print(ray.get(write.remote()))
        """,
    )
    run = f"{ACTIVATE}; RAY_memory_usage_threshold={threshold} python steady.py"
    job = lab.sbatch(f"--ray-cluster -w n1 --mem={limit} --ray-dashboard=off", run)
    assert "unharmed" in job.succeed()
    assert not neighbour.ended()


@pytest.mark.parametrize("function", ["fopen", "fopen64"])
def test_the_figures_are_read_whichever_call_a_cpp_library_makes(prefix, tmp_path, function):
    """Debian 12's makes the second, and Debian 13's and conda's the first."""
    (tmp_path / "figures").write_text("the job's\n")
    program = f"""if True:
        import ctypes
        libc, line = ctypes.CDLL(None), ctypes.create_string_buffer(80)
        libc.{function}.restype = ctypes.c_void_p
        libc.fgets(line, 80, ctypes.c_void_p(libc.{function}(b"/proc/meminfo", b"r")))
        print(line.value.decode(), end="")
    """
    env = {"LD_PRELOAD": prefix / "lib/sray/meminfo.so", "SRAY_MEMINFO": tmp_path / "figures"}
    assert subprocess.check_output([sys.executable, "-c", program], env=env) == b"the job's\n"

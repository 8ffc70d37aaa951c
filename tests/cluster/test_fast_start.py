"""--ray-fast-start forks Ray's workers, and their tasks cannot tell."""

import re
import shlex

import pytest
from lab import ACTIVATE, RAYLET, VENV, until

CLUSTER = "-N2 --ntasks-per-node=1 -c4 --gpus-per-task=2 --mem=3G --ray-cluster --ray-dashboard=off"
FAST = f"{CLUSTER} --ray-fast-start"
FORK_SERVER = "^sray: fork server"

HELPERS = """
    import json, os, ray

    def is_forked():
        flags = int(open("/proc/self/stat").read().rpartition(")")[2].split()[6])
        return bool(flags & 0x40)  # PF_FORKNOEXEC

    def run(function, *arguments, **options):
        "In a new worker on n2."
        options = {"label_selector": {"sray/node": "n2"}, "max_retries": 0, **options}
        return ray.remote(max_calls=1)(function).options(**options).remote(*arguments)
"""

# What a task can learn of its process, in several settings.
LOOK = """
    import ctypes, locale, random, resource, signal, sys, tempfile, threading, time, uuid
    import psutil

    def look():
        ray.put(None)  # for which Ray imports pydantic, as it does for any argument or result
        me, mask = psutil.Process(), os.umask(0)
        status = dict(line.split(":", 1) for line in open("/proc/self/status"))
        getenv = ctypes.CDLL(None).getenv
        getenv.restype = ctypes.c_char_p
        return {
            "forked": is_forked(), "env": dict(os.environ), "in c": getenv(b"MINE").decode(),
            "in proc": me.environ().get("MINE"), "umask": mask, "folder": os.getcwd(),
            "limits": [resource.getrlimit(kind) for kind in range(16)], "nice": me.nice(),
            "tmp": tempfile.gettempdir(), "path": sys.path, "script": sys.argv[0],
            "main": sys.modules["__main__"].__file__, "flags": list(sys.flags),
            "parent": me.parent().name(), "leads its group": os.getpgrp() == me.pid,
            "title": [word for word in me.cmdline() if word.strip()],
            "stdin": os.readlink("/proc/self/fd/0"),
            "signals": [status[name] for name in ("SigBlk", "SigIgn", "SigCgt")],
            "handlers": [getattr(signal.getsignal(n), "__name__", "") for n in (2, 15)],
            "oom score": open("/proc/self/oom_score_adj").read(), "cpus": me.cpu_affinity(),
            "thread": threading.main_thread().native_id == me.pid, "exception": sys.exc_info()[0],
            "locale": locale.setlocale(locale.LC_ALL), "zone": time.tzname,
            "packages": sorted({n.split(".")[0] for n in sys.modules} - sys.stdlib_module_names),
            "job": ray.get_runtime_context().get_job_id(),
        }

    def chance():
        return [random.random(), uuid.uuid4().hex, ray.NodeID.from_random().hex()]

    def end(how):
        try:
            ray.get(run(lambda: exec(how)))
        except ray.exceptions.RayError as error:
            return type(error).__name__

    def interrupted():
        mark = os.path.abspath(f"sleeps-{os.getpid()}")
        def sleep():
            open(mark, "w")
            while True:
                time.sleep(0.1)
        sleeper = run(sleep)
        while not os.path.exists(mark):
            time.sleep(0.05)
        ray.cancel(sleeper)
        try:
            ray.get(sleeper)
        except ray.exceptions.TaskCancelledError:
            return True

    ray.init(logging_level="ERROR")
    ray.shutdown()  # so that the job's id is not the first
    os.umask(0o027)
    os.environ["MINE"] = "set by the program"
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 32, 1 << 33))
    ray.init(logging_level="ERROR", runtime_env={"working_dir": "project"})
    tasks = {
        "plain": run(look),
        "with a GPU": run(look, num_gpus=1, num_cpus=2),
        "with variables": run(look, runtime_env={"env_vars": {"MINE": "a 'b' $c ${HOME}"}}),
    }
    ends = "os._exit(3)", "sys.exit(3)", "os.abort()", "os.kill(os.getpid(), 15); time.sleep(600)"
    print("RESULT", json.dumps({
        "seen": {name: ray.get(task) for name, task in tasks.items()},
        "chance": ray.get([run(chance) for _ in range(3)]),
        "own modules": ray.get(run(lambda: __import__("messages").OWNER)),
        "ends": [end(how) for how in ends], "interrupted": interrupted(),
    }))
"""

# These differ between any two jobs.
OF_THE_JOB = re.compile(
    r"SLURM_(JOB_?ID|JOB_NAME|JOB_.*_TIME|.*_PID)|SRAY_.*|.*_PORT|TRITON_CACHE_DIR"
    r"|RAY_(ADDRESS|API_SERVER_ADDRESS|RAYLET_PID|AUTH_TOKEN_PATH)"
)


def submit(lab, options, program, before=""):
    lab.write("program.py", HELPERS + program)
    return lab.sbatch(options, f"{ACTIVATE}; {before}\npython program.py")


def reasons_in(output):
    return re.findall(r"^sray: warning: n\d: fast-start does not apply to (.*)", output, re.M)


def without_the_job(seen):
    env = sorted(item for item in seen["env"].items() if not OF_THE_JOB.fullmatch(item[0]))
    packages = [name for name in seen["packages"] if not name.startswith(("_sray", "__mp"))]
    kept = {**seen, "env": env, "names": sorted(seen["env"]), "packages": packages, "forked": None}
    return {
        key: re.sub(r"sray\.\w+|session_[\w-]+", "", repr(value)) for key, value in kept.items()
    }


def test_tasks_cannot_tell(lab):
    lab.write("project/messages.py", "OWNER = 'the user'")  # launch.py has one of that name
    before = "export TMPDIR=$PWD/scratch; mkdir -p $TMPDIR; ulimit -c 0"
    usual = submit(lab, CLUSTER, LOOK, before).result()
    job = submit(lab, FAST, LOOK, before)
    fast = job.result()

    assert reasons_in(job.output) == []
    for name, seen in fast["seen"].items():
        assert seen["forked"] and not usual["seen"][name]["forked"]
        assert without_the_job(seen) == without_the_job(usual["seen"][name]), name
    assert fast["seen"]["plain"]["parent"] == "raylet"
    assert fast["seen"]["plain"]["job"] == "02000000"
    assert fast["seen"]["with a GPU"]["env"]["CUDA_VISIBLE_DEVICES"] in ("0", "1")
    assert all(len(set(draws)) == 3 for draws in zip(*fast["chance"]))
    assert fast["own modules"] == "the user" and fast["interrupted"]
    assert fast["ends"] == usual["ends"] and None not in fast["ends"]


@pytest.mark.slow
def test_workers_that_would_differ_start_as_usual_and_each_reason_is_said_once(lab):
    lab.write("shadows/socks.py", "OWNER = 'the user'")  # which importing Ray looks for
    program = """
    import resource, sys, time
    def both(check, **runtime_env):
        "Twice, to see that nothing is said twice."
        return ray.get([run(lambda: [is_forked(), check()], runtime_env=runtime_env) for _ in "12"])

    ray.init(logging_level="ERROR")
    limit = lambda: ray._private.ray_constants.FUNCTION_SIZE_ERROR_THRESHOLD
    seen = [
        both(lambda: hash("a"), env_vars={"PYTHONHASHSEED": "0"}),
        both(lambda: time.tzname[0], env_vars={"TZ": "XYZ-3"}),
        both(limit, env_vars={"FUNCTION_SIZE_ERROR_THRESHOLD": "123456"}),
        both(lambda: sys.modules["socks"].OWNER, env_vars={"PYTHONPATH": "shadows:${PYTHONPATH}"}),
        both(lambda: sys.flags.optimize, py_executable=sys.executable + " -O"),
    ]
    ray.shutdown()
    resource.setrlimit(resource.RLIMIT_STACK, (4 << 20, 4 << 20))
    ray.init(logging_level="ERROR")
    print("RESULT", json.dumps([*seen, both(lambda: resource.getrlimit(resource.RLIMIT_STACK)[0])]))
    """
    job = submit(lab, FAST, program)
    unseeded = int(lab.run(f"{ACTIVATE}; PYTHONHASHSEED=0 python -c 'print(hash(\"a\"))'").stdout)
    expected = unseeded, "XYZ", 123456, "the user", 1, 4 << 20
    assert job.result() == [[[False, value]] * 2 for value in expected]
    assert [reason.removeprefix("some workers, because ") for reason in reasons_in(job.output)] == [
        "they have another PYTHONHASHSEED",
        "they have another TZ",
        "they have another FUNCTION_SIZE_ERROR_THRESHOLD",
        "their PYTHONPATH has its own socks",
        "their runtime_env has its own Python",
        "they have another stack limit",
    ]


@pytest.mark.slow
def test_what_changes_on_disk_after_the_start_is_seen(lab):
    """The setup file replaces the hook's PYTHONPATH, with a folder that is made only later."""
    lab.write("setup.sh", "export PYTHONPATH=$PWD/late:.")
    lab.write("package/__main__.py", "")
    lab.run("python3 -m venv --without-pip own")
    lab.run(f"cd own/lib/*/site-packages && echo {VENV}/lib/*/site-packages >ray.pth")
    program = """
    import site
    def write(path, text):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        print(text, file=open(path, "w"))
    def load(name):
        anew = {"env_vars": {"FOR": name}}  # and not in a worker that Ray has started ahead
        return ray.get(run(lambda: [is_forked(), __import__(name).VALUE], runtime_env=anew))

    ray.init(logging_level="ERROR", runtime_env={"working_dir": "package"})
    write("late/first.py", "VALUE = 1")
    first = load("first")
    write("editable/second.py", "VALUE = 2")
    write(site.getsitepackages()[0] + "/editable.pth", os.path.abspath("editable"))
    print("RESULT", json.dumps([first, load("second")]))
    """
    job = submit(
        lab, f"{FAST} --ray-setup=setup.sh --ray-python=own", program, "PATH=~/own/bin:$PATH"
    )
    assert job.result() == [[True, 1], [False, 2]]
    assert reasons_in(job.output) == [
        "some workers, because the installed packages have changed since Ray started"
    ]


ONE_TASK = """
    ray.init(logging_level="ERROR")
    print("RESULT", json.dumps(ray.get(run(is_forked))))
"""
IN_LAUNCHER = "if 'launch.py' in open('/proc/self/cmdline').read(): "


@pytest.mark.slow
@pytest.mark.parametrize(
    ("site", "reason"),
    [
        (
            IN_LAUNCHER + "import _thread, time; _thread.start_new_thread(time.sleep, (999,))",
            "starts a thread",
        ),
        (
            "import sys, types; sys.modules['ray._version'] = types.SimpleNamespace("
            "version='2.999.0', commit='')",
            "it has not been tested with Ray 2.999.0",
        ),
    ],
    ids=["thread", "release"],
)
def test_a_cluster_that_cannot_fork_says_so_once(lab, site, reason):
    lab.write("site/sitecustomize.py", site)
    job = submit(lab, FAST, ONE_TASK, "export PYTHONPATH=$PYTHONPATH:~/site")
    assert job.result() is False
    (said,) = reasons_in(job.output)
    assert said.startswith("this cluster") and reason in said


@pytest.mark.slow
def test_every_node_heeds_a_setting_of_the_head_that_would_kill_forked_workers(lab):
    config = '{"kill_child_processes_on_worker_exit_with_raylet_subreaper":true}'
    lab.write("program.py", HELPERS + ONE_TASK)
    option = shlex.quote(f"--ray-head-args=--system-config={shlex.quote(config)}")
    job = lab.submit(f"{FAST} {option} --wrap '{VENV}/bin/python program.py'")
    assert job.result() is False
    (said,) = reasons_in(job.output)
    assert said.startswith("this cluster, because Ray has the setting kill_child")


@pytest.mark.slow
def test_a_dashboard_package_that_is_broken_does_not_stop_the_start(lab):
    lab.write("broken/opencensus.py", "import a_package_that_was_removed")
    job = submit(lab, FAST, ONE_TASK, "export PYTHONPATH=$PYTHONPATH:~/broken")
    assert job.result() is True


def test_workers_end_with_their_raylet_and_do_without_a_fork_server_that_dies(lab):
    holds = """
    holder = ray.remote(label_selector={"sray/node": "n2"})(type("Holder", (), {}))
    ray.init(logging_level="ERROR")
    ray.get(holder.options(name="holder", lifetime="detached").remote().__ray_ready__.remote())
    """
    lab.write("holds.py", HELPERS + holds)
    lab.write("one_task.py", HELPERS + ONE_TASK)
    job = lab.hold(FAST, before="python holds.py")
    assert "Holder on n2" in lab.run(f"sray stack --job {job.id}").stdout

    def is_forked():
        return "RESULT true" in lab.run(f"sray exec --job {job.id} python one_task.py").stdout

    lab.kill("n2", RAYLET)
    until(lambda: not lab.pids("n2", "^ray::Holder"), "the worker to end")
    until(lambda: lab.pids("n2", "^ray::RuntimeEnvAgent"), "the node to start again")
    assert is_forked()
    lab.kill("n2", FORK_SERVER, oldest=True)  # a new fork has the same title for a moment
    assert not is_forked()
    output = job.release().succeed()
    assert reasons_in(output) == ["new workers, because the process that forks them has ended"]


@pytest.mark.parametrize(
    ("line", "is_on"),
    [
        ("sbatch --wait -o out --ray-cluster --ray-fast-start show.sh", True),
        ("sbatch --wait -o out --export=NONE --ray-fast-start --ray-cluster show.sh", True),
        ("srun -o out --ray-cluster --ray-fast-start=ON ./show.sh", True),
        ("srun -o out --ray-cluster --ray-fast-start=off ./show.sh", False),
        ("salloc sray run --fast-start ./show.sh >out", True),
    ],
)
def test_the_option_alone_means_on(lab, line, is_on):
    """The Python is a stand-in that shows what the agent asks of it."""
    lab.write("bin/python3", f'#!/bin/sh\necho "$*" >>{lab.home}/asked; exit 1')
    lab.write("show.sh", f"#!/bin/bash\nPATH=$PWD/bin:$PATH {lab.prefix}/bin/sray start")
    lab.run(f"rm -f asked; {line}", check=False)
    assert ("launch.py --fast-start" in (lab.home / "asked").read_text()) == is_on

"""What our own code costs: in a job that does not use it, while idle, and on very many nodes."""

import json
import os
import resource
import shutil
import subprocess
import time

from figures import show
from lab import ACTIVATE, ROOT

PROGRAMS = ROOT / os.environ.get("BUILD", "build") / "tests/bench"

# srun --usage loads the plugins, lets them add their options, and exits.
LOADING = """
    import json, os, statistics, subprocess, sys, time
    samples = {conf: [] for conf in sys.argv[1:]}
    for _ in range(200):
        for conf, times in samples.items():
            began = time.perf_counter()
            subprocess.run(["srun", "--usage"], env={**os.environ, "SLURM_CONF": conf}, stdout=-3)
            times.append((time.perf_counter() - began) * 1000)
    print(json.dumps([statistics.median(times) for times in samples.values()]))
"""

# Starts a Python with and without the client hook, in turns, and times a statement or all of it.
HOOK = """
    import json, os, statistics, subprocess, sys, time
    bare = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def whole(env):
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", "pass"], env=env, check=True)
        return (time.perf_counter() - began) * 1000

    # The hook's share of a driver's start: the time that is not spent in Ray's own code.
    DRIVER = '''
    import sys, time
    def timed(function, spent):
        def call(*arguments, **keywords):
            began = time.perf_counter()
            result = function(*arguments, **keywords)
            spent.append(time.perf_counter() - began)
            return result
        return call
    all_of_it, rays = [], []
    spec = timed(sys.meta_path[0].find_spec, all_of_it)("ray")
    loader = spec.loader.own
    loader.exec_module = timed(loader.exec_module, rays)
    ray = sys.modules["ray"] = __import__("importlib.util").util.module_from_spec(spec)
    timed(spec.loader.exec_module, all_of_it)(ray)
    cell = ray.init.__closure__[ray.init.__code__.co_freevars.index("rays_init")]
    cell.cell_contents = timed(cell.cell_contents, rays)
    timed(ray.init, all_of_it)(num_cpus=1)
    print((sum(all_of_it) - sum(rays)) * 1000)
    '''

    pairs = [(whole(os.environ), whole(bare)) for _ in range(300)]
    drivers = [float(subprocess.check_output([sys.executable, "-c", DRIVER])) for _ in range(5)]
    print("RESULT", json.dumps({
        "bare": statistics.median(without for _, without in pairs),
        "added": statistics.median(hooked - without for hooked, without in pairs),
        "driver": statistics.median(drivers),
    }))
"""

# These stand in for Slurm, so that the supervisor believes in any number of nodes.
SCONTROL = """
    #!/bin/sh
    [ "$2" != config ] || exec /usr/bin/scontrol "$@"
    [ "$1" = --details ] || exit 1
    echo "JobId=1 JobName=simulated"
    echo "   Nodes=s[1-$NODES] CPU_IDs=0-63 Mem=256000 GRES="
"""
SRUN = """
    #!/bin/sh
    for address; do :; done
    exec "$HOME/simulated/agents" "$NODES" "$address"
"""


def plugin(lab, repeats):
    print("A command that does not use the plugin")
    conf = lab.folder / "etc/slurm.conf"
    bare = lab.write("bare.conf", conf.read_text().replace("plugstack.conf", "none"))
    lab.write("loading.py", LOADING)
    runs = [json.loads(lab.run(f"python3 loading.py {conf} {bare}").stdout) for _ in range(repeats)]
    show("srun --usage, with no plugin", [without for _, without in runs], "ms")
    show("what the plugin adds", [loaded - without for loaded, without in runs], "ms")


def hook(lab, repeats):
    print("The client hook")
    lab.write("hook.py", HOOK)
    body = f"{ACTIVATE}; sray start; python hook.py"
    runs = [lab.sbatch("--ray-cluster -c2", body).result() for _ in range(repeats)]
    show("python -c pass, without it", [run["bare"] for run in runs], "ms")
    show("what it adds to that", [run["added"] for run in runs], "ms")
    show("its own time in import ray and ray.init()", [run["driver"] for run in runs], "ms")


def idle(lab, repeats):
    print("sray's own processes on the head of an idle cluster")
    job = lab.hold("--ray-cluster -N2")
    pids = lab.pids("n1", r"^\S*/bin/sray( |$)")

    def total(pattern, file):
        files = " ".join(f"/proc/{pid}/{file}" for pid in pids)
        return float(lab.on("n1", f"awk '{pattern} END {{print n}}' {files}", check=True).stdout)

    def milliseconds_used():
        before = total("{n += $14 + $15}", "stat")  # which counts threads that have ended
        time.sleep(60)
        return (total("{n += $14 + $15}", "stat") - before) * 10

    show(
        f"CPU in a minute, of all {len(pids)}", [milliseconds_used() for _ in range(repeats)], "ms"
    )
    show("memory (PSS), of all", [total("/^Pss:/ {n += $2}", "smaps_rollup") / 1024], "MiB")
    job.release().succeed()


def simulated_agents(lab, repeats):
    print("The supervisor with simulated agents, over real TCP and munge, until all are ready")
    lab.write("simulated/scontrol", SCONTROL)
    lab.write("simulated/srun", SRUN)
    shutil.copy(PROGRAMS / "agents", lab.home / "simulated")
    lab.on("login", "sysctl net.ipv4.tcp_max_tw_buckets=0", check=True)  # or ports run out
    figures = "date +%s.%N && grep VmHWM /proc/$PPID/status && cat /proc/$PPID/schedstat"
    for nodes in 1000, 2000, 10000:
        job = f"PATH=$PWD/simulated:$PATH NODES={nodes} SLURM_JOB_ID=1 SLURMD_NODENAME=s1"
        line = f"date +%s.%N; {job} sray run sh -c 'sray start && {figures}'"
        runs = [lab.run(line).stdout.split() for _ in range(repeats)]
        show(f"{nodes} nodes", [float(words[1]) - float(words[0]) for words in runs], "s")
        show(f"{nodes} nodes, its CPU", [int(words[5]) / 1e9 for words in runs], "s")
        show(f"{nodes} nodes, its peak memory", [int(words[3]) / 1024 for words in runs], "MiB")


def simulated_workers(lab, repeats):
    print("A libcluster driver with simulated workers, 64 on each node, for 200,000 tasks")
    most = (resource.getrlimit(resource.RLIMIT_NOFILE)[1] - 2048) // 64
    for nodes in 10, 100, min(1000, most):
        command = [PROGRAMS / "workers", str(nodes)]
        runs = [json.loads(subprocess.check_output(command)) for _ in range(repeats)]
        assert {run["workers"] for run in runs} == {64 * nodes}
        show(f"{nodes} nodes, its CPU for each task", [run["task_us"] for run in runs], "us")
        show(f"{nodes} nodes, its peak memory", [run["memory_mib"] for run in runs], "MiB")

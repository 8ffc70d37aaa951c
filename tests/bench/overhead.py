"""What sray itself costs: a job that does not use it, an idle cluster, and very many nodes."""

import json
import os
import shutil
import time

from figures import show
from lab import ROOT

# srun --usage loads the plugins, lets them add their options, and exits.
LOADING = """
    import json, os, subprocess, sys, time
    samples = {conf: [] for conf in sys.argv[1:]}
    for _ in range(500):
        for conf, times in samples.items():
            began = time.perf_counter()
            subprocess.run(["srun", "--usage"], env={**os.environ, "SLURM_CONF": conf}, stdout=-3)
            times.append((time.perf_counter() - began) * 1000)
    print(json.dumps(list(samples.values())))
"""

# These stand in for Slurm, so that the supervisor believes in any number of nodes.
SCONTROL = """
    #!/bin/sh
    [ "$1" = --details ] || exit 1
    echo "JobId=1 JobName=simulated"
    echo "   Nodes=s[1-$NODES] CPU_IDs=0-63 Mem=256000 GRES="
"""
SRUN = """
    #!/bin/sh
    for address; do :; done
    exec "$HOME/simulated/agents" "$NODES" "$address"
"""


def plugin(lab):
    print("A command that does not use the plugin")
    conf = lab.folder / "etc/slurm.conf"
    bare = lab.write("bare.conf", conf.read_text().replace("plugstack.conf", "none"))
    lab.write("loading.py", LOADING)
    loaded, without = json.loads(lab.run(f"python3 loading.py {conf} {bare}").stdout)
    extra = show("srun --usage", loaded, "ms") - show("with no plugin", without, "ms")
    show("the difference", [extra], "ms")


def idle(lab):
    print("sray's own processes on the head of an idle cluster")
    job = lab.hold("--ray-cluster -N2")
    pids = lab.pids("n1", r"^\S*/bin/sray( |$)")

    def total(pattern, file):
        files = " ".join(f"/proc/{pid}/{file}" for pid in pids)
        return float(lab.on("n1", f"awk '{pattern} END {{print n}}' {files}", check=True).stdout)

    time.sleep(2)
    before = total("{n += $1}", "schedstat")
    time.sleep(10)
    used = total("{n += $1}", "schedstat") - before
    show(f"CPU in 10 s, of all {len(pids)}", [used / 1e6], "ms")
    show("memory (PSS), of all", [total("/^Pss:/ {n += $2}", "smaps_rollup") / 1024], "MiB")
    job.release().succeed()


def simulated(lab, repeats):
    print("The supervisor with simulated agents, over real TCP and munge, until all are ready")
    lab.write("simulated/scontrol", SCONTROL)
    lab.write("simulated/srun", SRUN)
    build = ROOT / os.environ.get("BUILD", "build")
    shutil.copy(build / "tests/bench/agents", lab.home / "simulated")
    command = "sh -c 'sray start && date +%s.%N && grep VmHWM /proc/$PPID/status'"
    for nodes in 250, 500, 1000, 2000:
        job = f"PATH=$PWD/simulated:$PATH NODES={nodes} SLURM_JOB_ID=1 SLURMD_NODENAME=s1"
        line = f"date +%s.%N; {job} sray run {command}"
        runs = [lab.run(line).stdout.split() for _ in range(repeats)]
        show(f"{nodes} nodes", [float(words[1]) - float(words[0]) for words in runs], "s")
        show(f"{nodes} nodes, its peak memory", [int(words[3]) / 1024 for words in runs], "MiB")

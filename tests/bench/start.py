"""From submission until a task has run on every node: sray, and the scripts that it replaces."""

import re
import time

from figures import UNBOUND, show
from lab import ACTIVATE, VENV

DRIVER = """
    import os, time, ray
    ray.init(address=os.environ.get("RAY_ADDRESS", "auto"))
    while len(ray.nodes()) < int(os.environ["SLURM_JOB_NUM_NODES"]):
        time.sleep(0.05)
    on = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
    task = ray.remote(lambda: None)
    places = [on(node["NodeID"], False) for node in ray.nodes()]
    ray.get([task.options(scheduling_strategy=place).remote() for place in places])
    print("ran at", time.time(), flush=True)
"""

FLAGS = "--num-cpus=1 --object-store-memory=200000000"
HEAD = f"ray start --head --node-ip-address=198.18.0.2 --include-dashboard=false {FLAGS} --block"
WORKER = f"ray start --address=198.18.0.2:6379 --node-ip-address=198.18.0.3 {FLAGS} --block"
STEP = "srun -N1 -n1 --overlap -w"

PEERS = {
    "the usual script, with two `sleep 20`": f"""
        {STEP} n1 {HEAD} &
        sleep 20
        {STEP} n2 {WORKER} &
        sleep 20
        RAY_ADDRESS=198.18.0.2:6379 python driver.py
    """,
    "ray symmetric-run": f"""
        PATH=$PWD/no-stop:$PATH srun ray symmetric-run --address=198.18.0.2:6379 --min-nodes=2 \\
            {FLAGS} -- python driver.py
    """,
    "a careful script, polling the log": f"""
        {STEP} n1 {HEAD} > ray.$SLURM_JOB_ID.n1 2>&1 &
        {STEP} n2 {WORKER} > ray.$SLURM_JOB_ID.n2 2>&1 &
        until [ "$(grep -l 'runtime started' ray.$SLURM_JOB_ID.n? | wc -l)" = 2 ]; do
            sleep 0.05
        done
        RAY_ADDRESS=198.18.0.2:6379 python driver.py
    """,
}

# symmetric-run ends with `ray stop`, which kills by name. The job is cancelled instead. It
# also gives its flags to workers, which refuse the one for the dashboard.
NO_STOP = f"""
    #!/bin/sh
    case " $* " in *" --head "*) set -- "$@" --include-dashboard=false ;; esac
    [ "$1" = stop ] || exec {VENV}/bin/ray "$@"
"""


def run(lab, options, body):
    """Returns the job, and the seconds until its driver's tasks had run."""
    exports = "export RAY_USAGE_STATS_ENABLED=0 PYTHONUNBUFFERED=1"
    submitted = time.time()
    job = lab.sbatch(f"--mem=400M {UNBOUND} {options}", f"{ACTIVATE}; {exports}\n{body}")
    while not (ran := re.search(r"ran at (\S+)\n", job.output)):
        assert time.time() < submitted + 180, job.output
        time.sleep(0.2)  # asking Slurm would take CPU from what is measured
    return job, float(ran[1]) - submitted


def run_sray(lab, options):
    """Returns the seconds to start, and from the script's end until the job was gone."""
    job, seconds = run(lab, f"--ray-cluster {options}", "python driver.py; date +'ended at %s.%N'")
    while not job.ended():
        pass
    return seconds, time.time() - float(re.search(r"ended at (\S+)", job.output)[1])


def run_peer(lab, body):
    job, seconds = run(lab, "-N2", f"set -e\n{body}\nsleep 600")
    lab.run(f"scancel -f -s KILL {job.id}")
    job.wait()
    for node in lab.nodes:  # Ray's daemons outlive such a script
        pids = " ".join(map(str, lab.pids(node, "")))
        lab.on(node, f"kill -KILL {pids}; rm -rf /tmp/ray")
    return seconds


def compare(lab, repeats):
    print("Starting, on 2 nodes, until a task has run on each")
    lab.write("driver.py", DRIVER)
    lab.write("no-stop/ray", NO_STOP)
    run_sray(lab, "-N2")  # so that all find the files cached
    samples = {name: [] for name in ("fast", "sray", "dashboard", "ending", *PEERS)}
    for _ in range(repeats):
        samples["fast"].append(run_sray(lab, "-N2 --ray-dashboard=off --ray-fast-start")[0])
        start, ending = run_sray(lab, "-N2 --ray-dashboard=off")
        samples["sray"].append(start)
        samples["ending"].append(ending)
        samples["dashboard"].append(run_sray(lab, "-N2 --ray-dashboard=on")[0])
        for name, body in PEERS.items():
            samples[name].append(run_peer(lab, body))
    ours = show("sray --ray-fast-start", samples["fast"], "s")
    show("sray", samples["sray"], "s", ours)
    for name in PEERS:
        show(name, samples[name], "s", ours)
    show("sray with the dashboard on", samples["dashboard"], "s")
    show("sray, from the script's end to the job's", samples["ending"], "s")


def many_nodes(lab, repeats):
    print(f"Starting on {len(lab.nodes)} nodes")
    lab.write("driver.py", DRIVER)
    show("sray", [run_sray(lab, f"-N{len(lab.nodes)}")[0] for _ in range(repeats)], "s")


# Takes some of the patches of internals_speed.py out of launch.py.
WITHOUT = """
    import os, sys
    script = open("/proc/self/cmdline").read().split("\\0")[1]
    if script.endswith("/launch.py"):
        sys.path.append(os.path.dirname(script))
        import internals_speed
        for name in os.environ["WITHOUT"].split():
            getattr(internals_speed, name)
            setattr(internals_speed, name, lambda *arguments: None)
"""
PATCHES = (
    "redial_store_at_once",
    "skip_other_subcommands",
    "tell_when_gcs_is_up",
    "notice_raylet_at_once",
    "postpone_monitor",
)


def patches(lab, repeats):
    print("From the script's start on 2 nodes, with all the speed patches and without each")
    lab.write("driver.py", DRIVER)
    lab.write("without/sitecustomize.py", WITHOUT)
    choices = {"all": "", **{f"without {name}": name for name in PATCHES}}
    choices["none"] = " ".join(PATCHES)
    samples = {choice: [] for choice in choices}
    for _ in range(repeats):
        for choice, names in choices.items():
            body = f"WITHOUT='{names}' PYTHONPATH=$PYTHONPATH:~/without python driver.py"
            job, _ = run(lab, "--ray-cluster -N2 --ray-dashboard=off", f"date +'at %s.%N'; {body}")
            began, ran = re.findall(r"^(?:ran )?at (\S+)", job.succeed(), re.M)
            samples[choice].append(float(ran) - float(began))
    for choice, seconds in samples.items():
        show(choice, seconds, "s")

"""The site configurations of the matrix, and what must work under each."""

import json
import subprocess
from pathlib import Path

import pytest
from lab import ACTIVATE

THREADS = (
    "NodeName=n[1-3] Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=8000 Gres=gpu:a40:2"
)
HIDDEN = "PartitionName=main Nodes=ALL Default=YES Hidden=YES"
PRIVATE = "PrivateData=accounts,events,jobs,nodes,partitions,reservations,usage,users"
STRICT = "LaunchParameters=use_interactive_step,test_exec\nKillOnBadExit=1\nWaitTime=1"

# Each is what Lab.up takes.
SITES = {
    "no-munge": {"AUTH": "none"},
    "auth-slurm": {"AUTH": "slurm"},
    "munge-socket": {"AUTH": "socket"},
    "private-data": {"CONF": PRIVATE},
    "hidden-partition": {"CONF": HIDDEN},
    "step-manager": {"CONF": "SlurmctldParameters=enable_stepmgr\nPrologFlags=Contain"},
    "hidepid": {"SITE": "hidepid"},
    "threads": {"CONF": THREADS},
    "cgroups": {"SITE": "cgroups"},
    "job-tmpfs": {"SITE": "job-tmpfs"},
    "oom-kill-step": {"SITE": "cgroups", "CONF": "TaskPluginParam=OOMKillStep"},
    "strict-srun": {"CONF": STRICT},
    "process-groups": {"CONF": "ProctrackType=proctrack/pgid"},
}
FROM_24_11 = {"auth-slurm", "step-manager", "oom-kill-step"}
EXCLUDED_BY_OTHERS = {"munge-socket", "process-groups"}


def has_slurm_24_11():
    query = ["dpkg-query", "-Wf${Version}", "slurmd"]
    return subprocess.run(query, capture_output=True, text=True).stdout >= "24.11"


def names_here():
    """Those that this machine's Slurm has. auth/none has no place beside auth/slurm."""
    return [
        name for name in SITES if name not in ({"no-munge"} if has_slurm_24_11() else FROM_24_11)
    ]


def has_cgroups():
    return Path("/sys/fs/cgroup/memory/memory.limit_in_bytes").exists()


def needs_cgroups():
    if not has_cgroups():
        pytest.skip("the throwaway Slurm's cgroups need version 1; test_cgroups.py has version 2")


def settings_of(*names):
    words, lines, settings = [], [], {"nodes": 3}
    for name in names:
        words += SITES[name].get("SITE", "").split()
        lines += SITES[name].get("CONF", "").splitlines()
        settings.update(SITES[name])
    if "cgroups" in words:
        needs_cgroups()
    if "job-tmpfs" in words:
        lines = [line for line in lines if not line.startswith("PrologFlags")]
    return {**settings, "SITE": " ".join(words), "CONF": "\n".join(lines)}


def all_at_once():
    excluded = EXCLUDED_BY_OTHERS | (set() if has_cgroups() else {"cgroups", "oom-kill-step"})
    return settings_of(*(name for name in names_here() if name not in excluded))


def shares(nodes):
    return [(node["name"], node["CPU"], node.get("GPU", 0)) for node in nodes]


def check_main_job(lab):
    """With `--job` and `--ray-join` from outside it, and a second user who is refused."""
    job = lab.hold(
        "--ray-cluster -w n[1-2] -n2 -c2 --hint=nomultithread --gpus=3 --mem=3G", start=False
    )
    status = lab.status(job.id)
    assert [(node["cpus"], node["memory"]) for node in status["nodes"]] == [(2, 3 << 30)] * 2
    (listed,) = json.loads(lab.run("sray list --json").stdout)
    assert (listed["job"], listed["cpus"]) == (job.id, 4)
    for command in "status", "env", "stop", "dashboard --token":
        refused = lab.run(f"sray {command} --job {job.id}", user="bob", check=False)
        assert (refused.returncode, refused.stdout) == (125, "")

    joined = lab.sbatch(
        f"--ray-join={job.id} -w n3 -c2 --hint=nomultithread", f"{ACTIVATE}; python probe.py"
    )
    assert shares(joined.result()["nodes"]) == [("n1", 2, 2), ("n2", 2, 1), ("n3", 2, 0)]
    on_each = "sh -c 'echo $(hostname) $CUDA_VISIBLE_DEVICES $(sray status | grep -c ^State)'"
    seen = lab.run(f"sray exec --job {job.id} --all {on_each}").stdout
    assert sorted(seen.splitlines()) == ["n1 0,1 1", "n2 0 1"]
    assert "warning" not in job.release("sray status").succeed()


def check_workers(lab):
    """The first step's cluster is off the batch host, and the second must find it."""
    job = lab.sbatch(
        "-N3 -n3 -c2",
        f"""
        {ACTIVATE}
        srun -N2 -n2 -w n[2-3] --ray-workers 2>first &
        until grep -q serving first; do sleep 0.2; done
        srun -N1 -n1 -w n1 --ray-workers python probe.py
        sray status --json >status.json && sray stop && wait
        """,
    )
    assert [node["name"] for node in job.result()["nodes"]] == ["n1", "n2", "n3"]
    assert json.loads((lab.home / "status.json").read_text())["head"] == "n2"


def check_without_plugins_options(lab):
    assert lab.run("srun --wait=0 -N2 -n3 sray run printenv SRAY_NODES").stdout == "2\n"
    report = lab.run(f"{ACTIVATE}; srun --wait=0 -N2 sray doctor", check=False).stdout
    assert "PROBLEM" not in report and "Slurm" in report, report


def check_site(lab):
    check_main_job(lab)
    check_workers(lab)
    check_without_plugins_options(lab)

"""What the tests of `sray top`, `sray stack` and the report share."""

import json
import re
import subprocess

from lab import ACTIVATE, ROOT, until
from test_libcluster import build

SHAPE = "--ray-cluster -N2 --ntasks-per-node=1 --cpus-per-task=2 --mem=3G --ray-dashboard=off"
NAME = "<b>&\x1b[31m\u202e\u65e5\u672c"  # markup, a colour, a reversal and wide characters


def with_stand_in_for_nvml(lab):
    """The options of a job whose GPUs have figures."""
    folder = lab.home / "nvml"
    folder.mkdir(mode=0o755, exist_ok=True)
    source = ROOT / "tests/cluster/stand_in/nvml.c"
    command = ["cc", "-shared", "-fPIC", source, "-o", folder / "libnvidia-ml.so.1"]
    subprocess.run(command, check=True, umask=0o022)
    return f"--gres=gpu:2 --export=ALL,LD_LIBRARY_PATH={folder}"


def start_python(lab, program, options=""):
    """Returns the job, once the program has printed "under way". It may wait for the file go-on."""
    (lab.home / "go-on").unlink(missing_ok=True)
    lab.write("program.py", program)
    job = lab.sbatch(f"{SHAPE} {options}", f"{ACTIVATE}; python -u program.py --key=secret")
    job.wait_for("under way")
    return job


def start_c(lab):
    """Returns the job of stuck.c, once all four CPUs have their work."""
    (lab.home / "go-on").unlink(missing_ok=True)
    program = build(lab, ROOT / "tests/cluster/stuck.c", "-g")
    job = lab.sbatch(SHAPE, f"{ACTIVATE}; {program}")
    job.wait_for("ready in")
    view_with(lab, job, running={("task", "integrate", 3), ("actor", "ledger.add", 1)})
    return job


def go_on(job):
    job.lab.write("go-on", "")
    return job.succeed()


def fields_in(value):
    if isinstance(value, dict):
        return set(value) | fields_in(list(value.values()))
    return set().union(*map(fields_in, value)) if isinstance(value, list) else set()


def fields_in_manual(title):
    section = (ROOT / "man/sray-usage.7").read_text().split(f".Ss {title}\n")[1].split("\n.S")[0]
    return set(re.findall(r"\w+", " ".join(re.findall(r"^\.(?:It )?Li (.*)", section, re.M))))


def view_of(lab, job):
    return json.loads(lab.run(f"sray top --json --job {job.id}").stdout)


def rows_of(view, part):
    return {(row["kind"], row["name"], row["count"]) for row in view[part]}


def view_with(lab, job, running=frozenset(), waiting=frozenset(), where=lambda view: True):
    """The first view that has all those rows, with an answer from everyone."""
    seen = []

    def look():
        seen.append(view := view_of(lab, job))
        is_whole = not view["problem"] and all(node["answers"] for node in view["nodes"])
        has_rows = running <= rows_of(view, "running") and waiting <= rows_of(view, "waiting")
        return is_whole and has_rows and where(view)

    try:
        until(look, "the view")
    except AssertionError as error:
        raise AssertionError(f"{error}; the last was {json.dumps(seen[-1:])}") from None
    return seen[-1]

"""The throwaway Slurm, as the tests drive it."""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import textwrap
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("SRAY_DEV_CACHE", "/var/cache/sray-dev"))
VENV = Path(os.environ.get("SRAY_TEST_VENV", CACHE / "venv"))
ACTIVATE = f". {VENV}/bin/activate"
PATIENCE = int(os.environ.get("SRAY_TEST_PATIENCE", "300"))  # seconds; only ever reached by a hang
MORE_KEYS = os.environ.get("SRAY_TEST_KEYS", "")  # for the plugstack.conf of every lab
RUNNING = ("RUNNING", "SIGNALING")  # Slurm shows the second for a moment when it signals a job
ONE_MAKE_AT_A_TIME = ["flock", ROOT / "Makefile", "make"]  # the prefix is compiled in
LINES_BY_CHANCE = (
    "usage of ",
    "still waiting for ",
    "waiting for Slurm's controller to answer ",
    "waiting for Slurm to start a step",
)

# Patterns for Lab.pids. A batch job's supervisor is the oldest of those that its own finds.
SUPERVISOR = r"^\S*/sray( /run/slurmd/\S*)?$"
AGENT = r"^\S*/sray _agent"
RAYLET = r"raylet/raylet "
GCS = r"gcs/gcs_server "


def until(condition, what, timeout=PATIENCE):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return value


@contextlib.contextmanager
def public_folder():
    """A folder that the lab's users can read, which the checkout may not be."""
    folder = Path(tempfile.mkdtemp(prefix="sray-test.", dir=CACHE))
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


class Job:
    """A submitted batch job."""

    def __init__(self, lab, job_id):
        self.lab = lab
        self.id = job_id

    @property
    def output(self):
        """Without the lines that a job gets or not by how long it, or Slurm, happens to take."""
        return re.sub(rf"(?m)^sray: ({'|'.join(LINES_BY_CHANCE)}).*\n", "", self.whole_output)

    @property
    def whole_output(self):
        """Its stdout and stderr so far."""
        path = self.lab.home / f"slurm-{self.id}.out"
        return path.read_text(errors="replace") if path.exists() else ""

    def field(self, name):
        """A field of `scontrol show job`."""
        words = self.lab.on("login", f"scontrol -o show job {self.id}").stdout.split()
        return next(word.split("=", 1)[1] for word in words if word.startswith(name + "="))

    def ended(self):
        return not self.lab.on("login", f"squeue -h -j {self.id}").stdout

    def wait(self, timeout=PATIENCE):
        """Returns its exit status, or minus the signal that ended it."""
        try:
            until(self.ended, f"job {self.id} to end", timeout)
        except AssertionError as error:
            raise AssertionError(f"{error}; it printed:\n{self.output}") from None
        status, signal = map(int, self.field("ExitCode").split(":"))
        return -signal if signal else status

    def succeed(self, timeout=PATIENCE):
        """Waits for it to end well, and returns its output."""
        assert self.wait(timeout) == 0, self.output
        return self.output

    def wait_for(self, text):
        until(lambda: text in self.output or self.ended(), f"{text!r} from job {self.id}")
        assert text in self.output, self.output

    def release(self, then=""):
        """Lets a job of Lab.hold go on, to some last shell text."""
        self.lab.write(f"draft-{self.id}", then).rename(self.lab.home / f"release-{self.id}")
        return self

    def result(self):
        """Waits for it to end well, and returns the JSON on its line `RESULT ...`."""
        return result_in(self.succeed())


def result_in(output):
    lines = [line for line in output.splitlines() if line.startswith("RESULT ")]
    assert len(lines) == 1, output
    return json.loads(lines[0].removeprefix("RESULT "))


class Lab:
    """A running Slurm with the hosts login, n1, n2, ... and the users alice and bob."""

    def __init__(self, folder, prefix):
        self.folder = folder
        self.home = folder / "home"
        self.prefix = prefix
        self.nodes = []

    def _command(self, verb, *words):
        return [ROOT / "scripts/minislurm", verb, self.folder, *words]

    def _call(self, command, check, timeout=PATIENCE, **settings):
        done = subprocess.run(
            command,
            env={**os.environ, **settings},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=timeout,
        )
        assert not check or done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        return done

    def up(self, nodes=2, keys="", plugin="required", **settings):
        """`keys` go in plugstack.conf; `settings` are minislurm's, such as CONF and CPUS."""
        library = self.prefix / "lib/slurm/spank_ray.so"
        if plugin and library.exists():
            settings.setdefault("PLUGSTACK", f"{plugin} {library} {MORE_KEYS} {keys}")
        self.nodes = [f"n{number}" for number in range(1, nodes + 1)]
        self._call(self._command("up", str(nodes)), check=True, **settings)

    def down(self):
        self._call(self._command("down"), check=True)

    def crash(self, host):
        self._call(self._command("crash", host), check=True)

    def on(self, host, script, check=False):
        """Runs shell text on a host, as root."""
        return self._call(self._command("on", host, "bash", "-c", script), check)

    def user_command(self, script):
        """The argv that runs shell text on the login host, with sray installed and no Ray."""
        return self._command(
            "run",
            "env",
            f"PATH={self.prefix}/bin:/usr/local/bin:/usr/bin:/bin",
            f"PKG_CONFIG_PATH={self.prefix}/lib/pkgconfig",
            f"LD_LIBRARY_PATH={self.prefix}/lib",
            *("bash", "-c", script),
        )

    def run(self, script, user="alice", check=True, timeout=PATIENCE):
        """Runs shell text on the login host, as a user, in their home."""
        return self._call(self.user_command(script), check, timeout, LAB_USER=user)

    def write(self, name, text):
        """Puts a file in the shared home, and returns its path."""
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), errors="surrogateescape")
        path.chmod(0o755)
        return path

    def job(self, job_id):
        return Job(self, int(job_id))

    def submit(self, arguments, user="alice"):
        return self.job(self.run(f"sbatch --parsable {arguments}", user).stdout)

    def sbatch(self, options, body, user="alice"):
        """Submits a bash script that has `options` as its #SBATCH line."""
        name = f"job-{time.monotonic_ns()}.sh"
        self.write(name, f"#!/bin/bash\n#SBATCH {options}\n{textwrap.dedent(body)}\n")
        return self.submit(shlex.quote(name), user)

    def status(self, job, user="alice"):
        """What `sray status --json` says of a job's cluster."""
        return json.loads(self.run(f"sray status --json --job {job}", user).stdout)

    def hold(self, options, start=True, user="alice", before=""):
        """Submits a job whose script, once it is under way, waits for Job.release."""
        job = self.sbatch(
            options,
            f"""
            {ACTIVATE}; {before}
            {"sray start" if start else ""}
            echo holding
            until [ -e "release-$SLURM_JOB_ID" ]; do sleep 0.2; done
            [ ! -s "release-$SLURM_JOB_ID" ] || . "./release-$SLURM_JOB_ID"
            """,
            user,
        )
        job.wait_for("holding")
        return job

    def pids(self, host, pattern):
        """The users' processes on a host whose command line has the pattern."""
        listing = self.on(host, "ps -ww -U 61001,61002 -o pid=,args=").stdout.splitlines()
        processes = (line.lstrip().partition(" ") for line in listing)  # a title can be blank
        return [int(pid) for pid, _, command in processes if re.search(pattern, command)]

    def kill(self, host, pattern, oldest=False):
        """Kills the one such process, or the oldest."""
        pids = self.pids(host, pattern)
        (pid,) = [min(pids)] if oldest else pids
        self.on(host, f"kill -KILL {pid}", check=True)

    def cancel_all(self):
        self.on("login", "squeue -h -o %A | xargs -r scancel")
        until(lambda: not self.on("login", "squeue -h").stdout, "the queue to empty")

    def leftovers(self):
        """The users' processes and temporary files on the nodes."""
        script = """
            ps -ww -U 61001,61002 -o stat=,pid=,args= | grep -v ^Z
            find /tmp /var/tmp /dev/shm -mindepth 1 -maxdepth 1 -uid +61000
        """
        return [
            f"{node}: {line}"
            for node in self.nodes
            if (self.folder / f"run/{node}.pid").exists()
            for line in self.on(node, script).stdout.splitlines()
        ]

    def drained(self):
        return self.on("login", "sinfo -h -N -t drain -o '%N %E'").stdout.splitlines()


def check_clean(lab):
    """Every test also checks that its jobs left nothing behind and drained no node."""
    lab.cancel_all()
    with contextlib.suppress(AssertionError):
        until(lambda: not lab.leftovers(), "the nodes to be clean", timeout=20)
    assert not (left := lab.leftovers()), left
    assert lab.drained() == []


@contextlib.contextmanager
def installed():
    """A prefix in which `make install` has put the product."""
    with public_folder() as folder:
        settings = [f"PREFIX={folder}", "DESTDIR="]
        install = [*ONE_MAKE_AT_A_TIME, "-s", "-C", ROOT, "install", *settings]
        subprocess.run(install, check=True, umask=0o022)
        yield folder


@contextlib.contextmanager
def running_lab(prefix, **settings):
    with public_folder() as folder:
        lab = Lab(folder, prefix)
        try:
            lab.up(**settings)
            shutil.copytree(ROOT / "examples", lab.home / "examples")
            shutil.copy(ROOT / "tests/cluster/probe.py", lab.home)
            subprocess.run(["chmod", "-R", "a+rwX", lab.home / "examples"], check=True)
            yield lab
        finally:
            lab.down()

"""What worked with a release works unchanged with this build: its examples, programs that were
linked against its libcluster, and all that its manual names. Its files come from git."""

import json
import os
import re
import shlex
import shutil
import subprocess

import pytest
from lab import ACTIVATE, ROOT, VENV, public_folder, until
from test_containers import LOAD, image  # noqa: F401 (a fixture)
from test_libraries import SETTINGS, SLOWLY, VLLM_STAND_IN

# Add each release's commit here.
RELEASES = ["e29145e"]

# What each example prints. A release that lacks one skips it.
JOBS = {
    "one_node": ["Ray has 16 CPUs", "ran 64 tasks"],
    "two_nodes": ["Ray has 32 CPUs", "n1 ran", "n2 ran"],
    "gpus": ["whole: n1:0 n1:1 n2:0 n2:1"],
    "clients": ["0.0/4.0 CPU", "auto sees 2 nodes", "n2 says hello from the script"],
    "shared_nodes": ["CPUs: 4\n"],
    "c/monte_carlo": ["n2 has 2 CPUs", "pi is about 3.14"],
}
LIBRARY_JOBS = {
    "train": ["on n1 n2\n", "slope 3.0"],
    "tune": ["4 trials on n1 n2\nbest x: 2\n"],
    "data": [f"squared on n1 n2\nsum: {sum(n * n for n in range(100_000))}\n"],
}
OTHER_JOBS = {"serve", "vllm", "containers"}  # each has its own test
LOCAL_PROGRAMS = {
    "monte_carlo": "pi is about 3.14",
    "sweep": "below 1024000: 837799 takes 524 steps",
    "actor": "after 10000000 comes 10000019",
}
PROGRAMS = {**LOCAL_PROGRAMS, "call_python": '{"walks": 100, "mean":'}

# A value for each option and key, in each of the forms that a manual has shown.
VALUES = {
    "python": ["venv", "~/venv/bin/python"],
    "setup": ["setup.sh"],
    "launcher": ["env", "apptainer exec --nv image.sif"],
    "head-cpus": ["0", "2"],
    "iface": ["ib0", "10.1.0.0/16"],
    "dashboard": ["on", "off"],
    "object-store": ["4G", "4g", "4GB", "4GiB", "1.5G", "30%"],
    "spill": ["/scratch/%u/%j"],
    "logs": ["~/logs", "%u/%j"],
    "min-nodes": ["1"],
    "start-timeout": ["90s", "10m", "1h30m", "1:30:00"],
    "idle-timeout": ["10m", "never"],
    "check": ["on", "off"],
    "fast-start": ["on", "off"],
    "args": ["--num-gpus=1", "--labels 'a=b c'"],
    "head-args": ["--num-cpus=0", "--resources='{\"a\": 1}'"],
    "ports": ["20000-28999"],
    "tmpdir": ["/var/tmp"],
    "auth": ["token", "none"],
    "partitions": ["main,other"],
}


class Release:
    def __init__(self, commit, tree):
        self.commit = commit
        self.tree = tree

    def section(self, page, title):
        text = (self.tree / "man" / page).read_text()
        return re.search(rf"^\.Sh {title}\n(.*?)(?=^\.Sh |\Z)", text, re.S | re.M)[1]

    def items(self, page, title):
        """The keywords that a section's list defines."""
        lines = "\n".join(re.findall(r"^\.It (.*)", self.section(page, title), re.M))
        names = set(re.findall(r"(?:^|, )Cm ([a-z-]+)", lines, re.M))
        assert names
        return sorted(names)

    def examples(self, lab, needed):
        """Puts its examples in the lab's home, and returns the folder of the one that is needed."""
        if not (self.tree / "examples" / needed).exists():
            pytest.skip(f"{self.commit} has no {needed}")
        folder = lab.home / self.commit
        if not folder.exists():
            shutil.copytree(self.tree / "examples", folder)
            subprocess.run(["chmod", "-R", "a+rwX", folder], check=True)
        return (folder / needed).parent

    def submit(self, lab, script, before, options="", arguments=""):
        """Submits an example from its own folder, after some shell text."""
        line = f"sbatch --parsable -o ~/slurm-%j.out {options} {os.path.basename(script)}"
        folder = self.examples(lab, script)
        return lab.job(lab.run(f"{before}; cd {folder} && {line} {arguments}").stdout)


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    commit = request.param
    # The tests run as root, and the checkout may be another user's.
    git = ["git", "-c", f"safe.directory={ROOT}", "-C", ROOT]
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip(f"release {commit} comes from git, and this is not a git checkout")
    if (
        subprocess.run([*git, "rev-parse", "-q", "--verify", f"{commit}^{{commit}}"]).returncode
        == 1
    ):
        pytest.skip(f"this clone lacks release {commit}; run `git fetch --unshallow`")
    archive = subprocess.check_output([*git, "archive", commit])
    with public_folder() as tree:
        subprocess.run(["tar", "-x", "-C", tree], input=archive, check=True)
        yield Release(commit, tree)


def check_output(output, lines):
    assert [line for line in lines if line not in output] == [], output


def test_every_example_has_a_test_here(release):
    examples = release.tree / "examples"
    scripts = {
        str(path.relative_to(examples).with_suffix("")) for path in examples.rglob("*.sbatch")
    }
    assert scripts and scripts <= {*JOBS, *LIBRARY_JOBS, *OTHER_JOBS}
    assert {path.stem for path in examples.rglob("*.c")} <= set(PROGRAMS)


@pytest.mark.slow
@pytest.mark.parametrize("name", JOBS)
def test_example(lab, release, name):
    options = "" if name == "clients" else "--ray-dashboard=off"  # it is slow to start
    job = release.submit(lab, f"{name}.sbatch", f"{ACTIVATE}; export VENV={VENV}", options)
    check_output(job.succeed(), JOBS[name])


def test_the_vllm_example(lab, release):
    """On placeholder GPUs, and without vLLM itself."""
    stand_in = lab.write("vllm/stand_in.py", VLLM_STAND_IN)
    lab.write("vllm/bin/vllm", f'#!/bin/sh\nexec python {stand_in} "$@"\n')
    lab.write("vllm/bin/activate", f"PATH={lab.home}/vllm/bin:{VENV}/bin:$PATH\n")
    before = f"export VENV={lab.home}/vllm VLLM_API_KEY=secret"
    options = "--mem=3G --ray-dashboard=off"
    seen = release.submit(lab, "vllm.sbatch", before, options, "a/model").result()
    assert seen["shape"] == [2, 2]
    assert sorted(rank[0] for rank in seen["ranks"]) == ["n1", "n1", "n2", "n2"]


def submit_with_libraries(lab, release, name):
    before = f"export {' '.join(SETTINGS)}"
    return release.submit(lab, f"{name}.sbatch", before, "--ray-dashboard=off")


@pytest.mark.slow
@pytest.mark.parametrize("name", LIBRARY_JOBS)
def test_example_of_a_library(lab, release, name):
    check_output(submit_with_libraries(lab, release, name).succeed(SLOWLY), LIBRARY_JOBS[name])


@pytest.mark.slow
def test_the_serve_example(lab, release):
    job = submit_with_libraries(lab, release, "serve")
    until(lambda: "curl -H" in job.output or job.ended(), "Serve to start", SLOWLY)
    curl = re.search(r"^curl .*", job.output, re.M)
    assert curl, job.output
    assert lab.run(f"cd {release.commit}; {curl[0]}").stdout.startswith("hello from n")
    lab.run(f"sray stop --job {job.id}")
    job.succeed()


@pytest.mark.slow
def test_the_container_example(lab, release, image):  # noqa: F811 (the fixture)
    job = release.submit(lab, "containers.sbatch", f"{LOAD}; export IMAGE={image}")
    check_output(job.succeed(), ["Ray has 8 CPUs", "n1 ran", "n2 ran"])


@pytest.mark.slow
def test_the_mpi_example(lab, release):
    lab.run("mkdir -p modules && ln -sfn /usr/lib/python3/dist-packages/mpi4py modules/")
    job = release.submit(lab, "mpi/job.sh", f"{ACTIVATE}; export PYTHONPATH=~/modules", "--mem=3G")
    check_output(job.succeed(), ["Ray has 2 nodes", "rank 3 of 4 on n2: sum 6"])


@pytest.fixture(scope="module")
def old_programs(release):
    """Its C examples, linked against its own library, which is then removed. `exports` links to
    every call of that library, so it loads only where each is still there in the same version."""
    old, programs = release.tree / "installed", release.tree / "programs"
    settings = [f"PREFIX={old}", "DESTDIR=", "CFLAGS=-O0"]
    outside_make = {name: value for name, value in os.environ.items() if "MAKE" not in name}
    make = ["make", "-s", "-j2", "-C", release.tree, "install-cluster", *settings]
    subprocess.run(make, env=outside_make, check=True)

    symbols = subprocess.check_output(["nm", "-D", "--defined-only", old / "lib/libcluster.so"])
    calls = re.findall(r" T (\w+)", symbols.decode())
    assert "cluster_init" in calls
    table = ", ".join(f"(void *){call}" for call in calls)
    exports = release.tree / "exports.c"
    exports.write_text(f"#include <cluster.h>\nvoid *calls[] = {{{table}}};\nint main(void) {{}}\n")

    programs.mkdir()
    for source in [exports, *(release.tree / "examples/c").glob("*.c")]:
        flags = ["-O2", f"-I{old}/include", f"-L{old}/lib", "-lcluster"]
        subprocess.run(["cc", source, *flags, "-o", programs / source.stem], check=True)
    subprocess.run(["chmod", "-R", "a+rX", programs], check=True)
    shutil.rmtree(old)
    return programs


def test_every_call_is_still_exported(lab, old_programs):
    loaded = lab.run(f"{old_programs}/exports && ldd {old_programs}/exports").stdout
    assert f"=> {lab.prefix}/lib/libcluster.so" in loaded


@pytest.mark.parametrize("name", LOCAL_PROGRAMS)
def test_an_old_program_on_one_machine(lab, release, old_programs, name):
    folder = release.examples(lab, f"c/{name}.c")
    assert PROGRAMS[name] in lab.run(f"cd {folder} && {old_programs}/{name}").stdout


def test_the_old_programs_on_a_cluster(lab, release, old_programs):
    names = [name for name in PROGRAMS if (old_programs / name).exists()]
    folder = release.examples(lab, "c/monte_carlo.c")
    body = "; ".join(["set -e", ACTIVATE, f"cd {folder}", *(f"{old_programs}/{n}" for n in names)])
    job = lab.sbatch("-N2 -c2 --mem=3G --ray-cluster --ray-dashboard=off", body)
    check_output(job.succeed(), ["n2 has 2 CPUs", *(PROGRAMS[name] for name in names)])


@pytest.mark.parametrize(
    ("line", "prefix_of_options"),
    [
        ("sbatch --test-only --ray-cluster {} --wrap true", "--ray-"),
        ("srun --test-only --ray-cluster {} true", "--ray-"),
        ("salloc --no-shell --ray-cluster {}", "--ray-"),
        ("sray run {} --help", "--"),
    ],
)
def test_options(lab, release, line, prefix_of_options):
    """Each of these lines checks every value, and runs nothing."""
    names = release.items("sray.1", "OPTIONS")
    typed = [f"{prefix_of_options}{name}={value}" for name in names for value in VALUES[name]]
    lab.run(line.format(shlex.join(typed)))
    spoiled = shlex.join([f"{prefix_of_options}check=maybe", *typed])
    assert "check=maybe is not valid" in lab.run(line.format(spoiled), check=False).stderr


def test_ways_in(lab, release):
    synopsis = release.section("sray.1", "SYNOPSIS")
    ways = re.findall(r"^\.Nm (.*?) Fl -(ray-[a-z]+)", synopsis, re.M)
    assert ways
    for commands, way in ways:
        for command in commands.split(" , "):
            assert re.search(rf"^ +--{way}[ =]", lab.run(f"{command} --help").stdout, re.M)


def test_subcommands(lab, release):
    lines = re.findall(r"^\.It Cm (\w+)(.*)", release.section("sray.1", "SUBCOMMANDS"), re.M)
    assert lines
    for name, rest in lines:
        flags = " ".join(f"-{flag}" for flag in re.findall(r"Fl (\S+)", rest))
        lab.run(f"sray {name} {flags} {'' if name == 'run' else '--job 1'} --help")


def test_keys(make_lab, release):
    """With a bad key, a job that asks for Ray is refused."""
    names = release.items("sray.1", "OPTIONS") + release.items("spank_ray.8", "KEYS")
    keys = [
        f"{name}={value}" for name in names for value in VALUES[name] if not set(value) & set(' "')
    ]
    lab = make_lab(nodes=1, keys=" ".join(keys))
    assert lab.submit("--hold --ray-cluster --wrap true").field("JobState") == "PENDING"


def test_variables_and_json_fields(lab, release):
    body = "env -0 > env; sray status --json"
    status = json.loads(lab.sbatch("--ray-cluster", body).succeed())
    given = {entry.split("=")[0] for entry in (lab.home / "env").read_text().split("\0")}
    promised = re.findall(r"Ev (\w+)(?: ,)?$", release.section("sray.1", "ENVIRONMENT"), re.M)
    assert len(promised) > 10 and set(promised) <= given

    # An item names fields of the status, and the text of two items the fields within them.
    within = {"ports": status["ports"], "nodes": status["nodes"][0]}
    items = re.findall(
        r"^\.It Li (.*?)\n(.*?)(?=^\.It |^\.El)", release.section("sray.1", "JSON"), re.S | re.M
    )
    assert set(within) < {names for names, _ in items}
    for names, text in items:
        assert set(re.findall(r"\w+", names)) <= set(status)
        if names in within:
            inner = re.findall(r"\w+", " ".join(re.findall(r"^\.Li (.*)", text, re.M)))
            assert inner and set(inner) <= set(within[names])


@pytest.fixture(scope="module")
def old_sray(release):
    old = release.tree / "old"
    outside_make = {name: value for name, value in os.environ.items() if "MAKE" not in name}
    make = ["make", "-s", "-j2", "-C", release.tree, "install-sray", f"PREFIX={old}", "CFLAGS=-O0"]
    subprocess.run([*make, "DESTDIR="], env=outside_make, check=True, umask=0o022)
    return old / "bin/sray"


@pytest.mark.slow
def test_a_job_that_runs_during_an_upgrade(lab, old_sray):
    """The subcommands still work on it, and a job that would join it is told why it cannot."""
    job = lab.sbatch("-w n1", f"{ACTIVATE}; {old_sray} run sh -c 'echo holding; sleep 600'")
    job.wait_for("holding")
    assert lab.status(job.id)["state"] == "waiting"
    assert "on n1" in lab.run(f"sray exec --job {job.id} sh -c 'echo on $(hostname)'").stdout
    assert "State      ready" in lab.run(f"sray status --job {job.id}").stdout

    joined = lab.sbatch(f"--ray-join={job.id} -w n2", "true")
    assert joined.wait() == 125
    assert f"the cluster of job {job.id} runs another release of sray" in joined.output
    lab.run(f"sray stop --job {job.id}")
    job.succeed()


def test_an_earlier_release_can_ask_about_a_cluster_but_not_join_it(lab, old_sray):
    job = lab.hold("--ray-cluster -w n1", start=False)
    assert "State      waiting" in lab.run(f"{old_sray} status --job {job.id}").stdout
    as_by_its_plugin = f"_SRAY_TASK=job _SRAY_OPTION_join={job.id}"
    joined = lab.sbatch("-w n2", f"{as_by_its_plugin} {old_sray} true")
    assert joined.wait() == 125
    assert "runs another release of sray" in joined.output
    job.release().succeed()

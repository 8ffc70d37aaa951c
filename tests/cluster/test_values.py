"""Values as people type them: in directives, on command lines and in plugstack.conf."""

import json
import shlex

import pytest

STATUS = "sray status --json"


def refusal(lab, *directives):
    """What sbatch says of a script with these lines."""
    lines = "".join(f"#SBATCH {directive}\n" for directive in directives)
    lab.write("refused.sh", f"#!/bin/bash\n{lines}true\n")
    done = lab.run("sbatch refused.sh", check=False)
    assert done.returncode != 0 and done.stdout == "", done.stdout
    return done.stderr


@pytest.mark.parametrize("way", ["srun --mem=2G --ray-cluster", "salloc -Q --mem=2G sray run"])
def test_other_spellings(lab, way):
    prefix = "--ray-" if "--ray-" in way else "--"
    options = ["object-store=.5G", "start-timeout=1h30", "idle-timeout=Never"]
    line = " ".join([way, *(prefix + option for option in options), STATUS])
    status = json.loads(lab.run(line).stdout)
    assert (status["object_store"], status["start_timeout"]) == (1 << 29, 5400)


def test_site_keys(make_lab):
    keys = "auth=Token idle-timeout=UNLIMITED start-timeout=2m30 object-store=.25G spill=~/%x-%3j"
    lab = make_lab(nodes=1, keys=keys)
    job = lab.sbatch("--ray-cluster -J fit", STATUS)
    status = json.loads(job.succeed())
    assert (status["auth"], status["start_timeout"]) == ("token", 150)
    assert status["object_store"] == 1 << 28
    assert status["nodes"][0]["spill"].startswith(f"{lab.home}/fit-{job.id:03}/")


@pytest.mark.parametrize(
    ("name", "folder"), [("../../out", ".._.._out"), ("..", "__"), ("a\tb/\udcff", "a_b_\udcff")]
)
def test_a_jobs_name_stays_in_the_folder(lab, name, folder):
    parent = lab.home / f"names{len(name)}"
    options = f"--ray-cluster --ray-logs={parent}/%x/logs -J {shlex.quote(name)}"
    lab.submit(f"{options} --wrap true").succeed()
    assert [path.parent.name for path in parent.glob("*/logs")] == [folder]


@pytest.mark.parametrize(
    "directive",
    [
        "--ray-spill=$SCRATCH",
        '--ray-logs "${SCRATCH}/logs"',
        "--ray-python=$HOME/venv",
        "--ray-setup=$(pwd)/setup.sh",
        "--ray-launcher='apptainer exec $SCRATCH/image.sif'",
        "--ray-args=--plasma-directory=/scratch/$USER",
    ],
)
def test_a_variable_in_a_directive_is_refused(lab, directive):
    said = refusal(lab, "--ray-cluster", directive)
    assert "Slurm does not expand variables in #SBATCH lines" in said
    assert "on the command line" in said


def test_a_variable_that_a_shell_expands_is_taken(lab):
    launcher = r"""--ray-launcher="sh -c 'exec $HOME/enter \"$@\"' -" """
    lab.write("shell.sh", f"#!/bin/bash\n#SBATCH --ray-cluster --hold {launcher}\ntrue\n")
    assert lab.submit('--ray-spill="$HOME/spill" shell.sh').field("JobState") == "PENDING"


@pytest.mark.parametrize(
    ("bare", "following"),
    [
        ("--ray-logs", "--nodes=2"),
        ("--ray-spill", "-N2"),
        ("--ray-python", "--ray-dashboard=off"),
        ("--ray-setup", "--exclusive"),
        ("--ray-launcher", "--mem=1G"),
        ("--ray-iface", "-N2"),
        ("--ray-check", "--time=10"),
        ("--ray-args", "--mem=1G"),
        ("--ray-head-args", "--ray-head-cpus=0"),
    ],
)
def test_an_option_with_no_value_does_not_take_the_next_directive(lab, bare, following):
    said = refusal(lab, "--ray-cluster", bare, following)
    assert f"{bare} needs a value, but got the option {following}" in said


def test_args_knows_every_option_of_this_slurm(lab):
    script = r"""
        for option in $({ sbatch --help; srun --help; salloc --help; } |
                        grep -oP '^ +(-\w, )?\K--[\w-]+' | sort -u); do
            sray run --args "$option" --help >/dev/null 2>&1 && echo "$option" || echo refused
        done
    """
    verdicts = lab.run(script).stdout.split()
    assert verdicts.count("refused") > 100
    assert set(verdicts) <= {"refused", "--verbose", "--resources", "--help", "--version"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sray run --logs -- true", "--logs needs a value"),
        ("sray run --spill='$SCRATCH' true", "sray does not expand variables"),
        ("srun --ray-logs --ray-cluster true", "--ray-logs needs a value"),
        ("salloc --ray-cluster --ray-idle-timeout=30 true", "minutes where Ray reads seconds"),
    ],
)
def test_other_commands_refuse_alike(lab, line, message):
    done = lab.run(line, check=False)
    assert done.returncode != 0 and message in done.stderr, done.stderr

"""Values as people type them: in directives, on command lines and in plugstack.conf."""

import json
import shlex
from pathlib import Path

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


@pytest.mark.parametrize(("share", "megabytes"), [("12.5%", 256), ("'50 %'", 1024)])
def test_percentages(lab, share, megabytes):
    job = lab.sbatch(f"--mem=2G --ray-cluster --ray-object-store={share}", STATUS)
    assert json.loads(job.succeed())["object_store"] == megabytes << 20


@pytest.mark.parametrize("directive", ["--ray-object-store=50 %", "--ray-idle-timeout=10 m"])
def test_a_space_before_the_unit_needs_quotes(lab, directive):
    assert "a space ends a value that is not quoted" in refusal(lab, "--ray-cluster", directive)


def spill_folders(lab, output):
    """The folder that each node spills below, from the home."""
    nodes = json.loads(output)["nodes"]
    return {node["name"]: str(Path(node["spill"]).parent.relative_to(lab.home)) for node in nodes}


@pytest.mark.parametrize("array", ["", "--array=12,13"])
def test_patterns_mean_what_they_do_for_the_output_file(lab, array):
    pattern = "%x-%A_%a-%4j-%J-%s-%u-%N-%n-%2t-%%"
    name = f"same{len(array)}"
    # As when an element of another array submits it.
    outer = "SLURM_ARRAY_JOB_ID=99 SLURM_ARRAY_TASK_ID=9"
    options = f"--wait -J {name} {array} -o {pattern}.out --ray-cluster --ray-logs={pattern}"
    lab.run(f"{outer} sbatch {options} --wrap true")
    outputs = {path.stem for path in lab.home.glob(f"{name}-*.out")}
    assert len(outputs) == (2 if array else 1)
    assert {path.name for path in lab.home.glob(f"{name}-*") if path.is_dir()} == outputs


@pytest.mark.parametrize(
    ("line", "step"),
    [
        (
            "sbatch -Q --wait -o status -N2 -J fit --ray-cluster --ray-{} --wrap '{}'; cat status",
            "batch",
        ),
        ("srun -N2 -n4 -J fit --ray-cluster --ray-{} {}", "0"),
        ("salloc -Q -N2 -J fit sray run --{} {}", "batch"),
    ],
)
def test_each_node_spills_under_its_own_name(lab, line, step):
    output = lab.run(line.format("spill=spill/%x.%s/%N-%n", STATUS)).stdout
    expected = {"n1": f"spill/fit.{step}/n1-0", "n2": f"spill/fit.{step}/n2-1"}
    assert spill_folders(lab, output) == expected


def test_a_job_that_joins_has_its_own_patterns(lab):
    host = lab.hold("--ray-cluster -w n1 -J host --ray-spill=spill/%x-%N", start=False)
    joined = lab.sbatch(
        f"--ray-join={host.id} -w n2 -J joined --ray-spill=spill/%x-%N",
        f"{STATUS} --job {host.id} >joined",
    )
    joined.succeed()
    output = (lab.home / "joined").read_text()
    assert spill_folders(lab, output) == {"n1": "spill/host-n1", "n2": "spill/joined-n2"}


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


@pytest.mark.parametrize("bare", ["--ray-logs", "--ray-check"])
def test_nor_does_it_take_the_script(lab, bare):
    lab.write("taken.sh", "#!/bin/bash\n#SBATCH --ray-cluster\ntrue\n")
    done = lab.run(f"sbatch -N 1 -o taken.sh {bare} taken.sh --epochs 3", check=False)
    assert done.returncode != 0
    assert f"{bare} needs a value, but got the file taken.sh" in done.stderr


@pytest.mark.parametrize(
    "line",
    [
        "plain.sh --ray-logs 1",
        "/dev/stdin --ray-logs 1 <plain.sh",
        "--ray-cluster --ray-min-nodes 1 plain.sh",
        "--ray-cluster --ray-setup 1 <plain.sh",
    ],
)
def test_a_files_name_can_still_follow_an_option(lab, line):
    lab.write("plain.sh", "#!/bin/bash\ntrue\n")
    lab.write("1", "")
    assert lab.submit(f"--hold {line}").field("JobState") == "PENDING"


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

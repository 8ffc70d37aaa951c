"""The plugin's options: where they reach, where they do not, and what is refused."""

import json
import os
import re
import shutil
import subprocess

import pytest
from lab import ROOT, until


def test_it_is_built_against_the_slurm_on_path_and_again_when_that_is_upgraded(tmp_path):
    headers = shutil.copytree("/usr/include/slurm", tmp_path / "slurm/include/slurm")
    target = tmp_path / "build/spank/plugin/plugin.o"
    settings = [f"BUILD={tmp_path}/build", f"SLURM_BINDIR={tmp_path}/slurm/bin"]

    def build():
        subprocess.run(["make", "-s", "-C", ROOT, target, *settings], check=True)
        return target.read_bytes()

    before, version = build(), headers / "slurm_version.h"
    version.write_text(version.read_text().replace("NUMBER 0x", "NUMBER 0x1"))
    os.utime(version, (0, 0))
    assert build() != before


def test_it_links_libc_alone(prefix):
    dynamic = subprocess.check_output(
        ["readelf", "-d", prefix / "lib/slurm/spank_ray.so"], text=True
    )
    assert re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic) == ["libc.so.6"]


@pytest.mark.parametrize("command", ["sbatch", "srun", "salloc"])
def test_help_lists_the_options(lab, command):
    text = lab.run(f"{command} --help").stdout
    assert "--ray-cluster" in text and "--ray-object-store=SIZE|N%" in text
    assert "--ray-ports" not in text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sbatch --ray-cluster --ray-object-store=4 --wrap true", "with its unit, such as 4G"),
        ("srun --ray-cluster --ray-start-timeout=10 true", "with its unit, such as 90s"),
        ("salloc --ray-cluster --ray-dashboard=maybe true", "give on or off"),
        ('sbatch --ray-cluster --ray-args="\'open" --wrap true', "every quote closed"),
        ("sbatch --ray-cluster --ray-head-args='--port 6379' --wrap true", "which sray sets"),
        ("srun --ray-cluster --ray-args=--temp-dir=/scratch true", "which sray sets"),
        ("sbatch --ray-join=mine --wrap true", "a job's id"),
        ("sbatch --ray-python=x --wrap true", "add --ray-cluster"),
        ("srun --ray-cluster --ray-workers true", "without --ray-workers"),
        ("srun --ray-cluster --multi-prog x", "drop --multi-prog"),
        ("sbatch --ray-cluster --ray-auth=none --wrap true", "unrecognized option"),
        ("sray run --min-nodes=0 true", "from 1 up"),
        ("sray run", "needs a command"),
        ("sray frobnicate", "see `sray --help`"),
    ],
)
def test_bad_input_is_refused_at_submission(lab, line, message):
    done = lab.run(line, check=False)
    assert done.returncode != 0
    assert message in done.stderr
    assert lab.run("squeue -h").stdout == ""


@pytest.mark.parametrize("export", ["NONE", "HOME", "ALL"])
def test_the_options_survive_export(lab, export):
    options = f"--ray-cluster --ray-head-cpus=1 -N2 -c2 --export={export}"
    assert lab.sbatch(options, "echo cpus=$SRAY_CPUS").succeed() == "cpus=3\n"


def test_nested_steps_and_jobs_are_plain(lab):
    job = lab.sbatch(
        "--ray-cluster --ray-dashboard=off -N2 -c2",
        """
        srun hostname | sort | xargs
        srun -N1 -n1 -w n2 sh -c 'echo "${RAY_ADDRESS:+the cluster}, ${VLLM_HOST_IP:-not the head}"'
        export VLLM_PORT=1234
        sbatch --parsable -N1 -o nested.out --wrap 'env; echo done' > nested.id
        """,
    )
    assert job.succeed() == "n1 n2\nthe cluster, not the head\n"
    lab.job((lab.home / "nested.id").read_text()).succeed()
    names = {line.split("=")[0] for line in (lab.home / "nested.out").read_text().splitlines()}
    assert {"done", "VLLM_PORT"} <= names, "what the user set is theirs to pass on"
    assert not [name for name in names if re.match(r"_?SRAY|RAY_(ADDRESS|AUTH)|.*_ray_", name)]


@pytest.mark.parametrize(("body", "status"), [("exit 0", 0), ("exit 7", 7), ("kill -USR2 $$", -12)])
def test_the_job_ends_as_the_script_did(lab, body, status):
    job = lab.sbatch("--ray-cluster -N2", body)
    assert (job.wait(), job.output) == (status, "")


def test_arguments_and_stdin_reach_the_command_as_they_are(lab):
    command = r"""sh -c 'cat; printf "[%s]" "$@"' - 'a b' '' $'\xff\n'"""
    line = f"echo fed | srun -N2 --ray-cluster {command}"
    assert lab.run(line).stdout == "fed\n[a b][][\udcff\n]"
    missing = lab.run("srun -N2 --ray-cluster no-such-program", check=False)
    assert missing.returncode == 127
    assert "cannot run no-such-program" in missing.stderr


def test_a_script_in_python(lab):
    lab.write(
        "job.py",
        "#!/usr/bin/python3\n#SBATCH --ray-cluster -N2\n"
        "import os, sys\nprint(os.environ['SRAY_NODES'], sys.argv[1:])",
    )
    assert lab.submit("job.py one").succeed() == "2 ['one']\n"


def check_open_modes(lab, cases):
    """Each case is an #SBATCH line, a command, and whether the job must append to its output."""
    jobs = []
    for number, (directives, line, _) in enumerate(cases):
        body = 'echo "${SBATCH_OPEN_MODE-unset}"; env | grep RESUBMITTED; true'
        lab.write("mode.sh", f"#!/bin/bash\n#SBATCH -o mode-{number} {directives}\n{body}\n")
        command = line.replace("sbatch", "sbatch --parsable")
        jobs.append(lab.job(lab.run(f"echo earlier >mode-{number}; {command}").stdout))
    for number, (directives, line, appends) in enumerate(cases):
        assert jobs[number].wait() == 0
        own = "truncate" if line.startswith("SBATCH_OPEN_MODE") else "unset"
        lines = (lab.home / f"mode-{number}").read_text().splitlines()
        printed = [text for text in lines if not text.startswith("sray: ")]
        assert printed == ["earlier"] * appends + [own], (directives, line)


def test_a_cluster_that_may_be_requeued_appends_to_its_output(lab):
    both = "--ray-cluster --ray-requeue=1m"
    check_open_modes(
        lab,
        [
            (both, "cat mode.sh | sbatch", True),
            ("", f"cat mode.sh | sbatch {both}", True),
            ("--ray-cluster", "cat mode.sh | sbatch --ray-req 1m", True),
            ("--ray-requeue=1m --open-mode=truncate", "sbatch --ray-cluster mode.sh", True),
            (both, "SBATCH_OPEN_MODE=truncate sbatch mode.sh", True),
            (both, "sbatch mode.sh --ray-requeue=off", True),
            (both, "sbatch --open-mode=truncate mode.sh", False),
            (both, "cat mode.sh | sbatch --ray-requeue=never", False),
            ("--ray-cluster", "sbatch mode.sh", False),
            ("", f"sbatch mode.sh {both}", False),
        ],
    )


def test_the_sites_requeue_makes_clusters_append_and_no_other_job(make_lab):
    lab = make_lab(nodes=1, keys="requeue=1m")
    check_open_modes(
        lab,
        [
            ("", "cat mode.sh | sbatch --ray-cluster", True),
            ("--ray-cluster --ray-requeue=off", "sbatch mode.sh", False),
            ("", "cat mode.sh | sbatch", False),
            ("", "sbatch mode.sh srun --ray-cluster", False),
        ],
    )
    job = lab.sbatch("--ray-cluster", 'echo "run ${SLURM_RESTART_COUNT:-0}."; exec sleep 600')
    job.wait_for("run 0.")
    lab.run(f"scontrol requeue {job.id}")
    until(lambda: job.field("JobState") == "PENDING", "the job to be requeued")
    # A node refuses a job in the second in which it ended the earlier run.
    lab.on("login", f"scontrol update JobId={job.id} StartTime=now+2", check=True)
    job.wait_for("run 1.")
    assert "run 0." in job.output


def test_site_keys_are_defaults_or_rules(make_lab):
    keys = "head-cpus=1 ports=31000-31063 tmpdir=/var/tmp auth=none partitions=main"
    partitions = "PartitionName=main Nodes=ALL Default=YES\nPartitionName=other Nodes=ALL"
    lab = make_lab(keys=keys, CONF=partitions)

    def status(line):
        return json.loads(lab.run(f"{line} sray status --json").stdout)

    for way in "srun -c4 --ray-cluster", "salloc -Q -c4 sray run":
        seen = status(f"_SRAY_OPTION_tmpdir=/tmp {way}")
        assert (seen["cpus"], seen["auth"]) == (1, "none")
        assert seen["ports"]["control"] in (31000, 31032)
        assert seen["folder"].startswith("/var/tmp/sray.")
    assert status("srun -c4 --ray-cluster --ray-head-cpus=3")["cpus"] == 3
    assert lab.status(lab.hold("--ray-cluster", start=False).id)["state"] == "waiting"
    refused = lab.run("srun -p other --ray-cluster true", check=False)
    assert "no Ray clusters in the partition other; use main" in refused.stderr


@pytest.mark.parametrize("plugin", ["required", "optional"])
def test_a_bad_site_key_stops_only_jobs_that_ask_for_ray(make_lab, plugin):
    lab = make_lab(nodes=1, plugin=plugin, keys="ports=7")
    assert lab.sbatch("-N1", "echo fine").succeed() == "fine\n"
    assert (
        "plugstack.conf: ports=7 is not valid"
        in lab.run("srun --ray-cluster true", check=False).stderr
    )


@pytest.mark.parametrize("plugin", ["required", "optional"])
def test_nothing_that_a_user_does_drains_a_node(make_lab, plugin):
    lab = make_lab(plugin=plugin)
    # This goes around the check at submission, straight to slurmstepd.
    lab.write(
        "exports", "_SLURM_SPANK_OPTION_ray_ray_cluster=\0_SLURM_SPANK_OPTION_ray_ray_min_nodes=x\0"
    )
    smuggled = lab.submit("--export-file=exports --wrap 'echo ran'")
    assert smuggled.wait() == 125
    assert "--ray-min-nodes=x is not valid" in smuggled.output

    junk = "_SRAY_TASK=step _SRAY_COMMAND=/bin/false _SRAY_SWEEP=1 SRAY_ADDED=::,= TMPDIR=/no/such"
    for options in "", "--ray-cluster":
        job = lab.job(lab.run(f"{junk} sbatch --parsable -N2 {options} --wrap 'echo ran'").stdout)
        assert "ran" in job.succeed()

    lab.on("n2", f"mount --bind /dev/null {lab.prefix}/bin/sray", check=True)
    assert lab.sbatch("-w n2", "echo fine").succeed() == "fine\n"
    for nodes, message in (
        ("n2", "ask your admin to install"),
        ("n1,n2", "n2: sray's agent did not start"),
    ):
        job = lab.sbatch(f"--ray-cluster -w {nodes}", "echo ran")
        assert job.wait() == 125
        assert message in job.output and "ran\n" not in job.output

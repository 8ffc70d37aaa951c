"""What differs between sites: names, folders, limits, inherited variables and slow disks."""

import json

import pytest
from lab import ACTIVATE, VENV, result_in


def test_a_long_shared_tmpdir_low_limits_and_stale_variables(lab):
    tmpdir = lab.home / ("t" * (89 - len(str(lab.home))))
    tmpdir.mkdir()
    tmpdir.chmod(0o1777)
    stale = (
        "RAY_ADDRESS=198.18.0.9:1 RAY_AUTH_TOKEN=old RAY_AUTH_MODE=disabled RAY_TMPDIR=/no/such "
        "SLURM_MEM_PER_NODE=1 SLURM_MEM_PER_CPU=1 SRUN_CPUS_PER_TASK=9 SLURM_GPUS=9 "
        "SLURM_EXCLUSIVE=1 OMP_NUM_THREADS=9 "
        "SLURM_STEP_ID=7 SLURM_LABELIO=1 SQUEUE_STATES=PD http_proxy=http://198.18.0.9:1"
    )
    lab.write(
        "site.sh", f"#!/bin/bash\n{ACTIVATE}\nsray status --json > status.json\npython probe.py"
    )
    submit = "sbatch --parsable -N2 -c2 --ray-cluster site.sh"
    line = f"ulimit -Sn 256; umask 0; TMPDIR={tmpdir} {stale} {submit}"
    nodes = lab.job(lab.run(line).stdout).result()["nodes"]
    assert [(node["CPU"], node["env"]["OMP_NUM_THREADS"]) for node in nodes] == [(2, "1")] * 2
    assert {node["env"]["TMPDIR"] for node in nodes} == {str(tmpdir)}
    assert json.loads((lab.home / "status.json").read_text())["folder"].startswith("/tmp/sray.")


@pytest.mark.slow
def test_slurms_names_are_not_host_names_and_ipv6_comes_first(make_lab):
    lab = make_lab()
    hosts = lab.folder / "etc/hosts"
    renamed = (
        "127.0.1.1 own-name\nfd00::2 first\nfd00::3 second\n198.18.0.2 first\n198.18.0.3 second\n"
    )
    with hosts.open("r+") as file:  # in place, since each host has it mounted
        file.write(f"127.0.0.1 localhost\n198.18.0.1 login\n{renamed}")
        file.truncate()
    for node, address in ("n1", "first"), ("n2", "second"):
        lab.on(node, "hostname own-name", check=True)
        lab.on("login", f"scontrol update node={node} NodeAddr={address}", check=True)
    conf = lab.folder / "etc/slurm.conf"
    conf.write_text(
        conf.read_text().replace("NodeName=n[1-2]", "NodeName=n[1-2] NodeAddr=first,second")
    )

    nodes = result_in(lab.run(f"{ACTIVATE}; srun -N2 --ray-cluster python probe.py").stdout)[
        "nodes"
    ]
    assert [(node["name"], node["address"]) for node in nodes] == [
        ("n1", "198.18.0.2"),
        ("n2", "198.18.0.3"),
    ]
    assert lab.status(lab.hold("--ray-cluster -N2", start=False).id)["head"] == "n1"


def wrap_scontrol(lab, first):
    """Returns the assignment that puts some shell text before each run of scontrol."""
    lab.write("wrapped/scontrol", f'#!/bin/bash\n{first}\nexec /usr/bin/scontrol "$@"')
    return "PATH=~/wrapped:$PATH"


@pytest.mark.slow
def test_a_controller_that_is_too_busy_to_answer_is_asked_again(lab):
    refusal = "slurm_load_jobs error: Socket timed out on send/recv operation"
    twice = f'if mkdir one || mkdir two; then echo "{refusal}"; exit 1; fi 2>/dev/null'
    done = lab.run(f"{wrap_scontrol(lab, twice)} srun --ray-cluster printenv SRAY_NODES")
    assert done.stdout == "1\n"
    assert done.stderr == f"sray: waiting for Slurm's controller: {refusal}\n"


def test_a_site_without_ipv4_is_refused_before_the_command_runs(lab):
    """The throwaway Slurm needs IPv4, so only its answer is changed."""
    setting = "s/^CommunicationParameters .*/CommunicationParameters = EnableIPv6,DisableIPv4/"
    changed = f'[ "$2" != config ] || {{ /usr/bin/scontrol "$@" | sed "{setting}"; exit; }}'
    done = lab.run(f"{wrap_scontrol(lab, changed)} srun --ray-cluster echo ran", check=False)
    assert (done.returncode, done.stdout) == (125, "")
    assert "CommunicationParameters=DisableIPv4" in done.stderr


@pytest.mark.slow
def test_a_large_steps_nodes_ask_slurm_for_the_head_only_if_its_name_misleads(make_lab):
    lab = make_lab(nodes=9)
    noting = wrap_scontrol(lab, '[[ $* != *"show node "* ]] || hostname >> ~/asked')
    line = f"{noting} srun -N9 --ray-cluster printenv SRAY_NODES"
    assert lab.run(line).stdout == "9\n"
    assert not (lab.home / "asked").exists()

    lab.on("login", "scontrol update node=n1 NodeAddr=198.18.0.2", check=True)
    wrong = lab.write("hosts", (lab.folder / "etc/hosts").read_text().replace(".2 n1", ".3 n1"))
    lab.on("n9", f"mount --bind {wrong} /etc/hosts", check=True)
    assert lab.run(line).stdout == "9\n"
    assert (lab.home / "asked").read_text() == "n9\n"


@pytest.mark.slow
def test_the_sites_temp_folder_is_shared_by_the_nodes(make_lab):
    lab = make_lab()
    shared = lab.folder / "shared"
    shared.mkdir()
    shared.chmod(0o1777)
    for node in lab.nodes:
        lab.on(node, f"mount --bind {shared} /tmp", check=True)
    nodes = lab.sbatch("--ray-cluster -N2", f"{ACTIVATE}; python probe.py").result()["nodes"]
    assert [node["host"] for node in nodes] == ["n1", "n2"]


@pytest.mark.slow
def test_a_site_that_does_not_allocate_memory(make_lab):
    lab = make_lab(CONF="SelectTypeParameters=CR_Core\nDefMemPerCPU=0")
    (node,) = json.loads(lab.run("srun -c1 --ray-cluster sray status --json").stdout)["nodes"]
    assert 0 < node["object_store"] < node["memory"]


def test_what_a_crash_left_goes_with_the_next_cluster_and_nothing_else_does(lab):
    left = "cd /tmp; mkdir -m 700 sray.aaaaaaaaaa sray.bbbbbbbbbb;"
    left += "touch sray.aaaaaaaaaa/token sray.bbbbbbbbbb/thesis"
    lab.run(f"srun -w n1 sh -c '{left}'; srun -w n1 --ray-cluster true")
    assert (
        lab.on("n1", "ls /tmp/sray.*/*; rm -r /tmp/sray.*").stdout
        == "/tmp/sray.bbbbbbbbbb/thesis\n"
    )


def test_no_munge_is_named(make_lab):
    lab = make_lab(nodes=1)
    job = lab.hold("--ray-cluster", start=False)
    control = lab.status(job.id)["control"]
    hidden = f"mount -t tmpfs none /run/munge; SRAY_JOB={job.id} SRAY_CONTROL={control}"
    done = lab.on("login", f"unshare -m sh -c '{hidden} {lab.prefix}/bin/sray status'")
    assert done.returncode == 125 and "munge: Failed to access" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("when", ["True", "'agent.py' in open('/proc/self/cmdline').read()"])
def test_python_takes_20_seconds_to_start(lab, when):
    lab.write("cold/sitecustomize.py", f"import time; time.sleep(20 if {when} else 0)")
    job = lab.sbatch("--ray-cluster -N2", f"{ACTIVATE}; PYTHONPATH=$PWD/cold python probe.py")
    assert len(job.result()["nodes"]) == 2


@pytest.mark.slow
def test_mpi_init_in_a_task_is_no_srun_rank(lab):
    lab.write(
        "alone.c",
        """
        #include <mpi.h>
        int main(void)
        {
            int ranks;
            MPI_Init(0, 0);
            MPI_Comm_size(MPI_COMM_WORLD, &ranks);
            return MPI_Finalize() + 40 + ranks;
        }
        """,
    )
    lab.write(
        "task.py",
        """
        import subprocess, ray
        task = ray.remote(lambda: subprocess.call("./alone") - 40)
        print("ranks:", ray.get(task.remote()))
    """,
    )
    line = f"mpicc -o alone alone.c && srun -N2 -n4 --ray-cluster {VENV}/bin/python task.py"
    assert "ranks: 1" in lab.run(line).stdout

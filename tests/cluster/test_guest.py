"""What the throwaway Slurm cannot show, on an emulated machine: verbs, threads, NUMA and cgroups.

Its RDMA is soft-RoCE, so no speed here means anything.
"""

import json
import shutil
import subprocess
import textwrap

import pytest
from lab import ROOT, public_folder

pytestmark = pytest.mark.slow


def in_guest(prefix, script, confine="yes", before="true"):
    """Runs `before` as root and `script` as a user, and returns the files that they wrote."""
    with public_folder() as folder:
        folder.chmod(0o1777)
        (folder / "script").write_text(f"PATH={prefix}/bin:$PATH\n{textwrap.dedent(script)}")
        settings = [f"CONFINE={confine}", f"PLUGSTACK=required {prefix}/lib/slurm/spank_ray.so"]
        boot = f'{before} && exec "$0" bash -e script'
        command = ["env", *settings, "bash", "-c", boot, ROOT / "scripts/cgroup-slurm"]
        done = subprocess.run(
            ["env", "GUEST_TIMEOUT=1800", ROOT / "scripts/guest", *command],
            cwd=folder,
            capture_output=True,
            text=True,
        )
        files = {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}
        assert done.returncode == 0, done.stdout + done.stderr + files.get("said", "")
        return files


def hardware(files, name):
    return json.loads(files[name])["nodes"][0]["hardware"]


# Prints the CPUs that the agent, and so Ray, may use.
AFFINITY = "grep Cpus_allowed_list /proc/$(pgrep -nf '^[^ ]*sray _agent')/status"


@pytest.fixture(scope="module")
def unconfined(prefix):
    script = f"""
        cat >look <<'END'
        #!/bin/sh
        sray status --json >bound.json
        {AFFINITY} >affinity
        END
        sbatch -w g1 -c2 --wrap 'sleep 600'
        srun -w g1 -c4 --mem=600 --ray-cluster sh look
        srun -N2 --mem=600 --ray-cluster >shown 2>said \\
            sh -c 'sray check --json >check.json; sray check; sray status; env'
        sray run sray check >alone
        (ulimit -l 512; sray run --check=on echo the command ran) >limited 2>&1 || true
    """
    return in_guest(prefix, script, confine="no")


def test_sray_binds_to_slurms_cores_across_numa_nodes(unconfined):
    topology = hardware(unconfined, "bound.json")["topology"]
    assert unconfined["affinity"].split()[-1] == topology["cpuset"]
    assert (topology["cores"], topology["threads"]) == (2, 4)
    assert topology["cpuset"] in ("2-5", "4-7")  # the first job has 0-1
    assert topology["numa_count"] == {"2-5": 2, "4-7": 1}[topology["cpuset"]]
    assert "by sray" in topology["reason"]


def test_the_fabric_is_found_and_given_to_nccl(unconfined):
    found = hardware(unconfined, "bound.json")
    (port,) = found["rdma"]
    assert (port["device"], port["kind"], port["state"]) == ("rxe0", "roce", "active")
    assert {"index": 1, "type": "roce-v2", "address": "198.18.9.1"} in port["gids"]
    assert found["labels"]["sray/fabric"] == "roce"
    shown = unconfined["shown"].splitlines()
    assert {"NCCL_IB_HCA==rxe0:1", "NCCL_SOCKET_IFNAME=rdma0"} <= set(shown)
    assert "NCCL_IB_GID_INDEX" not in unconfined["shown"]
    assert "rxe0:1 (roce, 2.5 Gb/s): chosen" in unconfined["shown"]
    assert "warning" not in unconfined["said"]


def test_the_check_moves_data_by_rdma(unconfined):
    links = json.loads(unconfined["check.json"])["links"]
    assert [link["rdma_device"] for link in links] == ["rxe0", "rxe0"]
    assert all(link["rdma_mbps"] > 0 and link["rdma_round_trip_ns"] > 0 for link in links)
    assert "RDMA WRITE" in unconfined["shown"]
    assert "its RDMA ran in loopback" in unconfined["alone"]


def test_a_low_limit_on_locked_memory_is_a_warning_and_fails_the_check(unconfined):
    said = unconfined["limited"]
    assert "locked memory is limited to 512 KiB" in said
    assert "failed: RDMA does not work" in said
    assert "rxe0: cannot register memory: the limit on locked memory is too low" in said
    assert "the command ran" not in said


def test_slurms_cgroup_stands_and_a_dead_port_is_a_warning(prefix):
    script = f"""
        cat >look <<'END'
        #!/bin/sh
        sray status --json >status.json
        {AFFINITY} >affinity
        grep Cpus_allowed_list /proc/self/status >slurms
        env >env
        END
        sbatch -c2 --gpus=1 --wrap 'sleep 600'
        sbatch -c4 --gpus=1 --mem=600 --wait -o said --ray-cluster look
    """
    second_port = """ip link add spare type dummy && rdma link add rxe1 type rxe netdev spare &&
        rdma link delete rxe0 && chmod 666 /dev/infiniband/*"""
    files = in_guest(prefix, script, before=second_port)
    found = hardware(files, "status.json")

    assert files["affinity"] == files["slurms"]
    assert found["topology"]["reason"] == "confined by Slurm's cgroup"
    assert (found["cpus"], found["topology"]["cores"]) == (4, 2)
    assert found["gpu_masks"] == ["CUDA_VISIBLE_DEVICES=0"]  # the cgroup hides the other card
    assert "RDMA port rxe1:1 is disabled, so traffic takes TCP" in files["said"]
    assert "NCCL_IB_HCA" not in files["env"]


def test_a_driver_holds_1000_simulated_nodes_within_the_limits_that_slurmd_gives():
    """Here, since the machine that runs the tests may have a lower hard limit."""
    with public_folder() as folder:
        program = folder / "tests/bench/workers"
        subprocess.run(["make", "-s", "-C", ROOT, f"BUILD={folder}", program], check=True)
        guest = ["env", "GUEST_MEM=4096", "GUEST_TIMEOUT=1800", ROOT / "scripts/guest"]
        command = [*guest, "prlimit", "--nofile=1024:131072", program, "1000"]
        assert json.loads(subprocess.check_output(command, cwd=folder))["workers"] == 64_000


@pytest.mark.parametrize(
    ("how", "uses_rdma"),
    [("", True), ("env CLUSTER_RDMA=off", False), ("prlimit --memlock=65536", False)],
)
def test_libclusters_stores_copy_by_rdma_where_they_can(how, uses_rdma):
    """As a user, since root may lock any amount of memory."""
    packets = "cat /sys/class/infiniband/rxe0/ports/1/hw_counters/rcvd_pkts"
    program = ROOT / "build/tests/unit/cluster/test_nodes"
    subprocess.run(["make", "-s", "-C", ROOT, program.relative_to(ROOT)], check=True)
    with public_folder() as folder:
        shutil.copy(program, folder)
        user = "setpriv --reuid=65534 --regid=65534 --clear-groups"
        script = f"{how} {user} ./test_nodes 'results_go*' && {packets}"
        done = subprocess.run(
            [ROOT / "scripts/guest", "bash", "-c", script],
            cwd=folder,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0 and "[       OK ]" in done.stdout, done.stdout + done.stderr
    # Each MiB that is read takes 256 packets, and the stores have memory for a few.
    assert (int(done.stdout.split()[-1]) > 512) == uses_rdma, done.stdout

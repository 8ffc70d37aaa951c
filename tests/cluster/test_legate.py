"""Legate and cuPyNumeric span the job's nodes, beside its Ray cluster."""

import subprocess
import uuid

import pytest
from lab import CACHE, ROOT
from test_libraries import SLOWLY

pytestmark = pytest.mark.slow

PLATE_BYTES = 8_000_000


def received(lab):
    return [int(lab.on(node, "awk '/eth0/ {print $2}' /proc/net/dev").stdout) for node in lab.nodes]


def cuda_libraries(lab):
    """CUDA's own runtime, and a stand-in for the driver."""
    folder = lab.home / "cuda"
    folder.mkdir(mode=0o755)
    source = ROOT / "tests/cluster/stand_in/cuda.c"
    command = ["cc", "-shared", "-fPIC", source, "-o", folder / "libcuda.so.1"]
    subprocess.run(command, check=True, umask=0o022)
    [runtime] = CACHE.glob("venv-legate/lib/python*/site-packages/nvidia/cuda_runtime/lib")
    return f"LD_LIBRARY_PATH={folder}:{runtime}"


def test_the_example_computes_on_two_nodes(lab):
    # By their boot id, Legate's UCC would take the nodes for one machine and share memory.
    boot_id = "/proc/sys/kernel/random/boot_id"
    lab.on("n2", f"echo {uuid.uuid4()} >/run/boot && mount --bind /run/boot {boot_id}", check=True)
    before = received(lab)
    settings = [
        f"VENV={CACHE}/venv-legate",
        cuda_libraries(lab),
        "OMPI_MCA_plm_rsh_agent=/bin/false",  # no ssh
    ]
    place = "--chdir=examples/legate -o ../../slurm-%j.out --ray-dashboard=off"
    job = lab.submit(f"{place} --export=ALL,{','.join(settings)} examples/legate/job.sh")
    output = job.succeed(SLOWLY)

    assert output.index("Ray has 2 nodes") < output.index("one of Legate's")
    for node in lab.nodes:
        assert f"{node} is one of Legate's 2 nodes" in output
        assert f"Ray's task on {node} agrees with Legate" in output
    assert output.count("; ready in ") == 1 and "sray: warning" not in output

    # Ranks that each computed the whole plate would not have to fetch the other's half.
    assert all(new - old > PLATE_BYTES / 2 for old, new in zip(before, received(lab)))

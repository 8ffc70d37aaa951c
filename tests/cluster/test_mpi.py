"""SRAY_HOSTFILE describes the cluster to Open MPI, which runs beside Ray with no ssh."""

import re

import pytest
from lab import ACTIVATE

MPI4PY = "/usr/lib/python3/dist-packages/mpi4py"


@pytest.mark.parametrize(("options", "slots"), [("-c3", 3), ("-c3 --gpus-per-node=2", 2)])
def test_slots_are_gpus_or_else_cpus(lab, options, slots):
    output = lab.sbatch(f"-N2 {options} --ray-cluster", 'cat "$SRAY_HOSTFILE"').succeed()
    assert output == f"n1 slots={slots}\nn2 slots={slots}\n"


def ranks_by_node(output):
    ranks = sorted(re.findall(r"rank (\d) of 4 on (\w+): sum 6", output))
    return [node for _, node in ranks]


@pytest.fixture
def prelude(lab):
    """Shell text that gives Ray's environment mpi4py, and takes ssh away."""
    lab.run(f"mkdir -p modules && ln -sfn {MPI4PY} modules/")
    return f"{ACTIVATE}; export PYTHONPATH=~/modules OMPI_MCA_plm_rsh_agent=/bin/false"


@pytest.mark.slow
def test_the_example_runs_beside_ray(lab, prelude):
    lab.run(f"{prelude}; cd examples/mpi; sbatch --wait --mem=3G -o ~/mpi.out job.sh", check=False)
    output = (lab.home / "mpi.out").read_text()
    assert "Ray has 2 nodes" in output
    assert ranks_by_node(output) == ["n1", "n1", "n2", "n2"], output


@pytest.mark.slow
def test_a_rank_starts_for_each_gpu(lab, prelude):
    script = f'{prelude}; mpirun --hostfile "$SRAY_HOSTFILE" python examples/mpi/allreduce.py'
    options = "-N2 --ntasks-per-node=4 --gpus-per-node=2 --ray-cluster"
    output = lab.sbatch(options, script).succeed()
    assert ranks_by_node(output) == ["n1", "n1", "n2", "n2"], output

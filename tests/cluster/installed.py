"""What must work wherever sray is installed. test_packages.py runs this file's own test in a
throwaway system, once the debs are installed there."""

import re
from pathlib import Path

import pytest
from lab import ACTIVATE, VENV


def check_main_job(lab):
    job = lab.submit(
        f"--chdir=examples --output={lab.home}/slurm-%j.out --export=ALL,VENV={VENV}"
        " -c2 --ray-dashboard=off examples/two_nodes.sbatch"
    )
    check_sleepers(job.succeed())


def check_fast_start(lab):
    """It warns if it cannot fork the workers, or if the client hook is missing."""
    options = "-N2 -c2 --ray-cluster --ray-fast-start --ray-dashboard=off"
    output = lab.sbatch(options, f"{ACTIVATE}; python examples/sleepers.py").succeed()
    check_sleepers(output)
    assert "sray: warning" not in output, output


def check_doctor(lab):
    report = lab.run(f"{ACTIVATE}; srun -N2 --mem=1G sray doctor").stdout
    assert {line.split()[0] for line in report.splitlines()} == {"ok"}, report


def check_sleepers(output):
    assert "Ray has 4 CPUs" in output, output
    assert sorted(re.findall(r"(\w+) ran \d+ tasks", output)) == ["n1", "n2"], output


def check_c_program(lab):
    """The job builds it with `pkg-config cluster`."""
    line = f"{ACTIVATE}; cd examples/c; sbatch --parsable -o ~/slurm-%j.out monte_carlo.sbatch"
    check_pi(lab.job(lab.run(line).stdout).succeed())


def check_pi(output):
    assert "n2 has 2 CPUs" in output and "pi is about 3.14" in output, output


@pytest.fixture
def prefix():
    return Path("/usr")


def test_the_debs(make_lab):
    lab = make_lab(plugin=None, PLUGSTACK="include /etc/slurm/plugstack.conf.d/*.conf")
    check_doctor(lab)
    check_main_job(lab)
    check_fast_start(lab)
    check_c_program(lab)

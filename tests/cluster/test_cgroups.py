"""Endings where Slurm tracks and confines a job with cgroups, on the emulated machine."""

import subprocess

import pytest
from lab import ROOT, public_folder
from test_guest import in_guest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def probe(prefix):
    flags = f"-I{prefix}/include -L{prefix}/lib -Wl,-rpath,{prefix}/lib -lcluster".split()
    with public_folder() as folder:
        command = ["cc", ROOT / "tests/libcluster/probe.c", *flags, "-o", folder / "probe"]
        subprocess.run(command, check=True, umask=0o022)
        yield folder / "probe"


@pytest.fixture(scope="module")
def confined(prefix, probe):
    script = """
        ours() { ls -d /tmp/sray.* /var/tmp/sray.* 2>/dev/null || :; pgrep -a -u alice sray || :; }
        job=$(sbatch --parsable --ray-cluster -o held --wrap 'echo holding; sleep 600')
        until grep -q holding held; do sleep 1; done 2>/dev/null
        ours >during
        scancel -f -s KILL $job
        while [ -n "$(squeue -h)" ]; do sleep 1; done
        ours >after

        sbatch -W --ray-cluster --mem=200 -o greedy --wrap 'tail /dev/zero' || echo $? >status
        sbatch -W --mem=200 -o gorged --wrap 'PROBE gorge' || :
        sinfo -h -o %t >state
    """.replace("PROBE", str(probe))
    return in_guest(prefix, script)


def test_nothing_is_left_when_slurm_kills_the_cleanup_processes_too(confined):
    assert "/tmp/sray." in confined["during"] and "_cleanup" in confined["during"]
    assert confined["after"] == ""


def test_an_out_of_memory_kill_is_named(confined):
    assert "g1: the job ran out of memory here" in confined["greedy"]
    assert "status" in confined and "drain" not in confined["state"]


def test_libcluster_names_it_too(confined):
    assert "killed by SIGKILL (9), probably for running out of memory" in confined["gorged"]

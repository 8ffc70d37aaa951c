"""The main job, --ray-workers and --job under each site configuration, and under all at once.

test_versions.py runs this again on Slurm 24.11, which has more of them.
"""

import pytest
from lab import ACTIVATE
from sites import all_at_once, check_site, names_here, settings_of


@pytest.mark.slow
@pytest.mark.parametrize("name", names_here())
def test_each(make_lab, name):
    check_site(make_lab(**settings_of(name)))


def test_all_at_once(make_lab):
    check_site(make_lab(**all_at_once()))


@pytest.mark.slow
def test_munge_on_another_socket_beside_one_with_another_key(make_lab):
    lab = make_lab(**settings_of("munge-socket"))
    other = "--key-file=/run/munge/key --pid-file=/run/munge/pid2 --seed-file=/run/munge/seed2"
    for host in "login", *lab.nodes:
        start = f"munged --force {other} --log-file=/run/munge/log2"
        lab.on(host, f"umask 77; head -c 64 /dev/urandom >/run/munge/key; {start}", check=True)
    check_site(lab)


@pytest.mark.slow
def test_a_joined_driver_beside_the_head_with_a_private_tmp(make_lab):
    lab = make_lab(**settings_of("job-tmpfs"))
    job = lab.hold("--ray-cluster --ray-dashboard=off -w n1 --mem=1G")
    joined = lab.sbatch(f"--ray-join={job.id} -w n1 --mem=1G", f"{ACTIVATE}; python probe.py")
    assert [node["name"] for node in joined.result()["nodes"]] == ["n1", "n1"]

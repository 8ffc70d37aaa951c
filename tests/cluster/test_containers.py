"""Ray and the driver run in a real Apptainer image."""

import subprocess

import pytest
from lab import ACTIVATE, CACHE, public_folder, result_in
from looking import SHAPE, go_on, view_with
from test_stack import RANKS, stacks_with

LOAD = f"PATH=$PATH:{CACHE}/conda/bin"  # as `module load apptainer` would
APPTAINER = CACHE / "conda/bin/apptainer"
CLUSTER = "-N2 --mem=2G --ray-cluster"

# Ray is at a path that no host has, in a root with little more than a shell and the C libraries.
MAKE_IMAGE = f"""
    mkdir -p opt etc tmp var/tmp proc sys dev usr/bin usr/lib .singularity.d/env
    ln -s usr/bin bin
    touch etc/passwd etc/group .singularity.d/env/99-base.sh
    cp -al {CACHE}/conda/envs/ray opt/ray
    sed -i '1s,.*,#!/opt/ray/bin/python,' opt/ray/bin/ray
    programs=$(type -P bash cat env hostname uname)
    cp $programs usr/bin
    ln -s bash usr/bin/sh
    ldd $programs | grep -o '/lib[^ ]*' >libraries
    dpkg -L libc6 libgcc-s1 libstdc++6 | grep '/lib[^/]*\\.so\\.[0-9]$' >>libraries
    sort -u libraries | xargs cp --parents -t .
    echo 'export PATH=/opt/ray/bin:/usr/bin FROM_IMAGE=yes' >.singularity.d/env/90-environment.sh
"""


@pytest.fixture(scope="module")
def image():
    with public_folder() as folder:
        (folder / "root").mkdir()
        subprocess.run(["bash", "-ec", MAKE_IMAGE], cwd=folder / "root", check=True, umask=0o022)
        yield folder / "root"


def check_ran_in_image(output, **variables):
    seen = result_in(output)
    assert [node["host"] for node in seen["nodes"]] == ["n1", "n2"]
    assert "in /opt/ray/bin/python" in output
    for process in (seen["driver"], *seen["nodes"]):
        assert process["env"]["FROM_IMAGE"] == "yes"
        assert {name: process["env"].get(name) for name in variables} == variables
    return seen


@pytest.mark.slow
def test_a_driver_that_apptainer_runs_brings_its_image_to_every_node(lab, image):
    lab.write("my data/file", "mounted\n").chmod(0o666)
    body = f"""
        set -e; {LOAD}
        apptainer exec --bind "my data:/data:ro" --env CHOICE=mine {image} python probe.py
        sray exec --all bash -c 'echo "$(hostname) $CHOICE $(cat /data/file) $(type -P python)"'
        sray exec --all bash -c '[ -w /data/file ] || echo $(hostname) only reads'
        sray exec nothing || echo "status $?"
    """
    output = lab.sbatch(f"{CLUSTER} --gres=gpu:1", body).succeed()
    check_ran_in_image(output, CHOICE="mine")
    for node in lab.nodes:
        assert f"{node} mine mounted /opt/ray/bin/python\n" in output
        assert f"{node} only reads\n" in output
    assert "cannot run nothing in the container" in output and "status 127" in output
    assert "sray: warning" not in output


@pytest.mark.slow
@pytest.mark.parametrize("way", ["run", "launcher", "clean launcher"])
def test_the_hook_works_in_an_image(lab, image, way):
    """The image does not show the folder in which sray is installed."""
    inside = f"{APPTAINER} exec {'--cleanenv ' * (way == 'clean launcher')}{image}"
    options = "" if way == "run" else f"--ray-launcher='{inside}'"
    python = f"{inside if way == 'run' else 'sray exec'} python {lab.home}/examples/laptop.py"
    lab.run("sed s/first-try/second-try/ examples/laptop.py >examples/laptop.py2")
    body = f"set -e; {LOAD}; {python}; {python}2"
    output = lab.sbatch(f"{CLUSTER} -c2 {options}", body).succeed()
    assert "of first-try on n2" in output and "of second-try on n2" in output
    assert "warning" not in output.lower()


@pytest.mark.slow
def test_a_pools_node_runs_in_the_image_too(lab, image):
    body = f"""
        {LOAD}; sray scale --min 1 -- -w n2 --mem=2G
        until grep -q 'joined the cluster' slurm-$SLURM_JOB_ID.out; do sleep 0.2; done
        apptainer exec {image} python probe.py
    """
    check_ran_in_image(lab.sbatch("-w n1 --mem=2G --ray-cluster", body).succeed())


@pytest.mark.slow
def test_the_example(lab, image):
    line = f"cd examples; IMAGE={image} sbatch --parsable -o ../slurm-%j.out containers.sbatch"
    output = lab.job(lab.run(f"{LOAD}; {line}").stdout).succeed()
    assert "Ray has 8 CPUs" in output and "n1 ran" in output and "n2 ran" in output


@pytest.mark.slow
def test_a_launcher(lab, image):
    launcher = f"{APPTAINER} exec {image}"
    body = f"set -e; {launcher} python probe.py; sray exec ray status"
    output = lab.sbatch(f"{CLUSTER} --ray-launcher='{launcher}'", body).succeed()
    check_ran_in_image(output)
    assert "sray: warning" not in output


@pytest.mark.slow
def test_a_launcher_that_passes_no_variables_and_hides_tmp(lab, image):
    """enroot's does both."""
    launcher = f"{APPTAINER} exec --cleanenv --no-mount tmp {image}"
    options = f"{CLUSTER} --export=ALL,OUTSIDE=1 --ray-launcher='{launcher}'"
    output = lab.sbatch(options, f"sray exec python {lab.home}/probe.py").succeed()
    seen = check_ran_in_image(output, OUTSIDE=None, SRAY_NODES="2")
    assert all(node["env"]["VLLM_HOST_IP"] == node["address"] for node in seen["nodes"])
    assert "sray: warning" not in output


@pytest.mark.slow
def test_a_later_client_in_a_container_gets_a_warning(lab, image):
    """Its Python is another, so Ray then turns it away."""
    client = "python -c 'import ray; ray.init()'"
    body = f"""
        {ACTIVATE}; sray start
        {APPTAINER} exec {image} {client}
        {APPTAINER} exec {image} env -u APPTAINER_CONTAINER -u SINGULARITY_CONTAINER {client}
        true
    """
    output = lab.sbatch("-N1 --mem=2G --ray-cluster", body).succeed()
    assert f"warning: n1: a client runs in {image}, but Ray's workers do not" in output
    assert "warning: n1: python runs in a container that sray cannot start" in output


@pytest.mark.slow
def test_an_image_that_cannot_be_repeated_names_the_launcher(lab, image):
    """An unpacked SIF is on one node alone. This one is small, and borrows the other's Python."""
    lab.run(f"mkdir small; cp -a {image}/{{bin,etc,usr,lib*,.singularity.d}} small")
    lab.run(f"{LOAD}; apptainer build small.sif small")
    client = "python -c 'import ray; ray.init()'"
    body = f"{LOAD}; apptainer exec --unsquash --bind {image}/opt:/opt small.sif {client}"
    job = lab.sbatch(CLUSTER, body)
    assert job.wait() != 0
    assert "cannot start on the other nodes; say how with --ray-launcher" in job.output
    lab.on("n1", "rm -rf /tmp/rootfs-*")


@pytest.mark.slow
def test_top_and_stack_see_into_an_image(lab, image):
    lab.write("ranks.py", RANKS)
    job = lab.sbatch(SHAPE, f"{LOAD}; apptainer exec {image} python -u ranks.py")
    job.wait_for("under way")
    view_with(lab, job, {("driver", "ranks.py", 1), ("actor", "Rank.train", 4)})
    stacks_with(lab, job, r"1 process: Rank.train on n\d, rank 2, .*(\n .*)*\n +load_batch")
    assert "all done" in go_on(job)

"""Ways of asking, and things that happen on a node, that are usual only at some sites."""

import json

import pytest
from lab import ACTIVATE, check_clean, running_lab, until
from sites import PRIVATE, THREADS
from test_faults import assert_failed


@pytest.fixture(scope="module")
def module_lab(prefix):
    with running_lab(prefix, nodes=3, CONF=THREADS) as lab:
        yield lab
        check_clean(lab)


def counts(lab, line, field):
    status = json.loads(lab.run(line.format("sray status --json")).stdout)
    return [node[field] for node in status["nodes"]]


BATCH = "sbatch -W -o out -e errors --ray-cluster {} --wrap='{{}}' >&2; cat errors >&2; cat out"


@pytest.mark.parametrize(
    ("line", "cpus"),
    [
        (BATCH.format("-N2 -n2 -c3 --hint=nomultithread"), [3, 3]),
        (BATCH.format("--exclusive --threads-per-core=1"), [8]),
        (BATCH.format("-c6"), [6]),
        ("srun -N2 -c3 --hint=nomultithread --ray-cluster {}", [3, 3]),
        ("srun -c3 --hint=nomultithread sray run {}", [3]),
        ("salloc -Q -c8 --hint=nomultithread srun -n1 -c3 --ray-cluster {}", [3]),
    ],
)
def test_one_cpu_for_each_thread_that_the_job_uses(lab, line, cpus):
    assert counts(lab, line, "cpus") == cpus


@pytest.mark.parametrize(
    "line",
    [
        BATCH.format("-m arbitrary -n3"),
        "srun -m arbitrary -n3 --ray-cluster {}",
        "srun -m arbitrary -n3 --ray-cluster sh -c 'env -u SRAY_CONTROL {} --job $SLURM_JOB_ID'",
    ],
)
def test_tasks_in_an_arbitrary_order(lab, line):
    lab.write("order", "n3\nn1\nn3\n")
    assert sorted(counts(lab, f"export SLURM_HOSTFILE=order; {line}", "name")) == ["n1", "n3"]


def test_a_script_that_inherits_a_steps_variables_is_no_step(lab):
    job = lab.job(
        lab.run("srun sbatch --parsable -N2 --wrap='exec sray run printenv SRAY_NODES'").stdout
    )
    assert job.succeed() == "2\n"


@pytest.mark.slow
def test_slurms_commands_and_tasks_know_how_to_reach_it(lab):
    lab.write(
        "noting/scontrol",
        "#!/bin/sh\necho $SLURM_CLUSTERS $SLURM_SACK_SOCKET >>~/noted\n"
        'unset SLURM_CLUSTERS; exec /usr/bin/scontrol "$@"',
    )
    job = lab.hold("--ray-cluster", start=False)
    for clusters, kept in ("lab", "lab /run/sack"), ("lab,other", "/run/sack"):
        variables = f"PATH=~/noting:$PATH SLURM_CLUSTERS={clusters} SLURM_SACK_SOCKET=/run/sack"
        lab.run(f"rm -f noted; {variables} sray status --job {job.id}")
        assert set((lab.home / "noted").read_text().splitlines()) == {kept}


@pytest.mark.slow
def test_a_profile_that_names_another_cluster_does_not_mislead_the_job(lab):
    task = "ray.remote(lambda: os.environ['SLURM_CLUSTERS']).remote()"
    body = f'{ACTIVATE}; python -c "import os, ray; print(ray.get({task}))"'
    options = "--ray-cluster --ray-dashboard=off -N2 --export=ALL,SLURM_CLUSTERS=other"
    assert "other" in lab.sbatch(options, body).succeed().splitlines()


@pytest.fixture
def prolog_lab(make_lab):
    """Its task prolog talks, and sets what Slurm's Slingshot plugin would."""
    lab = make_lab(CONF="TaskProlog=/var/tmp/prolog")
    prolog = lab.write(
        "prolog",
        """
        #!/bin/sh
        echo "print Welcome to $SLURMD_NODENAME"
        [ -z "$SLURM_STEP_ID" ] || echo "export SLINGSHOT_SVC_IDS=$SLURMD_NODENAME.$SLURM_STEP_ID"
        """,
    )
    for node in lab.nodes:
        lab.on(node, f"cp {prolog} /var/tmp", check=True)
    return lab


@pytest.mark.slow
def test_tasks_have_their_own_steps_slingshot_variables(prolog_lab):
    job = prolog_lab.sbatch(
        "--ray-cluster -N2 --ray-check=on", f"{ACTIVATE}; srun -N1 -n1 python probe.py"
    )
    result = job.result()
    assert result["driver"]["env"]["SLINGSHOT_SVC_IDS"] == "n1.2"
    assert [node["env"]["SLINGSHOT_SVC_IDS"] for node in result["nodes"]] == ["n1.0", "n2.0"]


@pytest.mark.slow
def test_exec_and_check_keep_other_gres(make_lab):
    lab = make_lab(
        CONF="GresTypes=gpu,nic\nNodeName=n[1-2] CPUs=16 RealMemory=8000 Gres=gpu:a40:2,nic:2"
    )
    job = lab.hold("--ray-cluster -N2 --gres=gpu:1,nic:2")
    lab.write("noting/srun", '#!/bin/sh\necho "$@" >>~/noted\nexec /usr/bin/srun "$@"')
    lab.run(f"PATH=~/noting:$PATH; sray exec --job {job.id} true; sray check --job {job.id}")
    lines = (lab.home / "noted").read_text().splitlines()
    assert len(lines) == 2 and all("nic:2" in line for line in lines)


@pytest.mark.parametrize(
    ("options", "gpus", "megabytes"),
    [
        ("-N2 --gres=gpu:a40:2 --mem-per-cpu=1G", [2, 2], 1024),
        ("-N2 -n3 --gpus-per-task=1 --mem=1500", [2, 1], 1500),
        ("-N3 --gpus=5 --mem=1G", [2, 2, 1], 1024),
        ("-N2 --gpus=4 --mem=1G", [2, 2], 1024),
        ("-N1 --gpus=2 --mem-per-gpu=1G", [2], 2048),
        ("-N1 --gpus=1 --mem=0", [1], 8000),
    ],
)
def test_shares_where_nodes_are_private(make_lab, options, gpus, megabytes):
    lab = make_lab(nodes=3, CONF=PRIVATE)
    nodes = json.loads(lab.run(BATCH.format(options).format("sray status --json")).stdout)["nodes"]
    assert sorted((node["gpus"] for node in nodes), reverse=True) == gpus
    assert {node["memory"] for node in nodes} == {megabytes << 20}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("select", "cpus"), [("linear CR_Memory", 32), ("cons_tres CR_CPU_Memory", 2)]
)
def test_other_ways_to_allocate(make_lab, select, cpus):
    lab = make_lab(CONF="SelectType=select/{}\nSelectTypeParameters={}".format(*select.split()))
    assert sum(counts(lab, BATCH.format("-N2"), "cpus")) == cpus


@pytest.mark.slow
def test_a_full_dev_shm_is_named(lab):
    job = lab.hold("--ray-cluster -w n1")
    lab.on("n1", "mount -o remount,size=300M /dev/shm; cat /dev/zero >/dev/shm/filler")
    store = "import ray; ray.get(ray.remote(max_retries=0)(bytes).remote(20 << 20))"
    try:
        assert job.release(f"python -c '{store}'").wait() != 0
    finally:
        lab.on("n1", "rm /dev/shm/filler; mount -o remount,size=50% /dev/shm", check=True)
    assert "warning: n1: /dev/shm has filled up since the start" in job.output


@pytest.mark.slow
@pytest.mark.parametrize("cleaner", ["rm -rf /tmp/sray.*", "find /tmp/sray.* ! -type d -delete"])
def test_a_cleaner_is_named_and_nothing_stays(lab, cleaner):
    job = lab.hold("--ray-cluster -w n[1-2]")
    lab.on("n2", f"touch $(echo /var/tmp/sray.*.spill)/object; {cleaner}", check=True)
    assert_failed(lab, job, "n2: something removed files of the running cluster", logs_of=["n1"])
    assert "is full" not in job.output
    until(lambda: not lab.leftovers(), "the nodes to be clean", timeout=30)

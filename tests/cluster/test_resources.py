"""Ray holds exactly the allocation on each node, however the job asked for it."""

import json
import re

import pytest
from lab import ACTIVATE, until

MIB = 1 << 20


def shares(status):
    return [(node["cpus"], node["gpus"], node["memory"] // MIB) for node in status["nodes"]]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-c 2", [(2, 0, 800)]),
        ("-N1 --ntasks-per-node=4 -c 4", [(16, 0, 6400)]),
        ("--ntasks=20", [(16, 0, 6400), (4, 0, 1600)]),
        ("-N1 --exclusive -c 5 --mem=0", [(16, 2, 8000)]),
        ("-N2 --exclusive --gres=gpu:1 --mem=0", [(16, 2, 8000)] * 2),
        ("-N1 --exclusive --gpus=1 --mem=0", [(16, 2, 8000)]),
        ("-N2 -c 3 --mem=4G", [(3, 0, 4096)] * 2),
        ("-N2 -n12 --mem-per-cpu=500", [(11, 0, 5500), (1, 0, 500)]),
        ("-N2 --gres=gpu:1", [(1, 1, 400)] * 2),
        ("-N2 --gres=gpu:a40:2", [(1, 2, 400)] * 2),
        ("-N2 --gpus=3", [(1, 2, 400), (1, 1, 400)]),
        ("-N2 --gpus=a40:4 --cpus-per-gpu=3 --mem-per-gpu=1G", [(6, 2, 2048)] * 2),
        ("-N2 --gpus-per-node=2", [(1, 2, 400)] * 2),
        ("-N2 --ntasks-per-node=2 --gpus-per-task=1", [(2, 2, 800)] * 2),
        ("-N2 --ntasks-per-node=1 --gpus-per-task=a40:2", [(1, 2, 400)] * 2),
        ("-N1 --gpus-per-socket=1 --sockets-per-node=1", [(1, 1, 400)]),
        ("-N1 --gpus=2 --ntasks-per-gpu=2", [(4, 2, 1600)]),
    ],
)
def test_a_batch_jobs_share(lab, options, expected):
    output = lab.sbatch(f"--ray-cluster {options}", "sray status --json").succeed()
    assert shares(json.loads(output)) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("srun -N2 --ntasks-per-node=2 -c3 --gpus-per-task=1", [(6, 2, 2400)] * 2),
        ("srun -n20 --mem=1G", [(16, 0, 1024), (4, 0, 1024)]),
        ("salloc -Q -N2 -c8 --gres=gpu:2 srun -N1 -n1 -c2 --gres=gpu:1 --mem=1G", [(2, 1, 1024)]),
    ],
)
def test_a_steps_share(lab, line, expected):
    assert (
        shares(json.loads(lab.run(f"{line} --ray-cluster sray status --json").stdout)) == expected
    )


def test_ray_reports_that_share(lab):
    options = "-N2 -n5 --gpus=3 --mem=2G --ray-object-store=25% --ray-head-cpus=0"
    extra = """--ray-args='--labels a=b' --ray-head-args="--resources '{\\"x\\": 3}'" """
    job = lab.sbatch(f"--ray-cluster {options}", f"{ACTIVATE}; python probe.py")
    lab.write("extra.sh", f"#!/bin/bash\n{ACTIVATE}; python probe.py")
    head, worker = job.result()["nodes"]
    assert ("CPU" in head, head["GPU"], worker["CPU"], worker["GPU"]) == (False, 2, 1, 1)
    for node in head, worker:
        assert (node["object_store_memory"], node["memory"]) == (512 * MIB, 1536 * MIB)
        assert node["env"]["VLLM_HOST_IP"] == node["address"]
        assert node["env"]["RAY_USAGE_STATS_ENABLED"] == "0"
        assert node["env"]["OMP_NUM_THREADS"] == "1"
        rank = re.compile(r"SLURM_(PROCID|NTASKS|LOCALID|STEP.*)|PMIX?_.*")
        assert not [name for name in node["env"] if rank.fullmatch(name)]

    head, worker = lab.submit(f"--ray-cluster -N2 {extra} extra.sh").result()["nodes"]
    assert (head["x"], "x" in worker) == (3, False)
    assert (head["labels"]["a"], worker["labels"]["sray/node"]) == ("b", "n2")


def test_the_commands_variables(lab):
    body = 'printenv SRAY_{NODES,CPUS,GPUS,GPUS_PER_NODE,HEAD_ADDR} | xargs; cat "$SRAY_HOSTFILE"'
    output = lab.sbatch("--ray-cluster -N2 -c3 --gres=gpu:2", body).succeed()
    assert output == "2 6 4 2 198.18.0.2\nn1 slots=2\nn2 slots=2\n"


def test_a_dry_run_prints_the_plan_and_runs_nothing(lab):
    output = lab.sbatch(
        "-N2 -c2 --mem=1000M", "sray run --dry-run --object-store=100M touch ran"
    ).succeed()
    assert re.search(r"n1: ray start --head --port=\d+ .* --num-cpus=2 ", output)
    assert re.search(rf"n2: ray start --address=.* --object-store-memory={100 * MIB} ", output)
    assert not (lab.home / "ran").exists()


def test_a_small_dev_shm_caps_the_store_and_spill_goes_to_disk(make_lab):
    lab = make_lab(nodes=1)
    lab.on("n1", "mount -o remount,size=200M /dev/shm", check=True)
    driver = "import ray, time; ray.init(); held = [ray.put(bytes(50 << 20)) for _ in range(8)]"
    stay = "import os; os.system('echo stored; until [ -e go-on ]; do sleep 0.2; done')"
    job = lab.sbatch("--ray-cluster --mem=3G", f'{ACTIVATE}; python -c "{driver}; {stay}"')
    job.wait_for("stored\n")
    # The status does not wait long for a node's figure.
    (node,) = until(lambda: [n for n in lab.status(job.id)["nodes"] if n["spilled"]], "the spill")
    lab.write("go-on", "")
    assert "/dev/shm has only 200 MiB free" in job.succeed()
    assert node["object_store"] <= 200 * MIB
    assert node["spill"].startswith("/var/tmp/"), "/tmp is in memory on these hosts"
    assert node["spilled"] >= 200 * MIB


def test_a_task_knows_its_job_and_ray_has_the_jobs_other_devices(make_lab):
    lab = make_lab(CONF="GresTypes=gpu,nic\nNodeName=n[1-2] CPUs=4 RealMemory=999 Gres=gpu:2,nic:2")
    job = lab.sbatch(
        "--ray-cluster -N2 -n2 --gres=gpu:1,nic:1 --array=7 -J sweep -o slurm-%A.out",
        f"{ACTIVATE}; python probe.py; squeue --steps --Format=tres-per-node:40",
    )
    known = {"ARRAY_TASK_ID": "7", "JOB_NAME": "sweep", "SUBMIT_DIR": str(lab.home)}
    for node in job.result()["nodes"]:
        assert {name: node["env"].get(f"SLURM_{name}") for name in known} == known
    assert re.search(r"^gres.*nic:1", job.output, re.M)

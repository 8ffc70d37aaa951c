"""Ray gets the job's CPUs and GPUs and no others, with labels, and sray shows what it chose.

The GPUs are placeholder device files.
"""

import json
import os

import pytest
from lab import ACTIVATE

LOOK = """
    import json, os, ray

    @ray.remote(num_gpus=1, label_selector={"sray/gpu-model": "a40"})
    def look():
        endings = "_VISIBLE_DEVICES", "_MASK", "_ORDINAL"
        masks = {name: value for name, value in os.environ.items() if name.endswith(endings)}
        return {"cpus": sorted(os.sched_getaffinity(0)), "masks": masks}

    ray.init()
    print("RESULT", json.dumps({**ray.get(look.remote()), "labels": ray.nodes()[0]["Labels"]}))
"""


whole_machine = pytest.mark.skipif(
    len(os.sched_getaffinity(0)) < max(2, os.cpu_count()), reason="needs all of two or more CPUs"
)


@whole_machine
def test_jobs_get_cpus_of_their_own_where_slurm_confines_nothing(lab):
    script = "sray status --json >$SLURM_JOB_ID.json; echo formed; sleep 600"
    jobs = [lab.sbatch("-w n1 --ray-cluster", script) for _ in range(2)]
    reported = set()
    for job in jobs:
        job.wait_for("formed")
        node = json.loads((lab.home / f"{job.id}.json").read_text())["nodes"][0]
        reported.add(node["hardware"]["topology"]["cpuset"])

    agents = "for pid in $(pgrep -f '^[^ ]*sray _agent'); do taskset -cp $pid; done"
    actual = {
        line.split()[-1].replace(",", "-") for line in lab.on("n1", agents).stdout.splitlines()
    }
    assert len(reported) == 2
    assert {cpus.replace(",", "-") for cpus in reported} <= actual


@pytest.mark.slow
@whole_machine
def test_a_task_has_the_jobs_cpu_its_card_and_the_labels(lab):
    lab.write("look.py", LOOK)
    lab.sbatch("-w n1 --gpus=1", "echo holding; sleep 600").wait_for("holding")
    script = f"{ACTIVATE}; python look.py; sray status"
    job = lab.sbatch("-w n1 --gpus=1 --mem=3G --ray-cluster", script)
    result = job.result()

    assert result["masks"] == {"CUDA_VISIBLE_DEVICES": "1"}
    assert result["labels"]["sray/gpu-vendor"] == "nvidia"
    assert result["labels"]["sray/numa-nodes"] == "1"
    assert "sray/fabric" in result["labels"]
    assert len(result["cpus"]) <= max(1, os.cpu_count() // 2)
    assert f"CPUs      {result['cpus'][0]}" in job.output
    assert "bound by sray to the job's CPUs" in job.output


def test_dry_run_shows_what_was_chosen_and_why(lab):
    output = lab.sbatch("-N2 --gpus-per-node=2", "sray run --dry-run true").succeed()
    assert "198.18.0.0/24: the fastest working network that all nodes share" in output
    assert "\nn[1-2]\n  CPUs " in output
    assert "GPUs      2 x a40: CUDA_VISIBLE_DEVICES=0,1" in output
    assert "Defaults  GLOO_SOCKET_IFNAME=eth0 NCCL_SOCKET_IFNAME=eth0" in output
    assert "sray/gpu-model=a40" in output


@pytest.mark.slow
def test_ray_starts_where_slurm_sets_only_amds_mask(make_lab):
    lab = make_lab(nodes=1, GPUS="4")
    gres = lab.folder / "etc/gres.conf"
    gres.write_text(gres.read_text().strip() + " Flags=amd_gpu_env\n")
    lab.on("n1", "kill $(cat /run/slurmd.pid); while [ -e /run/slurmd.pid ]; do sleep 0.1; done")
    lab.on("n1", "slurmd -N n1", check=True)
    lab.write("look.py", LOOK)
    lab.sbatch("--gpus=2", "echo holding; sleep 600").wait_for("holding")
    result = lab.sbatch(
        "-c2 --gpus=2 --mem=3G --ray-cluster", f"{ACTIVATE}; python look.py"
    ).result()

    assert result["labels"]["sray/gpu-vendor"] == "amd"
    assert result["masks"]["ROCR_VISIBLE_DEVICES"] == "2,3"
    assert not result["masks"].get("HIP_VISIBLE_DEVICES"), "Ray finds no ROCm here to narrow it"
    assert result["masks"]["CUDA_VISIBLE_DEVICES"] in ("0", "1")


@pytest.mark.slow
def test_mig_slices_are_gpus(make_lab):
    """Slurm names slices by UUID only with NVIDIA's driver, so here a task prolog does."""
    slices = "MIG-7a1e0c52-0000-5000-8000-000000000001", "MIG-7a1e0c52-0000-5000-8000-000000000002"
    lab = make_lab(nodes=1, CONF="TaskProlog=/run/prolog")
    prolog = lab.write("prolog", f"#!/bin/sh\necho export CUDA_VISIBLE_DEVICES={','.join(slices)}")
    lab.on("n1", f"cp {prolog} /run", check=True)
    lab.write("look.py", LOOK)

    job = lab.sbatch("--gpus=2 --ray-cluster", f"{ACTIVATE}; python look.py")
    assert job.result()["masks"]["CUDA_VISIBLE_DEVICES"] in slices
    assert "1 CPU, 2 GPUs" in job.output

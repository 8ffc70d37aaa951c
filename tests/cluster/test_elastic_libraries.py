"""Ray's libraries make a cluster grow, and go on across requeues."""

import re

import pytest
from elastic import pool_jobs, run_again
from lab import CACHE, RUNNING, until
from test_libraries import SETTINGS, SLOWLY

pytestmark = pytest.mark.slow

GROWING = "--ray-cluster --ray-dashboard=off --ray-max-nodes=3 -c2 --mem=3G"

# Each Slurm job that does some of the work leaves a file.
PRELUDE = """
import glob, os, time, ray

def take_part():
    prefix = os.path.expandvars("$SLURM_SUBMIT_DIR/part-$SRAY_CLUSTER-")
    open(prefix + os.environ["SLURM_JOB_ID"], "w").close()
    return len(glob.glob(prefix + "*")) == 3

def wait_for_three():
    while not take_part():
        time.sleep(0.2)
"""
PROGRAMS = {
    "data": """
def slowly(batch):
    time.sleep(0 if take_part() else 2)
    return batch

assert len(ray.data.range(300, override_num_blocks=300).map_batches(slowly).take_all()) == 300
""",
    "tune": """
from ray import tune

config = tune.RunConfig(storage_path=os.path.abspath("results"), verbose=0)
search = tune.TuneConfig(num_samples=6)
tuner = tune.Tuner(lambda _: wait_for_three(), tune_config=search, run_config=config)
assert not tuner.fit().errors
""",
    "serve": """
from ray import serve

@serve.deployment(num_replicas=5, ray_actor_options={"num_cpus": 1})
class Model:
    def __init__(self):
        take_part()

serve.start(proxy_location="Disabled")
serve.run(Model.bind())
""",
    "train": """
import ray.train.torch

ray.train.torch.TorchTrainer(
    lambda: take_part() and None,
    scaling_config=ray.train.ScalingConfig(num_workers=3, resources_per_worker={"CPU": 2}),
    run_config=ray.train.RunConfig(storage_path=os.path.abspath("results")),
).fit()
""",
}


@pytest.mark.parametrize("library", PROGRAMS)
def test_it_grows(lab, library):
    lab.write(f"with_{library}.py", PRELUDE + PROGRAMS[library])
    job = lab.sbatch(
        f"{GROWING} --export=ALL,{','.join(SETTINGS)}",
        f"{CACHE}/venv-ml/bin/python with_{library}.py",
    )
    assert "sray: warning" not in job.succeed(SLOWLY)
    assert len(list(lab.home.glob(f"part-{job.id}-*"))) == 3 == 1 + len(pool_jobs(job))


@pytest.mark.parametrize(
    ("example", "result"),
    [("train", "slope 3.0 after 150 steps"), ("tune", "best x so far: 2, after 120 steps")],
)
def test_an_example_finishes_across_short_jobs(lab, example, result):
    place = "--chdir=examples/requeue -o ../../slurm-%j.out --ray-dashboard=off"
    job = lab.submit(f"{place} --export=ALL,{','.join(SETTINGS)} examples/requeue/{example}.sbatch")
    run = 1
    while until(lambda: job.field("JobState") not in RUNNING, "a run to end"):
        if job.ended():
            break
        if job.field("Restarts") == str(run):
            run += 1
            run_again(job, run)
    output = job.succeed()
    starts = sorted({int(step) for step in re.findall(r" on from step (\d+)", output)})
    assert run >= 3 and len(starts) >= 3 and starts[0] == 0, output
    assert result in output and output.count("has finished\n") == 1

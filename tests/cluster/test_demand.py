"""A request that the cluster can never meet gets a line that names the flag to raise."""

import re

import pytest
from lab import ACTIVATE, CACHE, until

# Runs a program, and then keeps its requests waiting until the file `done-JOB` appears.
PROGRAM = """
import os, threading, time
import ray
ray.init()

def await_file(name):
    while not os.path.exists(f"{{name}}-{{os.environ['SLURM_JOB_ID']}}"):
        time.sleep(0.2)

def in_background(function):
    threading.Thread(target=function, daemon=True).start()

{}
print("asked", flush=True)
await_file("done")
os._exit(0)
"""

REQUESTS = r"""
from ray.util import placement_group as group

@ray.remote
class Actor:
    pass

@ray.remote
def task():
    pass

# These only queue, or are withdrawn. They come first, so their lines would too.
hog = group([{"CPU": 2}] * 2)
hog.wait(200)
queued = [
    task.remote(),
    task.options(label_selector={"zone": "!b"}).remote(),
    task.options(label_selector={"zone": "b"}, fallback_strategy=[{"label_selector": {}}]).remote(),
    Actor.options(num_cpus=2, num_gpus=1).remote(),
    group([{"CPU": 1}] * 4).ready(),
    group([{"CPU": 2}] * 2, "STRICT_SPREAD").ready(),
]
ray.autoscaler.sdk.request_resources(num_cpus=100)
brief = group([{"CPU": 99}])
time.sleep(6)
ray.util.remove_placement_group(brief)

stuck = [
    [task.options(num_cpus=3).remote() for _ in range(20)],
    Actor.options(num_gpus=2).remote(),
    task.options(memory=64 << 30).remote(),
    task.options(resources={"odd\x1b[2J": 1}).remote(),
    task.options(accelerator_type="H100").remote(),
    task.options(label_selector={"zone": "c"}).remote(),
    group([{"CPU": 1}] * 3, "STRICT_PACK").ready(),
    group([{"CPU": 1}] * 3, "STRICT_SPREAD").ready(),
    group([{"GPU": 1}] * 3, "SPREAD").ready(),
]
"""

TRAIN = """
from ray.train import ScalingConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
def work():
    open(f"{os.environ['HOME']}/training-{os.environ['SLURM_JOB_ID']}", "w").close()
    time.sleep(600)
in_background(DataParallelTrainer(work, scaling_config=ScalingConfig(num_workers=%s)).fit)
"""

TUNE = """
from ray import tune
trial = tune.with_resources(lambda config: None, {"cpu": 3})
in_background(tune.Tuner(trial, tune_config=tune.TuneConfig(num_samples=4)).fit)
"""

SERVE = """
from ray import serve
@serve.deployment(num_replicas=3, max_replicas_per_node=1)
class Model:
    pass
serve.start(proxy_location="Disabled")
in_background(lambda: serve.run(Model.bind(), name="app"))
"""

DATA = """
import ray.data
class Same:
    def __call__(self, batch):
        return batch
pool = ray.data.ActorPoolStrategy(size=3)
in_background(ray.data.range(100).map_batches(Same, num_cpus=2, compute=pool).materialize)
"""


def submit(lab, options, program, activate=ACTIVATE):
    lab.write("ask.py", PROGRAM.format(program))
    return lab.sbatch(f"--ray-cluster --ray-dashboard=off {options}", f"{activate}; python ask.py")


def warnings(job):
    return re.findall(r"^sray: warning: n1: (.*)", job.output, re.MULTILINE)


def finish(job, last):
    """Returns the job's warnings, once one of them has the text `last`."""
    until(lambda: last in "".join(warnings(job)) or job.ended(), f"a line with {last!r}")
    job.lab.write(f"done-{job.id}", "")
    job.succeed()
    return warnings(job)


def test_requests_that_never_fit_get_one_line_each_and_others_none(lab):
    job = submit(lab, "-N2 -c2 --gpus-per-node=1 --mem=2G", REQUESTS)
    expected = [
        r"a task or actor that needs 3 CPUs .* has 2 CPUs .*; raise --cpus-per-task",
        r".* 2 GPUs .* has 1 GPU .*; raise --gpus-per-node",
        r".* 64 GiB of memory .*; raise --mem",
        r'.* no node has the resource "odd\\u001b\[2J"; give it with --ray-args=.*',
        r'.* no node has the accelerator type "H100"; .* --gres.* --constraint',
        r'.* no node has the label "zone" = "c"; set it with --ray-args=--labels=zone=c',
        r"a STRICT_PACK placement group of 3 x \(1 CPU\) .*; raise --cpus-per-task",
        r"a STRICT_SPREAD .* it needs 3 nodes and the cluster has 2; raise --nodes",
        r"a placement group .* the cluster has 2 GPUs; raise --nodes or --gpus-per-node",
    ]

    def missing():
        return [e for e in expected if not any(re.fullmatch(e, line) for line in warnings(job))]

    until(lambda: not missing() or job.ended() or "not reported" in job.output, "every line")
    assert len(finish(job, "")) == len(expected) and not missing(), job.output


@pytest.mark.slow
def test_an_earlier_programs_detached_actor_is_named(lab):
    actor = "ray.remote(num_cpus=2)(type('Left', (), {})).options(lifetime='detached').remote()"
    body = f"""
        {ACTIVATE}
        python -c "import ray; ray.get({actor}.__ray_ready__.remote())"
        python -c "import ray; ray.get(ray.remote(lambda: 0).remote())"
    """
    job = lab.sbatch("--ray-cluster --ray-dashboard=off -c2", body)
    job.wait_for("1 CPU cannot start: the detached actors of a program that has ended hold what")


@pytest.mark.slow
def test_a_node_that_joins_counts_until_it_leaves(lab):
    """The joined job's flag is the one that the first line advises."""
    program = """
first = ray.remote(resources={"licence": 1})(lambda: "ran").remote()
print(ray.get(first), flush=True)
await_file("left")
second = ray.remote(resources={"licence": 0.5})(lambda: "ran").remote()
"""
    job = submit(lab, "-w n1", program)
    (line,) = until(lambda: warnings(job), "the first line")
    joined = lab.hold(f"--ray-join={job.id} -w n2 {line.split('give it with ')[1]}", start=False)
    job.wait_for("ran\n")
    joined.release().succeed()
    lab.write(f"left-{job.id}", "")
    assert len(finish(job, '0.5 of the resource "licence"')) == 2


def submit_to_libraries(lab, program):
    return submit(lab, "-N2 -c2 --mem=4G", program, f". {CACHE}/venv-ml/bin/activate")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("program", "line"),
    [
        (TRAIN % "5", r"a placement group of 5 x \(1 CPU\) .* --nodes or --cpus-per-task"),
        (TRAIN % "(5, 8)", r"a Ray Train run of up to 8 x .* --nodes or --cpus-per-task"),
        (TUNE, r"a placement group of 1 x \(3 CPUs\) .*; raise --cpus-per-task"),
        (SERVE, r'the Serve deployment "app:Model" of 3 x \(1 CPU\) .*; raise --nodes'),
        (DATA, r'the Ray Data actor pool ".*Same.*" of 3 x .* --nodes or --cpus-per-task'),
    ],
    ids=["train", "elastic-train", "tune", "serve", "data"],
)
def test_a_library_that_asks_for_too_much(lab, program, line):
    (said,) = finish(submit_to_libraries(lab, program), "cannot start")
    assert re.fullmatch(line, said)


@pytest.mark.slow
def test_elastic_training_below_its_most_workers_gets_no_line(lab):
    """The later request's line shows that the watch has had time to speak."""
    later = 'await_file("training")\nlater = ray.remote(num_cpus=7)(lambda: 0).remote()'
    job = submit_to_libraries(lab, TRAIN % "(1, 8)" + later)
    assert len(finish(job, "7 CPUs")) == 1

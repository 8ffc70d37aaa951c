"""Ray Train fine-tunes a real model, on a cluster that grows, across a requeue."""

import re
import shutil

import pytest
from elastic import end_in, pool_jobs, run_again
from lab import CACHE, ROOT, until
from test_libraries import SETTINGS, SLOWLY

pytestmark = pytest.mark.slow


def starts_in(output):
    """The host, job, step and loss that each worker began with."""
    found = re.findall(r"(\w+) in job (\d+) goes on from step (\d+) with loss ([\d.]+)", output)
    return sorted((host, int(job), int(step), float(loss)) for host, job, step, loss in found)


def saves_in(output):
    found = re.findall(r"saved step (\d+) with loss ([\d.]+)", output)
    return [(int(step), float(loss)) for step, loss in found]


def test_it_grows_resumes_and_learns(lab):
    shutil.copy(ROOT / "LICENSE", lab.home / "examples/finetune/text")
    # However fast the machine is, the first run cannot finish, and saves only when it is warned.
    lab.write("examples/finetune/steps", "--steps=1000000\n--save-every=1000000")
    settings = ",".join([*SETTINGS, "RAY_DEDUP_LOGS=0"])
    job = lab.submit(
        f"--chdir=examples/finetune -o ../../slurm-%j.out --export=ALL,{settings} "
        "--ray-requeue=5m "
        f"examples/finetune/finetune.sbatch {CACHE}/models/distilgpt2 text @steps"
    )
    until(lambda: "finished step 3\n" in job.output or job.ended(), "the third step", SLOWLY)
    assert not job.ended(), job.output
    end_in(job, 180)
    job.wait_for("saved step")
    [(saved_step, saved_loss)] = saves_in(job.output)
    last_step = saved_step + 3
    lab.write("examples/finetune/steps", f"--steps={last_step}")
    run_again(job, 2, "TimeLimit=30")
    first, second = job.succeed(SLOWLY).split(f"this is run 2 of job {job.id}")

    assert first.index("warning the program") < first.index("saved step")
    jobs = set()
    for output, step in (first, 0), (second, saved_step):
        hosts, their_jobs, steps, _ = zip(*starts_in(output))
        assert hosts == ("n1", "n2") and steps == (step, step) and job.id in their_jobs
        jobs |= set(their_jobs)
    assert len(jobs) == 3 and jobs == {job.id, *pool_jobs(job)}, "each run added a node"

    # The same loss on both nodes shows that the weights came back, and not only the step.
    assert [loss for *_, loss in starts_in(second)] == [pytest.approx(saved_loss, abs=1e-3)] * 2
    [(step, last_loss)] = saves_in(second)
    first_loss = starts_in(first)[0][-1]
    assert step == last_step and max(saved_loss, last_loss) < 0.95 * first_loss

    assert "has finished" not in first and second.endswith("the training has finished\n")
    folder = re.search(rf"the model of step {last_step} is in (.*)", second)[1]
    lab.run(f"test -s {folder}/model.safetensors")
    assert "sray: warning" not in first + second

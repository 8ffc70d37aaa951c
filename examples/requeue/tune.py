"""A Ray Tune search that takes longer than its job, and goes on in the next run of that job."""

import argparse
import os
import tempfile
import time
from pathlib import Path

from ray import tune


def trial(config: "dict[str, int]") -> None:
    done = 0
    if checkpoint := tune.get_checkpoint():
        with checkpoint.as_directory() as folder:
            done = int(Path(folder, "step").read_text())
    print(f"x={config['x']} goes on from step {done}")

    for step in range(done + 1, config["steps"] + 1):
        time.sleep(1)  # a real model's step would take so long
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "step").write_text(str(step))
            loss = (config["x"] - 2) ** 2 + 1 / step
            tune.report({"loss": loss}, checkpoint=tune.Checkpoint.from_directory(folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=120)
    steps = parser.parse_args().steps

    # Tune starts afresh unless it is told to restore. A requeued job keeps its id.
    storage, name = os.path.abspath("results"), f"tune-{os.environ['SLURM_JOB_ID']}"
    if tune.Tuner.can_restore(f"{storage}/{name}"):
        tuner = tune.Tuner.restore(f"{storage}/{name}", trial)
    else:
        tuner = tune.Tuner(
            trial,
            param_space={"x": tune.grid_search([1, 2]), "steps": steps},
            run_config=tune.RunConfig(
                name=name,
                storage_path=storage,
                checkpoint_config=tune.CheckpointConfig(num_to_keep=2),
                verbose=0,
            ),
        )

    # At sray's warning, Tune saves the search and returns what it has so far.
    best = tuner.fit().get_best_result("loss", "min")
    print(f"best x so far: {best.config['x']}, after {best.metrics['training_iteration']} steps")


if __name__ == "__main__":
    main()

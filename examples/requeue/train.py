"""A Ray Train run that takes longer than its job, and goes on in the next run of that job."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import ray.train
import ray.train.torch
import torch

SLOPE = 3.0


def report(step: int, line: torch.nn.Linear) -> None:
    # The run can end in here, and sray removes Ray's folder afterwards.
    with tempfile.TemporaryDirectory(dir=os.environ["RAY_TMPDIR"]) as folder:
        checkpoint = None
        if ray.train.get_context().get_world_rank() == 0:
            torch.save({"line": line.state_dict(), "step": step}, Path(folder, "state.pt"))
            checkpoint = ray.train.Checkpoint.from_directory(folder)
            print(f"saving step {step}")
        ray.train.report({"slope": line.weight.item()}, checkpoint=checkpoint)


def train_loop(config: "dict[str, int]") -> None:
    line, done = torch.nn.Linear(1, 1, bias=False), 0
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            state = torch.load(Path(folder, "state.pt"), map_location="cpu")
        line.load_state_dict(state["line"])
        done = state["step"]
    print(f"going on from step {done}")

    model = ray.train.torch.prepare_model(line)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(done + 1, config["steps"] + 1):
        x = torch.randn(64, 1, device=ray.train.torch.get_device())
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), SLOPE * x).backward()
        optimizer.step()
        time.sleep(1)  # a real model's step would take so long

        # Once sray has warned of the job's end, every step is saved. The loop goes on, since a
        # loop that returns has finished.
        if ray.train.get_preemption_info() or step == config["steps"]:
            report(step, line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=150)
    steps = parser.parse_args().steps

    trainer = ray.train.torch.TorchTrainer(
        train_loop,
        train_loop_config={"steps": steps},
        scaling_config=ray.train.ScalingConfig(num_workers=int(os.environ["SRAY_NODES"])),
        # Ray Train resumes a run whose name it finds there, and a requeued job keeps its id.
        run_config=ray.train.RunConfig(
            name=f"train-{os.environ['SLURM_JOB_ID']}",
            storage_path=os.path.abspath("results"),
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=2),
        ),
    )
    print(f"slope {trainer.fit().metrics['slope']:.1f} after {steps} steps")


if __name__ == "__main__":
    main()

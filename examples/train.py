"""Fits a line with a TorchTrainer. A second run resumes from the first one's last checkpoint."""

import argparse
import os
import socket
import tempfile
from pathlib import Path

import ray.train
import ray.train.torch
import torch

SLOPE = 3.0


def train_loop(config: "dict[str, int]") -> None:
    line = torch.nn.Linear(1, 1, bias=False)
    first_epoch = 0
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            state = torch.load(Path(folder, "state.pt"), map_location="cpu")
        line.load_state_dict(state["line"])
        first_epoch = state["epoch"] + 1

    model = ray.train.torch.prepare_model(line)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    hosts = [""] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(hosts, socket.gethostname())

    for epoch in range(first_epoch, config["epochs"]):
        for _ in range(10):
            x = torch.randn(64, 1, device=ray.train.torch.get_device())
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(x), SLOPE * x).backward()
            optimizer.step()

        metrics = {"first_epoch": first_epoch, "slope": line.weight.item(), "hosts": sorted(hosts)}
        with tempfile.TemporaryDirectory() as folder:
            checkpoint = None
            if ray.train.get_context().get_world_rank() == 0:
                torch.save({"line": line.state_dict(), "epoch": epoch}, Path(folder, "state.pt"))
                checkpoint = ray.train.Checkpoint.from_directory(folder)
            ray.train.report(metrics, checkpoint=checkpoint)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=4)
    epochs = parser.parse_args().epochs

    trainer = ray.train.torch.TorchTrainer(
        train_loop,
        train_loop_config={"epochs": epochs},
        scaling_config=ray.train.ScalingConfig(
            num_workers=int(os.environ["SRAY_NODES"]),
            use_gpu=os.environ["SRAY_GPUS"] != "0",
            placement_strategy="STRICT_SPREAD",
        ),
        # Every node must see this folder. Ray Train resumes a run whose name it finds there.
        run_config=ray.train.RunConfig(name="line", storage_path=os.path.abspath("results")),
    )
    metrics = trainer.fit().metrics
    print(f"epochs {metrics['first_epoch']} to {epochs - 1} on", *metrics["hosts"])
    print(f"slope {metrics['slope']:.1f}")


if __name__ == "__main__":
    main()

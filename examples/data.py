"""Squares numbers with Ray Data, writes them as Parquet, and adds up what it reads back."""

import os
import socket

import numpy as np
import ray

ROWS = 100_000
FOLDER = os.path.abspath(f"results/squares-{os.environ['SLURM_JOB_ID']}")  # on every node


def square(batch: "dict[str, np.ndarray]") -> "dict[str, np.ndarray]":
    return {"square": batch["id"] ** 2, "host": np.full(len(batch["id"]), socket.gethostname())}


ray.init()
ray.data.range(ROWS, override_num_blocks=16).map_batches(square).write_parquet(FOLDER)

total, hosts = 0, set()
for batch in ray.data.read_parquet(FOLDER).iter_batches(batch_size=10_000):
    total += int(batch["square"].sum())
    hosts.update(batch["host"])
print("squared on", *sorted(hosts))
print("sum:", total)

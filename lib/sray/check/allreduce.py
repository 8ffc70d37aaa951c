"""`sray check --allreduce`: times an all-reduce among Ray actors, and prints the result as JSON.

The ranks are ordinary Ray workers, so they have exactly the variables that a training job's have.
"""

from __future__ import annotations

import importlib.util
import json
import os
import re
import sys
import tempfile
import time
from datetime import timedelta
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

TIMEOUT_SECONDS = 300  # seconds, enough to import torch from a cold shared disk
GPU_BYTES = 256 << 20
CPU_BYTES = 16 << 20
REPEATS = 5


class Board:
    """Where the ranks meet. torch's own TCPStore would be a port that any user can write to."""

    def __init__(self) -> None:
        self.notes: dict[str, bytes] = {}

    def set(self, key: str, value: bytes) -> None:
        self.notes[key] = value

    def get(self, key: str) -> bytes | None:
        return self.notes.get(key)

    def add(self, key: str, amount: int) -> int:
        total = int(self.notes.get(key, b"0")) + amount
        self.notes[key] = b"%d" % total
        return total


def store_on(board: Any) -> Any:
    import torch.distributed as dist  # type: ignore[import-not-found]

    class Store(dist.Store):  # type: ignore[misc]
        def set(self, key: str, value: str | bytes) -> None:
            ray.get(board.set.remote(key, value.encode() if isinstance(value, str) else value))

        def get(self, key: str) -> bytes:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while (value := ray.get(board.get.remote(key))) is None:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"another rank never gave its {key}")
                time.sleep(0.05)
            return bytes(value)

        def add(self, key: str, amount: int) -> int:
            return int(ray.get(board.add.remote(key, amount)))

        def check(self, keys: list[str]) -> bool:
            return None not in ray.get([board.get.remote(key) for key in keys])

        def wait(self, keys: list[str], _timeout: timedelta | None = None) -> None:
            for key in keys:
                self.get(key)

    return Store()


def nccl_transport(log: str) -> str:
    """What NCCL's log says that it used between nodes, such as "IB with GPUDirect RDMA"."""
    network = re.search(r"Using network (.+)", log)
    name = network[1].strip() if network else "an unknown network"
    return f"{name} with GPUDirect RDMA" if "/GDRDMA" in log else name


class Rank:
    def has_gpu(self) -> bool:
        import torch

        return bool(torch.cuda.is_available())

    def measure(self, board: Any, rank: int, ranks: int, on_gpu: bool) -> tuple[float, str]:
        """Returns the seconds that one all-reduce takes, and its transport."""
        import torch
        import torch.distributed as dist

        with tempfile.NamedTemporaryFile("r", errors="replace") as log:
            os.environ.update(NCCL_DEBUG="INFO", NCCL_DEBUG_FILE=log.name)
            store = store_on(board)  # torch does not keep the Python object alive
            dist.init_process_group(
                "nccl" if on_gpu else "gloo",
                store=store,
                rank=rank,
                world_size=ranks,
                timeout=timedelta(seconds=TIMEOUT_SECONDS),
            )
            count = (GPU_BYTES if on_gpu else CPU_BYTES) // 4
            data = torch.full((count,), rank + 1.0, device="cuda" if on_gpu else "cpu")
            dist.all_reduce(data)
            if not bool((data == ranks * (ranks + 1) // 2).all()):
                raise ArithmeticError("the sum is wrong")
            data.zero_()
            dist.all_reduce(data)  # lines the ranks up
            data[0].item()  # waits for a GPU
            start = time.perf_counter()
            for _ in range(REPEATS):
                dist.all_reduce(data)
            data[0].item()
            seconds = (time.perf_counter() - start) / REPEATS
            dist.destroy_process_group()
            if on_gpu:
                return seconds, nccl_transport(log.read())
        return seconds, f"TCP on {os.environ.get('GLOO_SOCKET_IFNAME', 'the default interface')}"


def start_ranks(nodes: list[dict[str, Any]], on_gpu: bool) -> list[Any]:
    """One for each GPU, or else for each node."""
    rank = ray.remote(num_cpus=0, num_gpus=int(on_gpu))(Rank)
    return [
        rank.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], False)
        ).remote()
        for node in nodes
        for _ in range(int(node["Resources"].get("GPU", 0)) if on_gpu else 1)
    ]


def run() -> dict[str, Any]:
    ray.init(logging_level="ERROR", log_to_driver=False)
    nodes = [node for node in ray.nodes() if node["Alive"]]
    ranks = start_ranks(nodes, on_gpu=True)
    on_gpu = bool(ranks) and all(
        ray.get([rank.has_gpu.remote() for rank in ranks], timeout=TIMEOUT_SECONDS)
    )
    if not on_gpu:
        if ranks:
            print("sray: torch cannot use the job's GPUs, so this tests Gloo", file=sys.stderr)
        ranks = start_ranks(nodes, on_gpu=False)

    board = ray.remote(num_cpus=0)(Board).remote()
    calls = [rank.measure.remote(board, i, len(ranks), on_gpu) for i, rank in enumerate(ranks)]
    results = ray.get(calls, timeout=2 * TIMEOUT_SECONDS)
    size = GPU_BYTES if on_gpu else CPU_BYTES
    seconds = max(seconds for seconds, _ in results)
    return {
        "backend": "NCCL" if on_gpu else "Gloo",
        "transport": " and ".join(sorted({transport for _, transport in results})),
        "ranks": len(ranks),
        "bytes": size,
        "ns": round(seconds * 1e9),
        # As nccl-tests defines it: what each rank's link carries, whatever the number of ranks.
        "bus_mbps": round(size * 8e-6 / seconds * 2 * (len(ranks) - 1) / len(ranks)),
    }


def attempt() -> dict[str, Any]:
    if not importlib.util.find_spec("torch"):
        return {"error": f"{sys.executable}, which runs Ray, has no torch; install it there"}

    try:
        return run()
    except GetTimeoutError:
        return {"error": "it did not finish in time; it needs every GPU, so stop what holds them"}
    except (RayError, ConnectionError) as error:
        return {"error": str(error)}


if __name__ == "__main__":
    print(json.dumps(attempt()))

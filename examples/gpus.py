"""Gives four tasks a GPU each, and then lets two tasks share one."""

import os
import socket
import time

import ray


@ray.remote(num_cpus=0)
class Barrier:
    """Holds each task until all have come, which shows that they run at once."""

    def __init__(self) -> None:
        self.arrived = 0

    def arrive(self) -> None:
        self.arrived += 1

    def count(self) -> int:
        return self.arrived


@ray.remote
def card(barrier: "ray.actor.ActorHandle", tasks: int) -> str:
    barrier.arrive.remote()
    while ray.get(barrier.count.remote()) < tasks:
        time.sleep(0.1)
    return f"{socket.gethostname()}:{os.environ['CUDA_VISIBLE_DEVICES']}"


def cards(tasks: int, **options: object) -> "list[str]":
    barrier = Barrier.remote()
    return sorted(ray.get([card.options(**options).remote(barrier, tasks) for _ in range(tasks)]))


ray.init()
print("whole:", *cards(4, num_gpus=1))
print(
    "halves:", *cards(2, num_gpus=0.5, label_selector={"sray/node": os.environ["SLURMD_NODENAME"]})
)

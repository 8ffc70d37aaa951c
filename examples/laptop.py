"""A program as it was written for a laptop. In a --ray-cluster job it runs on every node."""

import collections
import os
import socket
import time

import ray

os.environ["EXPERIMENT"] = "first-try"
ray.init(num_cpus=4)


@ray.remote
def work() -> str:
    time.sleep(1)
    return f"{os.environ['EXPERIMENT']} on {socket.gethostname()}"


for result, count in sorted(
    collections.Counter(ray.get([work.remote() for _ in range(24)])).items()
):
    print(f"{count} tasks of {result}")

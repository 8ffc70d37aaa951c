"""Runs 64 tasks that each sleep for a second, and shows where they ran."""

import collections
import socket
import time

import ray


@ray.remote
def nap() -> str:
    time.sleep(1)
    return socket.gethostname()


ray.init()
print(f"Ray has {ray.cluster_resources()['CPU']:.0f} CPUs")
for host, count in sorted(collections.Counter(ray.get([nap.remote() for _ in range(64)])).items()):
    print(f"{host} ran {count} tasks")

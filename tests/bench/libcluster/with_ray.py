"""Ray's side of the benchmark: the same work as bench.c's, on the same cluster."""

import time

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


@ray.remote
def nothing(argument=None):
    pass


@ray.remote(num_cpus=1)
class Actor:
    def nothing(self):
        pass


def seconds_each(submit, rounds, count):
    ray.get([submit() for _ in range(min(count, 100))])
    start = time.monotonic()
    for _ in range(rounds):
        ray.get([submit() for _ in range(count)])
    return (time.monotonic() - start) / (rounds * count)


ray.init()
last = max(ray.nodes(), key=lambda node: node["Labels"]["sray/node"])
far = {"scheduling_strategy": NodeAffinitySchedulingStrategy(last["NodeID"], soft=False)}
far_nothing = nothing.options(**far)
large = b"1" * 100_000_000

print("ray tasks_a_second", 1 / seconds_each(nothing.remote, 1, 10_000))
print("ray round_trip_us", seconds_each(far_nothing.remote, 1000, 1) * 1e6)
print("ray large_argument_ms", seconds_each(lambda: far_nothing.remote(large), 3, 1) * 1e3)
actor = Actor.options(**far).remote()
print("ray actor_calls_a_second", 1 / seconds_each(actor.nothing.remote, 1, 10_000))

"""Ray's own tasks, on the cluster that libcluster uses."""

import numpy
import ray
import work
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


@ray.remote(num_cpus=1)
class Actor:
    def nothing(self):
        pass


def rate(submit, count=5000):
    return count / work.seconds_each(lambda: ray.get([submit() for _ in range(count)]), 1)


def independent(seconds):
    ray.get([spin.remote(seconds) for _ in range(work.STEPS * work.CPUS)])


def stencil(seconds):
    ray.get(work.stencil(lambda inputs: spin.remote(seconds, *inputs)))


def send_large():
    ray.get(far_spin.remote(0, ray.put(large)))


ray.init()
last = max(ray.nodes(), key=lambda node: node["Labels"]["sray/node"])
far = {"scheduling_strategy": NodeAffinitySchedulingStrategy(last["NodeID"], soft=False)}
spin = ray.remote(work.spin)
far_spin = spin.options(**far)
large = numpy.ones(work.LARGE, numpy.uint8)  # which Ray's workers read without a copy

print("Ray tasks", rate(spin.remote))
print("Ray metg_independent", work.shortest_efficient_us(independent))
print("Ray metg_stencil", work.shortest_efficient_us(stencil))
print("Ray round_trip", work.seconds_each(lambda: ray.get(far_spin.remote()), 1000) * 1e6)
print("Ray large_argument", work.seconds_each(send_large, 5) * 1e3)
actor = Actor.options(**far).remote()
print("Ray actor_calls", rate(actor.nothing.remote))

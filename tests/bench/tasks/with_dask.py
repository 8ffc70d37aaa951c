"""with_dask.py SCHEDULER_FILE: Dask, with a worker of one thread on each node."""

import sys

import numpy
import work
from distributed import Client


class Actor:
    def nothing(self):
        pass


def independent(seconds, count=work.STEPS * work.CPUS):
    client.gather(client.map(work.spin, [seconds] * count, pure=False))


def stencil(seconds):
    client.gather(work.stencil(lambda row: client.submit(work.spin, seconds, *row, pure=False)))


def run_far(*inputs):
    client.submit(work.spin, 0, *inputs, pure=False, workers=[far]).result()


def send_large():
    run_far(client.scatter(large, workers=[far], direct=True, hash=False))


def call_actor(count):
    for call in [actor.nothing() for _ in range(count)]:
        call.result()


client = Client(scheduler_file=sys.argv[1])
client.wait_for_workers(work.CPUS)
far = max(client.nthreads())
large = numpy.ones(work.LARGE, numpy.uint8)

print("Dask tasks", 2000 / work.seconds_each(lambda: independent(0, 2000), 1))
print("Dask metg_independent", work.shortest_efficient_us(independent))
print("Dask metg_stencil", work.shortest_efficient_us(stencil))
print("Dask round_trip", work.seconds_each(run_far, 100) * 1e6)
print("Dask large_argument", work.seconds_each(send_large, 5) * 1e3)
actor = client.submit(Actor, actor=True, workers=[far]).result()
print("Dask actor_calls", 1000 / work.seconds_each(lambda: call_actor(1000), 1))
client.shutdown()

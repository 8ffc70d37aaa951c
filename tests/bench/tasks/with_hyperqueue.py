"""HyperQueue. Its PyPI package starts workers only beside the server, so both are on one node."""

import os

import work
from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig


def add_task(job, seconds, inputs=()):
    program = [os.path.abspath("spin"), str(seconds)]
    return job.program(program, deps=inputs, stdout=None, stderr=None)


def independent(seconds, count=work.STEPS * work.CPUS):
    job = Job()
    for _ in range(count):
        add_task(job, seconds)
    client.wait_for_jobs([client.submit(job)])


def stencil(seconds):
    job = Job()
    work.stencil(lambda inputs: add_task(job, seconds, inputs))
    client.wait_for_jobs([client.submit(job)])


with LocalCluster() as cluster:
    for _ in range(work.CPUS):
        cluster.start_worker(WorkerConfig(cores=1))
    client = cluster.client()
    print("HyperQueue tasks", 5000 / work.seconds_each(lambda: independent(0, 5000), 1))
    print("HyperQueue metg_independent", work.shortest_efficient_us(independent))
    print("HyperQueue metg_stencil", work.shortest_efficient_us(stencil))
    print("HyperQueue round_trip", work.seconds_each(lambda: independent(0, 1), 10) * 1e6)

"""Prints the seconds that HyperQueue takes to run /bin/true so many times, on two cores."""

import sys
import time

from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig


def seconds_for(count):
    job = Job()
    for _ in range(count):
        job.program(["/bin/true"], stdout=None, stderr=None)
    start = time.monotonic()
    client.wait_for_jobs([client.submit(job)])
    return time.monotonic() - start


with LocalCluster() as cluster:
    cluster.start_worker(WorkerConfig(cores=2))
    client = cluster.client()
    seconds_for(2)
    print(seconds_for(int(sys.argv[1])))

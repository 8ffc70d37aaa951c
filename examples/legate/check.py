"""A Ray task on each node compares what Legate saved there with NumPy's answer."""

import socket

import heat
import numpy
import ray


def compare() -> str:
    host = socket.gethostname()
    numpy.testing.assert_allclose(numpy.load(f"plate-{host}.npy"), heat.simulate(numpy))
    return f"Ray's task on {host} agrees with Legate"


ray.init()
places = [{"sray/node": node["Labels"]["sray/node"]} for node in ray.nodes()]
tasks = [ray.remote(compare).options(label_selector=place).remote() for place in places]
print(*sorted(ray.get(tasks)), sep="\n")

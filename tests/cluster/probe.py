"""A driver for tests. It prints one line: RESULT, and what it sees of the cluster as JSON."""

import json
import os
import socket

import ray


def look():
    return {"host": socket.gethostname(), "env": dict(os.environ)}


ray.init(logging_level="ERROR")
nodes = []
for node in sorted(ray.nodes(), key=lambda node: node["NodeName"]):
    if node["Alive"]:
        here = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node["NodeID"], False)
        task = ray.remote(num_cpus=0, scheduling_strategy=here)(look).remote()
        seen = {"name": node["NodeName"], "labels": node["Labels"], **node["Resources"]}
        nodes.append({**seen, "address": node["NodeManagerAddress"], **ray.get(task)})
print("RESULT", json.dumps({"nodes": nodes, "driver": look()}))

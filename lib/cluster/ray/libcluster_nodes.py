"""The bridge's view of Ray's nodes: their names, which are leaving, and which may come."""

from __future__ import annotations

import contextlib
import importlib
import os
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import ray
from libcluster_remote import node_key
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

Node = dict[str, Any]  # as ray.nodes() gives it


def ask_autoscaler(question: str) -> Any:
    """Ray documents none of this. Where it gives no answer, the cluster counts as fixed."""
    with contextlib.suppress(Exception):
        return getattr(importlib.import_module("ray._private.state").state, question)()
    return None


def draining_ids() -> set[str]:
    return set(ask_autoscaler("get_draining_nodes") or ())


def is_alone() -> bool:
    """Whether this is the cluster's only driver."""
    return sum(not job.get("IsDead") for job in ask_autoscaler("job_table") or ()) == 1


def names_of(node: Node) -> tuple[str, str]:
    """A node's plain name, and one that tells it from the others on its host."""
    labels = node.get("Labels", {})
    plain = labels.get("sray/node") or node["NodeManagerHostname"]
    return plain, f"{plain}+{labels.get('sray/job') or node['NodeID'][:8]}"


def by_name(nodes: list[Node], before: dict[str, Node]) -> dict[str, Node]:
    """A node keeps its name. Of new ones on one host, the oldest job's gets the plain one."""
    living = {names_of(node): node for node in nodes}
    known = {names_of(node): name for name, node in before.items()}
    named = {known[names]: node for names, node in living.items() if names in known}
    for plain, full in sorted(living.keys() - known, key=lambda names: (len(names[1]), names[1])):
        named[full if plain in named else plain] = living[plain, full]
    return named


def resources_of(node: Node) -> dict[str, float]:
    return {
        resource: amount
        for resource, amount in node["Resources"].items()
        if not resource.startswith(("node:", "bundle_")) and "_group_" not in resource
    }


@dataclass
class View:
    """The cluster at one moment."""

    alive: list[Node] = field(default_factory=list)
    named: dict[str, Node] = field(default_factory=dict)
    draining: set[str] = field(default_factory=set)  # ids
    config: Any = None  # the autoscaler's
    alone: bool = False

    def refreshed(self) -> View:
        # In this order, a node that leaves meanwhile is never taken for one that stays.
        draining = draining_ids()
        alive = sorted((node for node in ray.nodes() if node["Alive"]), key=itemgetter("NodeID"))
        # A config is never withdrawn, so none means that the GCS did not answer.
        config = ask_autoscaler("get_cluster_config") or self.config
        return View(alive, by_name(alive, self.named), draining, config, is_alone())

    def ending(self) -> bool:
        return bool(self.alive) and all(node["NodeID"] in self.draining for node in self.alive)

    def totals(self, leaving: bool) -> dict[str, dict[str, float]]:
        """When all nodes drain, work has nowhere to move to, so none counts as leaving."""
        going = set() if self.ending() else self.draining
        return {
            name: resources_of(node)
            for name, node in sorted(self.named.items())
            if (node["NodeID"] in going) == leaving
        }

    def outlook(self) -> dict[str, Any]:
        """What outlook_from_json() in bridge.c reads."""
        groups = self.config.node_group_configs if self.config else []
        groups = [group for group in groups if group.max_count]
        return {
            "groups": {str(n): dict(group.resources) for n, group in enumerate(groups)},
            "sizes": [[group.min_count, group.max_count] for group in groups],
            "draining": self.totals(leaving=True),
            "ending": self.ending(),
            "alone": self.alone,
        }

    def placement(self, name: str, soft: bool = False) -> Any:
        """A node that has just died gets an id that fails the task, as its own would."""
        node_id = self.named[name]["NodeID"] if name in self.named else os.urandom(28).hex()
        return NodeAffinitySchedulingStrategy(node_id, soft=soft, _spill_on_unavailable=soft)

    def options(self, needs: dict[str, float], node: str, spread: bool = False) -> dict[str, Any]:
        custom = dict(needs)
        options: dict[str, Any] = {
            "num_cpus": custom.pop("CPU", 0),
            "num_gpus": custom.pop("GPU", 0),
            "memory": int(custom.pop("memory", 0)) or None,
            "resources": custom,
        }
        if node or spread:
            options["scheduling_strategy"] = self.placement(node) if node else "SPREAD"
        return options

    def for_holders(self) -> dict[str, tuple[str, int]]:
        """Each node's name and CPUs. A restarted raylet is alive under two ids for a while."""
        names = {names_of(node): name for name, node in self.named.items()}
        return {
            node_key(node["NodeID"]): (names[names_of(node)], int(node["Resources"].get("CPU", 0)))
            for node in self.alive
        }

"""The head's looks at what waits for resources, for the pools."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import growth
import internals_demand
import internals_nodes
from growth import Member, Pool
from messages import send
from packing import ONE, Node, amounts

HELD_BYTES = 16  # the object with which draining.py keeps a raylet is no loss
NOT_SHOWN = ImportError, AttributeError, TypeError


class Pools:
    """The supervisor's pools, with what their nodes have turned out to be."""

    def __init__(self) -> None:
        self.current: list[Pool] = []
        self.seen: dict[tuple[str, int], Node] = {}
        self.published: object = None

    def node_of(self, record: Any, members: Sequence[Member]) -> Node:
        key = record["name"], record["version"]
        for member in members:
            if member.key == record.get("sample"):
                self.seen[key] = growth.any_node_like(member.node)
        labels = (pair.partition("=") for text in record["labels"] for pair in text.split(","))
        custom = record.get("resources", {})
        resources = {
            name: custom[name] for name in custom if isinstance(custom[name], (int, float))
        }
        resources.update(CPU=record["cpus"], GPU=record["gpus"], memory=record["memory"])
        guess = {**{name: value for name, _, value in labels}, "sray/pool": record["name"]}
        return self.seen.get(key) or Node(amounts(resources), guess, is_guess=True)

    def update(self, records: Any, members: Sequence[Member], gcs: Any) -> None:
        self.current = [
            Pool(one["name"], self.node_of(one, members), one["min_nodes"], one["max_nodes"])
            for one in records
        ]
        fixed = Counter(
            tuple(whole_units(growth.any_node_like(member.node)).items())
            for member in members
            if not member.pool
        )
        groups = [
            (f"fixed-{i}", dict(has), n, n) for i, (has, n) in enumerate(sorted(fixed.items()))
        ]
        groups += [(p.name, whole_units(p.node), p.min_nodes, p.max_nodes) for p in self.current]
        if records and groups != self.published:
            internals_nodes.publish_groups(gcs, groups)
            self.published = groups


pools = Pools()
looking = threading.Lock()


def whole_units(node: Node) -> dict[str, int]:
    return {name: amount // ONE for name, amount in node.resources.items()}


@functools.lru_cache(maxsize=1)
def reader() -> Any:
    return internals_demand.DemandReader(os.environ["RAY_ADDRESS"])


def describe_use(member: Member, is_needed: bool, drivers: int, actors: int) -> str:
    """As a struct node_use has it."""

    def used(name: str, unit: int = 1, own: int = 0) -> int:
        taken = member.node.has(name) - member.free.get(name, 0) - own * ONE
        return max(0, -(-taken // (ONE * unit)))

    idle_ms = 0 if is_needed else member.idle_ms
    megabytes = used("object_store_memory", 2**20, HELD_BYTES)
    figures = idle_ms, drivers, used("CPU"), used("GPU"), actors, megabytes
    return " ".join([member.key, *map(str, figures)])


def look_at_load(records: Any) -> dict[str, Any]:
    state = reader().state()
    members = reader().members(state)
    pools.update(records, members, reader().gcs)
    groups, singles = reader().waiting(state)
    wishes = reader().wishes(state)
    demands, needed = growth.find_demands(groups, singles, wishes, members, pools.current)

    may_leave = [m for m in members if m.is_draining or (m.pool and m.idle_ms)]
    drivers = (
        Counter(node for node, _ in internals_nodes.drivers(reader().gcs)) if may_leave else {}
    )
    is_any_draining = any(member.is_draining for member in members)
    actors = internals_nodes.actors_by_node(reader().actors("ALIVE") if is_any_draining else ())
    return {
        "demands": [" ".join(str(min(int(n), 10**12 - 1)) for n in one) for one in demands],
        "nodes": [
            describe_use(m, m.key in needed, drivers.get(m.ray_id, 0), actors[m.ray_id])
            for m in members
            if m.pool or m.is_draining
        ],
    }


def report_load(order: Any) -> None:
    if not looking.acquire(blocking=False):  # an earlier look still waits for the GCS
        return
    began, found = time.thread_time(), {}
    try:
        found = look_at_load(order["pools"])
    except NOT_SHOWN as error:
        found["error"] = f"this Ray does not show sray what waits, so it cannot grow ({error})"
    except Exception as error:  # the GCS is busy; its death is reported elsewhere
        print(f"cannot read the cluster's load: {error!r}", flush=True)
    looking.release()
    send("load", serial=order["serial"], cost_ms=int((time.thread_time() - began) * 1000), **found)


def on_start(order: Any) -> None:
    """So that the first driver finds the pools."""
    if order.get("pools"):
        with looking, contextlib.suppress(Exception):  # the next look tries again, or says why not
            pools.update(order["pools"], reader().members(reader().state()), reader().gcs)

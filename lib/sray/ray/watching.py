"""The head's looks at Ray's work: what is reserved, what waits, and what can never start."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from typing import Any

import demand
import growth
import internals_tasks
import work
from growth import Member
from messages import send
from scaling import NOT_SHOWN, pools, reader

LOOK_EVERY_SECONDS = 5
CPU_SHARE = 0.02  # of one CPU at most, however large the cluster and its queue


def warn_of_what_cannot_start(watch: demand.Watch, state: Any, members: Sequence[Member]) -> None:
    """Ray waits for ever for resources that the job does not have, and names no Slurm flag."""
    requests = reader().requests(state)
    leftovers = reader().leftovers() if requests else {}
    nodes = growth.largest_cluster(members, pools.current) if requests and members else []
    can_grow = any(pool.max_nodes for pool in pools.current)
    usable = (member.without(leftovers.get(member.ray_id, {})) for member in members)
    unclaimed = growth.largest_cluster(list(usable), pools.current) if leftovers else None
    for line in watch.look(time.monotonic(), requests, nodes, unclaimed):
        send("warning", text=line + " (this counts the pools at their largest)" * can_grow)


def describe_reserved(state: Any, members: Sequence[Member]) -> dict[str, Any]:
    held = work.reservations(members)
    return {
        "nodes": {key: amounts for key, amounts in held.items() if any(amounts.values())},
        "has_waiting_work": any(reader().waiting(state)),
    }


def watch() -> None:
    stuck, sent = demand.Watch(), None
    while True:
        began = time.thread_time()
        try:
            state = reader().state()
            members = reader().members(state)
            if (reserved := describe_reserved(state, members)) != sent:
                send("reserved", **(sent := reserved))
            if not stuck.is_spent():
                warn_of_what_cannot_start(stuck, state, members)
        except NOT_SHOWN as error:
            text = f"this Ray does not show sray which requests cannot start ({error})"
            send("warning", text=f"{text}; if work waits, run `ray status`")
            return
        except Exception:  # the GCS is busy; its death is reported elsewhere
            pass
        time.sleep(max(LOOK_EVERY_SECONDS, (time.thread_time() - began) / CPU_SHARE))


def look_at_work(view: dict[str, Any]) -> None:
    """Fills in the view, as far as it gets."""
    state = reader().state()
    members = reader().members(state)
    view["nodes"] = work.reservations(members)
    for member in members:
        view["nodes"][member.key]["object_store"] = int(work.held_on(member, "object_store_memory"))
    view["actors"] = {actor.class_name: True for actor in reader().actors("ALIVE")}

    groups, queued = reader().waiting(state)
    waiters = internals_tasks.waiters(os.environ["RAY_ADDRESS"], queued)
    largest = growth.largest_cluster(members, pools.current)
    view["waiting"] = work.waiting_rows(waiters, groups, members, largest)


def report_work(order: Any) -> None:
    view: dict[str, Any] = {}
    try:
        look_at_work(view)
    except NOT_SHOWN as error:
        view["error"] = f"this Ray does not show it to sray ({error})"
    except Exception as error:
        view["error"] = f"its GCS did not answer ({type(error).__name__})"
    send("work", view=view)

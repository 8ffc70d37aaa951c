"""What Ray has reserved on each node, and what waits and why: for `sray top` and the report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from demand import Kind, Request, bundle_text, obstacle, request_text
from growth import Member
from packing import ONE, Bundle, Node

MOST_ROWS = 200
OF_LIBCLUSTER = "libcluster:"  # its programs say themselves what waits
NAMES = {"cpus": "CPU", "gpus": "GPU", "memory": "memory"}


class Waiter(NamedTuple):
    """A task, an actor that is not yet made, or a call of an actor."""

    kind: str
    name: str
    stage: str  # "inputs", "node", "group" (for room in one) or "worker"
    bundle: Bundle


def held_on(member: Member, name: str) -> float:
    return max(0, member.node.has(name) - member.free.get(name, 0)) / ONE


def reservations(members: Iterable[Member]) -> dict[str, dict[str, float]]:
    return {m.key: {field: held_on(m, name) for field, name in NAMES.items()} for m in members}


def why_unplaced(request: Request, members: Sequence[Member], largest: Sequence[Node]) -> str:
    """`largest` are the nodes with those that the pools could add."""
    need = bundle_text(request.bundles[0]) if request.kind is Kind.TASK else "room"
    if why := obstacle(request, largest):
        return f"cannot start: {why}"
    serving = [member for member in members if not member.is_draining]
    if obstacle(request, [member.node for member in serving]):
        return f"waits for a new node with {need}"
    if obstacle(request, [member.node._replace(resources=member.free) for member in serving]):
        return f"waits for {need}, now in use"
    return "is starting"


def reason_for(waiter: Waiter, members: Sequence[Member], largest: Sequence[Node]) -> str:
    if waiter.stage == "inputs":
        return "waits for its inputs"
    if waiter.kind == "call":
        return "waits for its actor"
    if waiter.stage == "group":
        return "waits for its placement group"
    if waiter.stage == "worker":
        return "is starting"
    return why_unplaced(Request(Kind.TASK, (waiter.bundle,)), members, largest)


def waiting_rows(
    waiters: Counter[Waiter],
    groups: Iterable[Request],
    members: Sequence[Member],
    largest: Sequence[Node],
) -> list[dict[str, Any]]:
    rows = []
    for group, count in Counter(groups).most_common(MOST_ROWS):
        why = f"{request_text(group)} {why_unplaced(group, members, largest)}"
        rows.append({"kind": "group", "name": "(placement group)", "count": count, "reason": why})

    reasons: dict[
        Waiter, str
    ] = {}  # many names share a shape, and a large cluster is slow to search
    for waiter, count in waiters.most_common(MOST_ROWS):
        if waiter.name.startswith(OF_LIBCLUSTER):
            continue
        if (shape := waiter._replace(name="")) not in reasons:
            reasons[shape] = reason_for(waiter, members, largest)
        rows.append(
            {"kind": waiter.kind, "name": waiter.name, "count": count, "reason": reasons[shape]}
        )
    if others := sum(count for _, count in waiters.most_common()[MOST_ROWS:]):
        rows.append({"kind": "task", "name": "(others)", "count": others, "reason": "not listed"})
    return rows

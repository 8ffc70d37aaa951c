"""Which waiting requests the cluster can never meet, and what to tell the user about each.

Work that only queues behind other work gets no line.
"""

from __future__ import annotations

import enum
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from packing import (
    ACCELERATOR,
    ADDRESS,
    GPU_LABELS,
    ONE,
    PER_NODE,
    Bundle,
    Condition,
    Node,
    may_be_packed,
    room_for,
    total_of,
)

PATIENCE_SECONDS = 15  # less than the 30 after which Ray Train withdraws a request and asks again
POOL_PATIENCE_SECONDS = 40  # for a while, Serve runs an old replica beside its replacement
MOST_LINES = 10
MOST_LISTED = 4
LONGEST_NAME = 64

FLAGS = {
    "CPU": "--cpus-per-task",
    "GPU": "--gpus-per-node",
    "memory": "--mem",
    "object_store_memory": "--ray-object-store",
}
CHOOSE_GPUS = "ask for such GPUs with --gres=gpu:TYPE:COUNT or --constraint"
HELD_BY_LEFTOVERS = (
    "the detached actors of a program that has ended hold what it needs; "
    "end them with ray.kill() or serve.shutdown()"
)


class Kind(enum.Enum):
    """Each value is the subject of a sentence."""

    TASK = "a task or actor"
    GROUP = "a placement group"
    STRICT_PACK = "a STRICT_PACK placement group"
    STRICT_SPREAD = "a STRICT_SPREAD placement group"
    TRAIN = "a Ray Train run"
    REPLICAS = "the Serve deployment"
    POOL = "the Ray Data actor pool"


class Request(NamedTuple):
    """Bundles that are all wanted at the same time."""

    kind: Kind
    bundles: tuple[Bundle, ...]
    name: str = ""  # of a deployment or a pool


def quoted(name: str) -> str:
    """A user's text, short and with nothing that a terminal would obey."""
    return json.dumps(name[:LONGEST_NAME] + "..." * (len(name) > LONGEST_NAME))


def listed(items: Iterable[str], word: str = "and") -> str:
    shown = list(dict.fromkeys(items))
    if len(shown) > MOST_LISTED:
        shown[MOST_LISTED - 1 :] = [f"{len(shown) - MOST_LISTED + 1} more"]
    return f" {word} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def number(value: float) -> str:
    return f"{value:.4f}".rstrip("0").rstrip(".")


def counted(count: float, noun: str) -> str:
    return f"{number(count)} {noun}{'s' * (count != 1)}"


def amount_text(name: str, amount: int) -> str:
    if name in ("CPU", "GPU"):
        return counted(amount / ONE, name)
    if name in FLAGS:
        size, unit = amount / ONE / 2**20, "MiB"
        if size >= 1024:
            size, unit = size / 1024, "GiB"
        return f"{number(round(size, 2))} {unit} of {name.replace('_', ' ')}"
    if name.startswith(ACCELERATOR):
        return f"the accelerator type {quoted(name[len(ACCELERATOR) :])}"
    if name.startswith(ADDRESS):
        return f"the address {quoted(name[len(ADDRESS) :])}"
    return f"{number(amount / ONE)} of the resource {quoted(name)}"


def condition_text(condition: Condition) -> str:
    values = listed(map(quoted, condition.values), "or")
    return f"the label {quoted(condition.label)} {'!=' if condition.is_negated else '='} {values}"


def bundle_text(bundle: Bundle) -> str:
    needs = [amount_text(*need) for need in bundle.needs if not need[0].startswith(PER_NODE)]
    return listed([*needs, *map(condition_text, bundle.selectors[0])]) or "no resources"


def request_text(request: Request) -> str:
    subject = request.kind.value + (f" {quoted(request.name)}" if request.name else "")
    if request.kind is Kind.TASK:
        return f"{subject} that needs {bundle_text(request.bundles[0])}"
    shapes = [f"{n} x ({bundle_text(bundle)})" for bundle, n in Counter(request.bundles).items()]
    return f"{subject} of {'up to ' * (request.kind is Kind.TRAIN)}{listed(shapes)}"


def raise_flags(names: Iterable[str], *others: str) -> str:
    """`others` are flags that would do in place of those for the resources."""
    flags = [
        FLAGS.get(name, "--resources in --ray-args")
        for name in names
        if not name.startswith((PER_NODE, ACCELERATOR, ADDRESS))
    ]
    return "raise " + (listed([*others, listed(flags)] if flags else others, "or") or "--nodes")


def as_flag_value(text: str, stand_in: str) -> str:
    """Advice gets pasted into shells, so it repeats only harmless names."""
    return text if re.fullmatch(r"[A-Za-z0-9_./-]{1,64}", text) else stand_in


def why_no_label(bundle: Bundle, nodes: Sequence[Node]) -> str:
    unmet = [c for c in bundle.selectors[0] if not any(map(c.holds_on, nodes))]
    if not unmet:
        return "no node has all those labels; ask for fewer, or choose nodes with --constraint"
    condition = unmet[0]
    had = sorted({node.labels[condition.label] for node in nodes if condition.label in node.labels})
    cause = f"no node has {condition_text(condition)}"
    cause += f" (they have {listed(map(quoted, had))})" if had else ""
    if condition.label in GPU_LABELS:
        return f"{cause}; {CHOOSE_GPUS}"
    if condition.label == "ray.io/node-id":
        return f"{cause}; choose a live node from ray.nodes()"
    if condition.label.startswith("sray/"):
        return f"{cause}; choose other nodes with --constraint"
    key = as_flag_value(condition.label, "KEY")
    value = "VALUE" if condition.is_negated else as_flag_value("|".join(condition.values), "VALUE")
    return f"{cause}; set it with --ray-args=--labels={key}={value}"


def why_no_resource(name: str, amount: int, nodes: Sequence[Node]) -> str:
    if name.startswith(ADDRESS):
        return f"no node has {amount_text(name, amount)}; choose a live node from ray.nodes()"
    if name.startswith(ACCELERATOR):
        names = sorted({n for node in nodes for n in node.resources if n.startswith(ACCELERATOR)})
        had = listed(quoted(other[len(ACCELERATOR) :]) for other in names)
        others = f" (they have {had})" if had else ""
        return f"no node has {amount_text(name, amount)}{others}; {CHOOSE_GPUS}"
    value = f'{{\\"{as_flag_value(name, "NAME")}\\":{-(-amount // ONE)}}}'
    advice = f"--ray-args=\"--resources='{value}'\""
    return f"no node has the resource {quoted(name)}; give it with {advice}"


def why_no_node(bundle: Bundle, nodes: Sequence[Node]) -> str:
    """The cause and the fix, for a bundle that fits no node."""
    allowed = [node for node in nodes if bundle.allows(node)]
    if not allowed:
        return why_no_label(bundle, nodes)
    needs = dict(bundle.needs)
    for name, amount in bundle.needs:
        if name not in FLAGS and not any(node.has(name) for node in nodes):
            return why_no_resource(name, amount, nodes)

    def distance(node: Node) -> tuple[int, float]:
        """No flag gives a node another's address or kind of GPU, so those weigh most."""
        lacking = bundle.lacks_on(node)
        fixed = sum(name.startswith((ACCELERATOR, ADDRESS)) for name in lacking)
        return fixed, sum(2 - node.has(name) / needs[name] for name in lacking)

    closest = min(allowed, key=distance)
    if distance(closest)[0]:
        return "no node has all of that; ask for less, or choose nodes with --constraint"
    lacking = bundle.lacks_on(closest)
    had = listed(amount_text(name, closest.has(name)) for name in lacking)
    return f"no node is large enough (the closest has {had} for Ray); {raise_flags(lacking)}"


def why_not_together(bundles: Sequence[Bundle], nodes: Sequence[Node]) -> str | None:
    """The cause and the fix, if bundles that each fit some node cannot all be placed."""
    total = total_of(bundles)
    had = {name: sum(node.has(name) for node in nodes) for name in total}
    short = [name for name in total if had[name] < total[name]]
    if short and not any(name.startswith((PER_NODE, ACCELERATOR, ADDRESS)) for name in short):
        needed, there = (listed(amount_text(n, sums[n]) for n in short) for sums in (total, had))
        return f"it needs {needed} and the cluster has {there}; {raise_flags(short, '--nodes')}"

    shapes = Counter(bundles)
    for bundle, count in shapes.items():
        if bundle.needs and (room := room_for(bundle, nodes)) < count:
            scarce = [
                name
                for name, amount in bundle.needs
                if room_for(bundle._replace(needs=((name, amount),)), nodes) < count
            ]
            which = f"{room} x ({bundle_text(bundle)})" if len(shapes) > 1 else f"{room} of them"
            fix = raise_flags(scarce or dict(bundle.needs), "--nodes")
            return f"the nodes have room for only {which}; {fix}"
    if short or (len(shapes) > 1 and not may_be_packed(bundles, nodes)):
        return f"its bundles cannot be divided among the nodes; {raise_flags(total, '--nodes')}"
    return None


def bundles_to_place(request: Request) -> tuple[Bundle, ...]:
    """With its strategy put as resources, so that any node with room for one will do."""
    bundles = request.bundles
    if request.kind is Kind.STRICT_PACK:
        conditions = dict.fromkeys(c for bundle in bundles for c in bundle.selectors[0])
        return (Bundle(tuple(total_of(bundles).items()), (tuple(conditions),)),)
    if request.kind is Kind.STRICT_SPREAD:
        return tuple(bundle._replace(needs=(*bundle.needs, (PER_NODE, ONE))) for bundle in bundles)
    return bundles


def obstacle(request: Request, nodes: Sequence[Node]) -> str | None:
    """Why the nodes can never meet the request, with the fix. None if they may."""
    bundles = bundles_to_place(request)
    for bundle in dict.fromkeys(bundles):
        if not any(map(bundle.fits, nodes)):
            return why_no_node(bundle, nodes)
    if request.kind is Kind.STRICT_SPREAD and len(bundles) > len(nodes):
        count = counted(len(bundles), "node")
        return f"it needs {count} and the cluster has {len(nodes)}; raise --nodes"
    return why_not_together(bundles, nodes) if len(bundles) > 1 else None


class Watch:
    """Turns looks at the cluster into lines: one for each request that stays out of reach."""

    def __init__(self) -> None:
        self.stuck_since: dict[Request, float] = {}
        self.told: set[Request] = set()

    def is_spent(self) -> bool:
        return len(self.told) >= MOST_LINES

    def look(
        self,
        now: float,
        requests: Iterable[Request],
        nodes: Sequence[Node],
        unclaimed: Sequence[Node] | None = None,
    ) -> list[str]:
        """`unclaimed` are the nodes without what earlier programs have left on them."""
        before, self.stuck_since, lines = self.stuck_since, {}, []
        for request in dict.fromkeys(requests if nodes else ()):
            is_pool = request.kind in (Kind.REPLICAS, Kind.POOL)
            key = request._replace(bundles=()) if is_pool else request  # a pool's size varies
            if key in self.told or self.is_spent():
                continue
            if is_pool and not any(map(request.bundles[0].fits, nodes)):
                continue  # each of its actors is a request too, and that one gets the line
            why = obstacle(request, nodes)
            if why is None and unclaimed and not is_pool and obstacle(request, unclaimed):
                why = HELD_BY_LEFTOVERS
            if why is None:
                continue
            self.stuck_since[key] = since = before.get(key, now)
            if now - since >= (POOL_PATIENCE_SECONDS if is_pool else PATIENCE_SECONDS):
                self.told.add(key)
                verb = "cannot start in full" if is_pool else "cannot start"
                lines.append(f"{request_text(request)} {verb}: {why}")
        if lines and self.is_spent():
            lines.append("further requests that cannot start are not reported; see `ray status`")
        return lines

"""Whether bundles of resources could all be placed at once on nodes that run nothing else."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

ONE = 10_000  # amounts are whole ten-thousandths, as in Ray, so that sums are exact
PER_NODE = "per-node:"  # every node has one of each resource whose name starts so
ACCELERATOR, ADDRESS = "accelerator_type:", "node:"
GPU_LABELS = ("ray.io/accelerator-type", "sray/gpu-model", "sray/gpu-vendor")
HARDWARE_LABELS = ("sray/fabric", "sray/numa-nodes")
SEARCH_BUNDLES = 64
SEARCH_STEPS = 5_000


class Node(NamedTuple):
    resources: Mapping[str, int]
    labels: Mapping[str, str]
    is_guess: bool = False  # it is of a pool that has had no node, so it may have any hardware

    def has(self, name: str) -> int:
        if name.startswith(ACCELERATOR) and self.is_guess and self.has("GPU"):
            return ONE
        return ONE if name.startswith(PER_NODE) else self.resources.get(name, 0)


class Condition(NamedTuple):
    """A label has one of the values or, if it is negated, none of them."""

    label: str
    values: tuple[str, ...]
    is_negated: bool = False

    def holds_on(self, node: Node) -> bool:
        if node.is_guess and self.label in HARDWARE_LABELS + GPU_LABELS * bool(node.has("GPU")):
            return True
        return (node.labels.get(self.label) in self.values) != self.is_negated


class Bundle(NamedTuple):
    """What must be on one node. The node must meet all the conditions of any one selector."""

    needs: tuple[tuple[str, int], ...]
    selectors: tuple[tuple[Condition, ...], ...] = ((),)

    def allows(self, node: Node) -> bool:
        return any(all(c.holds_on(node) for c in selector) for selector in self.selectors)

    def lacks_on(self, node: Node) -> list[str]:
        return [name for name, amount in self.needs if node.has(name) < amount]

    def fits(self, node: Node) -> bool:
        return not self.lacks_on(node) and self.allows(node)


def amounts(resources: Mapping[str, float]) -> dict[str, int]:
    """Rounded down, as Ray does, but not for the error of a float."""
    whole = {name: int(resources[name] * ONE + 1e-6) for name in sorted(resources)}
    return {name: amount for name, amount in whole.items() if amount > 0}


def total_of(bundles: Iterable[Bundle]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for bundle in bundles:
        total.update(dict(bundle.needs))
    return dict(sorted(total.items()))


def copies_on(node: Node, name: str, amount: int) -> int:
    """How many times the node can give that amount. A share of a GPU cannot span two."""
    if name == "GPU" and amount < ONE:
        return node.has(name) // ONE * (ONE // amount)
    return node.has(name) // amount


def room_for(bundle: Bundle, nodes: Sequence[Node]) -> int:
    """How many such bundles the nodes hold. The bundle must need something."""
    return sum(
        min(copies_on(node, *need) for need in bundle.needs)
        for node in nodes
        if bundle.allows(node)
    )


def may_be_packed(bundles: Sequence[Bundle], nodes: Sequence[Node]) -> bool:
    """False only if every arrangement was tried. The search is cut short, as it can take ages."""
    if len(bundles) > SEARCH_BUNDLES:
        return True
    names, kinds = list(total_of(bundles)), set(bundles)
    ordered = sorted(bundles, reverse=True)
    wanted = [[dict(bundle.needs).get(name, 0) for name in names] for bundle in ordered]
    # Nodes that take the same bundles and have the same left are alike, and only one is tried.
    free = Counter(
        (frozenset(b for b in kinds if b.fits(node)), tuple(map(node.has, names))) for node in nodes
    )
    steps = 0

    def place(index: int) -> bool:
        nonlocal steps
        if index == len(ordered):
            return True
        for before in [node for node, count in free.items() if count]:
            steps += 1
            if steps > SEARCH_STEPS:
                return True
            takes, left = before[0], tuple(a - b for a, b in zip(before[1], wanted[index]))
            if ordered[index] in takes and all(amount >= 0 for amount in left):
                free[before] -= 1
                free[takes, left] += 1
                if place(index + 1):
                    return True
                free[takes, left] -= 1
                free[before] += 1
        return False

    return place(0)

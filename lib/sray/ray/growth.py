"""What of the waiting work needs more nodes, and which pools' nodes would do for it.

Ray's labels and custom resources end here. core/policy.c gets plain numbers, and decides.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from demand import Request, bundles_to_place, obstacle
from packing import ADDRESS, ONE, PER_NODE, Bundle, Node, copies_on

COUNTED_BY_CORE = ("CPU", "GPU", "memory")
NODES_OWN_LABELS = ("sray/node", "sray/job", "ray.io/node-id")
MOST_DEMANDS = 256
DATAS_ROUNDING = (2**30 // 20 + 2**20) * ONE  # it gives a node's memory to the nearest 0.1 GiB


class Member(NamedTuple):
    """A live node."""

    node: Node
    free: Mapping[str, int]
    ray_id: bytes = b""
    idle_ms: int = 0
    is_draining: bool = False

    @property
    def key(self) -> str:
        return f"{self.node.labels.get('sray/job')}/{self.node.labels.get('sray/node')}"

    @property
    def pool(self) -> str | None:
        return self.node.labels.get("sray/pool")

    @property
    def is_head(self) -> bool:
        return "node:__internal_head__" in self.node.resources

    def without(self, held: Mapping[str, int]) -> Member:
        left = {name: amount - held.get(name, 0) for name, amount in self.node.resources.items()}
        return self._replace(node=self.node._replace(resources=left))


class Pool(NamedTuple):
    name: str
    node: Node
    min_nodes: int
    max_nodes: int


class Demand(NamedTuple):
    """As in core/policy.h."""

    copies: int
    cpus: int
    gpus: int
    megabytes: int
    per_node: int
    pools: int
    is_of_group: bool


def any_node_like(node: Node) -> Node:
    """Less what only this one has."""
    resources = {
        name: amount
        for name, amount in node.resources.items()
        if not name.startswith(ADDRESS) and "_group_" not in name
    }
    return Node(resources, {k: v for k, v in node.labels.items() if k not in NODES_OWN_LABELS})


def largest_cluster(members: Sequence[Member], pools: Sequence[Pool]) -> list[Node]:
    nodes = [member.node for member in members if not (member.pool and member.is_draining)]
    present = Counter(member.pool for member in members if not member.is_draining)
    for pool in pools:
        nodes += [pool.node] * (pool.max_nodes - present[pool.name])
    return nodes


class Room:
    """What is left of some nodes as bundles are put on them, the pools' nodes last."""

    def __init__(self, members: Iterable[Member], is_empty: bool) -> None:
        usable = sorted((m for m in members if not m.is_draining), key=lambda m: bool(m.pool))
        self.left = [(m, dict(m.node.resources if is_empty else m.free)) for m in usable]
        self.used: set[str] = set()

    def take(self, bundle: Bundle, count: int, spares_head: bool = False) -> int:
        """Returns how many found no room."""
        for member, free in self.left:
            if count == 0:
                break
            if not bundle.allows(member.node) or (spares_head and member.is_head):
                continue
            free.update({n: free.get(n, ONE) for n, _ in bundle.needs if n.startswith(PER_NODE)})
            taken = min([count, *(free.get(name, 0) // amount for name, amount in bundle.needs)])
            for name, amount in bundle.needs if taken else ():
                free[name] -= taken * amount
            self.used.update([member.key] * bool(taken))
            count -= taken
        return count

    def end_group(self) -> None:
        for _, free in self.left:
            free.pop(PER_NODE, None)


def demand_of(bundle: Bundle, count: int, pools: Sequence[Pool], is_of_group: bool) -> Demand:
    needs = dict(bundle.needs)
    suited = [(place, pool.node) for place, pool in enumerate(pools) if bundle.fits(pool.node)]
    others = [need for need in bundle.needs if need[0] not in COUNTED_BY_CORE]
    return Demand(
        count,
        needs.get("CPU", 0),
        needs.get("GPU", 0),
        needs.get("memory", 0) // ONE >> 20,
        min((copies_on(node, *need) for _, node in suited for need in others), default=0),
        sum(1 << place for place, _ in suited),
        is_of_group,
    )


def is_whole_node(wish: Bundle, nodes: Iterable[Node]) -> bool:
    """Ray Data wishes for the worker nodes that it has and one more, and never counts the head."""
    needs = dict(wish.needs)
    return "memory" in needs and any(
        abs(node.has("memory") - needs["memory"]) <= DATAS_ROUNDING
        and all(node.has(name) == needs.get(name, 0) for name in ("CPU", "GPU"))
        for node in nodes
    )


def unmet_wishes(
    wishes: Iterable[Bundle], room: Room, pools: Sequence[Pool], waiting: Sequence[Demand]
) -> list[Demand]:
    """A wish is for the cluster's size, so the nodes that waiting work brings count towards it."""
    nodes = [pool.node for pool in pools] + [member.node for member, _ in room.left]
    cpus, gpus = (sum(d.copies * getattr(d, name) for d in waiting) for name in ("cpus", "gpus"))
    unmet = []
    for wish, count in sorted(Counter(wishes).items(), key=size_of, reverse=True):
        is_datas = is_whole_node(wish, nodes)
        if is_datas:
            wish = wish._replace(needs=tuple(n for n in wish.needs if n[0] != "memory"))
        demand = demand_of(wish, room.take(wish, count, is_datas), pools, False)
        pairs = (cpus, demand.cpus), (gpus, demand.gpus)
        covered = min((had // each for had, each in pairs if each), default=0)
        covered = min(covered, demand.copies)
        cpus, gpus = cpus - covered * demand.cpus, gpus - covered * demand.gpus
        unmet.append(demand._replace(copies=demand.copies - covered))
    return unmet


def size_of(counted: tuple[Bundle, int]) -> tuple[int, ...]:
    """The largest are placed first, which wastes least."""
    needs = dict(counted[0].needs)
    return tuple(needs.get(name, 0) for name in ("GPU", "CPU", "memory"))


def find_demands(
    groups: Iterable[Request],
    singles: Mapping[Bundle, int],
    wishes: Iterable[Bundle],
    members: Sequence[Member],
    pools: Sequence[Pool],
) -> tuple[list[Demand], set[str]]:
    """Also returns the keys of the nodes that waiting work counts on, which are so not idle."""
    room, whole, largest = (
        Room(members, False),
        Room(members, True),
        largest_cluster(members, pools),
    )
    demands = []
    for group, copies in Counter(groups).items():
        bundles = Counter(bundles_to_place(group) if obstacle(group, largest) is None else ())
        for _ in range(min(copies, MOST_DEMANDS)):
            for bundle, count in sorted(bundles.items(), key=size_of, reverse=True):
                demands.append(
                    demand_of(bundle, room.take(bundle, count), pools, len(group.bundles) > 1)
                )
            room.end_group()
    for bundle, count in sorted(singles.items(), key=size_of, reverse=True):
        demands.append(demand_of(bundle, room.take(bundle, count), pools, False))
    demands = [demand for demand in demands if demand.copies and demand.pools]
    demands += [d for d in unmet_wishes(wishes, whole, pools, demands) if d.copies and d.pools]
    return demands[:MOST_DEMANDS], room.used | whole.used

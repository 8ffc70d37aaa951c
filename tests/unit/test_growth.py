"""What of the waiting work needs more nodes, and which pools suit it."""

from demand import Kind
from growth import Member, Pool, find_demands
from packing import ONE, PER_NODE, Condition, amounts
from requests_and_nodes import GIB, bundle, group, many, node

POOLS = [
    Pool("cpu", node({"sray/pool": "cpu"}, CPU=4, memory=GIB), 0, 2),
    Pool("gpu", node({"sray/pool": "gpu"}, CPU=8, GPU=2, licence=1, memory=GIB), 0, 1),
]


def member(name, free_cpus, pool=None, **state):
    labels = {"sray/job": "1", "sray/node": name, **({"sray/pool": pool} if pool else {})}
    head = {} if pool else {"node:__internal_head__": 1}
    return Member(node(labels, CPU=4, memory=GIB, **head), amounts({"CPU": free_cpus}), **state)


def demands(groups=(), singles=None, wishes=(), members=()):
    """The copies, the most on a node, and the pools of each; and the nodes that are counted on."""
    members = members or [member("head", 0)]
    found, needed = find_demands(groups, singles or {}, wishes, members, POOLS)
    return [(one.copies, one.per_node, one.pools) for one in found], needed


def test_free_room_is_used_first_but_not_on_a_draining_node():
    members = [member("head", 1), member("a", 4, "cpu"), member("b", 4, "cpu", is_draining=True)]
    found = demands(singles={bundle(CPU=1): 7}, members=members)
    assert found == ([(2, 0, 0b11)], {"1/head", "1/a"})


def test_labels_and_custom_resources_choose_the_pools():
    on_cpu = [Condition("sray/pool", ("cpu",), False)]
    assert demands(singles={bundle(on_cpu, CPU=1): 3})[0] == [(3, 0, 0b01)]
    assert demands(singles={bundle(licence=0.5): 3})[0] == [(3, 2, 0b10)]
    assert demands(singles={bundle(other=1): 3, bundle(GPU=3): 1})[0] == []


def test_a_group_counts_only_if_the_largest_cluster_could_hold_it():
    assert demands([group(4, 4, 4, 4, 4)])[0] == [(5, 0, 0b11)]
    assert demands([group(4, 4, 4, 4, 4, 4)])[0] == []
    assert demands([many(Kind.STRICT_SPREAD, 3, CPU=1)])[0] == [(3, 1, 0b11)]
    (packed,), _ = find_demands([group(3, 3, kind=Kind.STRICT_PACK)], {}, (), [], POOLS)
    assert (packed.cpus, packed.pools) == (6 * ONE, 0b10)


def test_serves_limit_on_each_node():
    assert demands(singles={bundle(CPU=1, **{PER_NODE + "app": 0.5}): 5})[0] == [(5, 2, 0b11)]


def test_a_wish_is_for_the_whole_size_and_keeps_idle_nodes():
    members = [member("head", 0), member("a", 4, "cpu")]
    assert demands(wishes=[bundle(CPU=1)] * 4, members=members) == ([], {"1/head"})
    assert demands(wishes=[bundle(CPU=1)] * 9, members=members)[0] == [(1, 0, 0b11)]
    assert demands(wishes=[bundle(CPU=1)] * 5, members=members) == ([], {"1/head", "1/a"})

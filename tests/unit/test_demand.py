"""Which requests can never be met, and the line that each gets."""

import itertools
import random

import pytest
from demand import MOST_LINES, Kind, Request, Watch, obstacle
from packing import PER_NODE, Condition
from requests_and_nodes import GIB, bundle, group, many, node, task


def lines_for(requests, nodes):
    watch = Watch()
    return [line for now in range(0, 60, 5) for line in watch.look(now, requests, nodes)]


A40, FIRST = {"accelerator_type:A40": 1}, {"node:10.0.0.1": 1}
NODES = [
    node({"zone": "a", "sray/fabric": "tcp"}, CPU=4, GPU=2, memory=2 * GIB, **A40, **FIRST),
    node({"zone": "b", "disk": "ssd"}, CPU=4, memory=8 * GIB, licence=1),
]
IN_A, IN_C = Condition("zone", ("a",)), Condition("zone", ("c",))

MAY_BE_MET = [
    task(CPU=4, GPU=2),
    task(memory=8 * GIB, licence=1),
    task(CPU=1, tpu=0),
    task([IN_A], CPU=4),
    task([Condition("zone", ("b", "c"))]),
    task([Condition("rack", ("1",), is_negated=True)]),
    task([IN_C], [IN_A], CPU=1),
    task([IN_C], [], CPU=1),
    task(**{f"{PER_NODE}app": 1}),
    group(),
    group(4, 4),
    group(3, 1, 2, 2),
    group(*[0.1] * 80),
    group(2, 2, kind=Kind.STRICT_PACK),
    group(1, 4, kind=Kind.STRICT_SPREAD),
    many(Kind.GROUP, 6, GPU=1 / 3),
    many(Kind.GROUP, 12, CPU=2 / 3),
    many(Kind.REPLICAS, 8, CPU=1),
    many(Kind.REPLICAS, 100),
    many(Kind.TRAIN, 2, GPU=1),
]

NEVER_MET = [
    (
        task(CPU=20, GPU=2),
        "a task or actor that needs 20 CPUs and 2 GPUs cannot start: no node is large enough "
        "(the closest has 4 CPUs for Ray); raise --cpus-per-task",
    ),
    (task(GPU=3), "has 2 GPUs for Ray); raise --gpus-per-node"),
    (task(CPU=5, GPU=3), "raise --cpus-per-task and --gpus-per-node"),
    (task(memory=8.5 * GIB), "has 8 GiB of memory for Ray); raise --mem"),
    (task(GPU=1, memory=3 * GIB), "has 2 GiB of memory for Ray); raise --mem"),
    (task(memory=7 * GIB, **FIRST), "has 2 GiB of memory for Ray); raise --mem"),
    (task([Condition("zone", ("b",))], GPU=1), "has 0 GPUs for Ray); raise --gpus-per-node"),
    (task(licence=2), '1 of the resource "licence" for Ray); raise --resources in --ray-args'),
    (task(tpu=1.5), r'''resource "tpu"; give it with --ray-args="--resources='{\"tpu\":2}'"'''),
    (
        task(GPU=1, **{"accelerator_type:H100": 0.001}),
        'no node has the accelerator type "H100" (they have "A40"); ask for such GPUs with '
        "--gres=gpu:TYPE:COUNT or --constraint",
    ),
    (task(**{"node:10.0.0.9": 0.01}), '"10.0.0.9"; choose a live node from ray.nodes()'),
    (task([IN_C]), '"zone" = "c" (they have "a" and "b"); set it with --ray-args=--labels=zone=c'),
    (task([Condition("zone", ("a", "b"), True)]), "--ray-args=--labels=zone=VALUE"),
    (task([Condition("sray/fabric", ("ib",))]), "choose other nodes with --constraint"),
    (task([Condition("ray.io/accelerator-type", ("T4",))]), "or --constraint"),
    (task([IN_A, Condition("disk", ("ssd",))]), "or choose nodes with --constraint"),
    (group(1, 5), "has 4 CPUs for Ray); raise --cpus-per-task"),
    (
        group(3, 3, 3),
        "a placement group of 3 x (3 CPUs) cannot start: it needs 9 CPUs and the cluster has "
        "8 CPUs; raise --nodes or --cpus-per-task",
    ),
    (group(2.5, 2.5, 2.5), "room for only 2 of them; raise --nodes or --cpus-per-task"),
    (group(3, 3, 2), "cannot be divided among the nodes; raise --nodes or --cpus-per-task"),
    (many(Kind.GROUP, 3, CPU=1, GPU=0.6), "only 2 of them; raise --nodes or --gpus-per-node"),
    (many(Kind.GROUP, 2, [IN_A], CPU=3), "only 1 of them; raise --nodes or --cpus-per-task"),
    (group(3, 2, kind=Kind.STRICT_PACK), "has 4 CPUs for Ray); raise --cpus-per-task"),
    (group(1, 1, 1, kind=Kind.STRICT_SPREAD), "3 nodes and the cluster has 2; raise --nodes"),
    (many(Kind.STRICT_SPREAD, 2, GPU=1), "only 1 of them; raise --nodes or --gpus-per-node"),
    (
        many(Kind.TRAIN, 4, GPU=1),
        "a Ray Train run of up to 4 x (1 GPU) cannot start: it needs 4 GPUs and the cluster has "
        "2 GPUs; raise --nodes or --gpus-per-node",
    ),
    (
        many(Kind.REPLICAS, 3, name="app:Model", CPU=1, **{f"{PER_NODE}app": 1}),
        'the Serve deployment "app:Model" of 3 x (1 CPU) cannot start in full: the nodes have '
        "room for only 2 of them; raise --nodes",
    ),
    (many(Kind.POOL, 9, name="Map(F)", CPU=1), "has 8 CPUs; raise --nodes or --cpus-per-task"),
]


@pytest.mark.parametrize("wanted", MAY_BE_MET)
def test_a_request_that_may_be_met_gets_no_line(wanted):
    assert lines_for([wanted], NODES) == []


@pytest.mark.parametrize(("wanted", "ending"), NEVER_MET)
def test_a_request_that_is_never_met_gets_one_line(wanted, ending):
    (line,) = lines_for([wanted, wanted], NODES)
    assert line.endswith(ending)


def test_the_verdict_is_that_of_trying_every_arrangement():
    dice, verdicts = random.Random(1), set()

    def pairs(count, most):
        return [(dice.randint(1, most), dice.randint(0, most // 2)) for _ in range(count)]

    for _ in range(1000):
        sizes, needs = pairs(dice.randint(1, 3), 9), pairs(dice.randint(1, 5), 4)
        kind = dice.choice([Kind.GROUP, Kind.STRICT_PACK, Kind.STRICT_SPREAD])
        nodes_used = {Kind.STRICT_PACK: 1, Kind.STRICT_SPREAD: len(needs)}.get(kind)
        is_possible = any(
            all(
                sum(need[r] for need, at in zip(needs, places) if at == place) <= sizes[place][r]
                for place in places
                for r in (0, 1)
            )
            for places in itertools.product(range(len(sizes)), repeat=len(needs))
            if nodes_used in (None, len(set(places)))
        )
        wanted = Request(kind, tuple(bundle(CPU=cpus, GPU=gpus) for cpus, gpus in needs))
        nodes = [node(CPU=cpus, GPU=gpus) for cpus, gpus in sizes]
        assert (obstacle(wanted, nodes) is None) == is_possible, (kind, sizes, needs)
        verdicts.add((kind, is_possible))
    assert len(verdicts) == 6


def test_a_search_that_would_take_ages_accuses_nobody():
    """Even amounts cannot fill odd nodes, but only trying every arrangement would show it."""
    wanted, nodes = group(*range(2, 82, 2)), [node(CPU=205)] * 8
    assert obstacle(wanted, nodes) is None


def test_a_request_must_stay_out_of_reach_without_a_break():
    watch, large, joined = Watch(), [task(CPU=8)], [*NODES, node(CPU=8)]
    for now, requests, nodes in [
        (0, large, NODES),
        (10, large, NODES),
        (15, [], NODES),
        (20, large, NODES),
        (30, large, NODES),
        (35, large, joined),
        (60, large, joined),
        (65, large, NODES),
    ]:
        assert watch.look(now, requests, nodes) == [], now
    assert len(watch.look(80, large, NODES)) == 1


def test_a_pool_that_grows_is_one_request():
    watch = Watch()
    pools = [(now, many(Kind.REPLICAS, 9 + now, name="a", CPU=1)) for now in range(0, 200, 5)]
    assert [now for now, pool in pools if watch.look(now, [pool], NODES)] == [40]


def test_a_pool_of_actors_that_fit_nowhere_gets_no_second_line():
    assert len(lines_for([task(CPU=5), many(Kind.POOL, 2, name="a", CPU=5)], NODES)) == 1


def test_the_lines_are_capped():
    lines = lines_for([task(CPU=count) for count in range(5, 100)], NODES)
    assert len(lines) == MOST_LINES + 1 and "not reported" in lines[-1]


def test_names_stay_text_and_lines_stay_short():
    odd = "\x1b[2J\n\x7f\x9b\u202e\udcff'$(id)" + "x" * 5000
    requests = [
        task(**{odd: 1}),
        task(**{f"accelerator_type:{odd}": 1}),
        task(**{f"node:{odd}": 1}),
        task([Condition(odd, (odd,))]),
        task(**{f"r{number}": 1 for number in range(500)}),
        many(Kind.REPLICAS, 9, name=odd, CPU=1),
        group(*range(1, 500)),
    ]
    lines = lines_for(requests, NODES)
    assert len(lines) == len(requests)
    for line in lines:
        assert line.isascii() and line.isprintable() and len(line) < 700
        assert "$(" not in line.rpartition("; ")[2]

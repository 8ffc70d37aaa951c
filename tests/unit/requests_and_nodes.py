"""Short ways to write Ray's nodes and requests."""

from demand import Kind, Request
from packing import Bundle, Node, amounts

GIB = 1 << 30


def node(labels=None, **resources):
    return Node(amounts(resources), labels or {})


def bundle(*selectors, **resources):
    return Bundle(tuple(amounts(resources).items()), tuple(map(tuple, selectors)) or ((),))


def task(*selectors, **resources):
    return Request(Kind.TASK, (bundle(*selectors, **resources),))


def group(*cpus, kind=Kind.GROUP):
    return Request(kind, tuple(bundle(CPU=count) for count in cpus))


def many(kind, count, *selectors, name="", **resources):
    return Request(kind, (bundle(*selectors, **resources),) * count, name)

"""graphs.c's stencil, shuffle and reduce, task for task, in NumPy on Ray, with its arguments."""

import json
import sys
import time

import numpy
import ray

ODD = 0x9E3779B97F4A7C15
WORD = 2**64
MIB_OF_CELLS = 2**17


@ray.remote
def fill(index, cells):
    return numpy.arange(index * cells, (index + 1) * cells, dtype=numpy.uint64)


@ray.remote
def edges(cells):
    return int(cells[0]), int(cells[-1])


@ray.remote
def step(left, cells, right):
    out = numpy.empty_like(cells)
    numpy.add(cells[1:], cells[:-1], out=out[1:])
    out[0] = (int(cells[0]) + left[1]) % WORD
    out[:-1] += cells[1:]
    out[-1] = (int(out[-1]) + right[0]) % WORD
    return out


@ray.remote
def total(cells):
    return int(cells.sum())


def stencil(blocks, mib, steps):
    blocks, cells, steps = int(blocks), int(float(mib) * MIB_OF_CELLS), int(steps)
    block = [fill.remote(b, cells) for b in range(blocks)]
    for _ in range(steps):
        edge = list(map(edges.remote, block))
        block = [step.remote(edge[b - 1], block[b], edge[(b + 1) % blocks]) for b in range(blocks)]
    n = blocks * cells
    return (sum(ray.get(list(map(total.remote, block)))) - n * (n - 1) // 2 * 3**steps) % WORD == 0


def buckets(keys, parts):
    found = keys >> numpy.uint64(32)
    found *= numpy.uint64(parts)
    found >>= numpy.uint64(32)
    return found


@ray.remote
def make_keys(index, cells):
    keys = numpy.arange(index * cells, (index + 1) * cells, dtype=numpy.uint64)
    keys *= numpy.uint64(ODD)
    return keys


@ray.remote
def gather(index, parts, *inputs):
    return numpy.concatenate([keys[buckets(keys, parts) == index] for keys in inputs])


@ray.remote
def summarize(index, parts, keys):
    assert (buckets(keys, parts) == index).all()
    return len(keys), int(keys.sum())


def shuffle(mib, parts, mode):
    parts = int(parts)
    cells = int(float(mib) * MIB_OF_CELLS) // parts
    made = [make_keys.remote(m, cells) for m in range(parts)]

    def reducer(r):
        pieces = made if mode == "whole" else [gather.remote(r, parts, keys) for keys in made]
        return summarize.remote(r, parts, gather.remote(r, parts, *pieces))

    summaries = list(map(reducer, range(parts)))
    made.clear()
    count, keys = map(sum, zip(*ray.get(summaries)))
    return count == parts * cells and (keys - count * (count - 1) // 2 * ODD) % WORD == 0


@ray.remote
def add(a, b):
    return a + b


def reduce(parts, mib):
    cells = int(float(mib) * MIB_OF_CELLS)

    def tree(n):
        return fill.remote(0, cells) if n == 1 else add.remote(tree(n // 2), tree(n - n // 2))

    return (ray.get(tree(int(parts))) == numpy.arange(cells) * int(parts)).all()


ray.init(logging_level="ERROR")
start = time.monotonic()
assert {"stencil": stencil, "shuffle": shuffle, "reduce": reduce}[sys.argv[1]](*sys.argv[2:])
print("RESULT", json.dumps({"seconds": time.monotonic() - start}))

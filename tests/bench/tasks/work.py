"""The work of with_libcluster.c, for the peers that Python drives."""

import bisect
import time

CPUS = 2
LARGE = 100_000_000
STEPS = 100


def spin(seconds=0, *inputs):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


def seconds_each(action, rounds):
    action()  # to warm up
    start = time.perf_counter()
    for _ in range(rounds):
        action()
    return (time.perf_counter() - start) / rounds


def stencil(submit):
    """Submits STEPS rows, where a task needs its neighbours in the row above. Returns the last."""
    row = []
    for _ in range(STEPS):
        row = [submit(row[max(column - 1, 0) : column + 2]) for column in range(CPUS)]
    return row


def shortest_efficient_us(graph):
    """As in work.h, but by halving the range. graph(seconds) runs STEPS tasks on each CPU."""

    def is_efficient(us):
        start = time.perf_counter()
        graph(us / 1e6)
        return time.perf_counter() - start <= 2 * us / 1e6 * STEPS

    lengths = [2 ** (half_doublings / 2) for half_doublings in range(10, 35)]
    return lengths[bisect.bisect_left(lengths, True, key=is_efficient)]

"""What the benchmarks share: how a figure is printed, and how a job is kept off one core."""

import statistics

# The nodes share this machine's cores, and sray would bind each node's job to the first.
UNBOUND = "--export=ALL,HWLOC_THISSYSTEM=0"


def digits(figure):
    return f"{float(f'{figure:.3g}'):,.0f}" if figure >= 100 else f"{figure:.3g}"


def show(name, samples, unit, ours=None):
    """Prints the median, which it returns, the range, and our figure's ratio to it."""
    median = statistics.median(samples)
    spread = f"({digits(min(samples))} to {digits(max(samples))})" if len(samples) > 1 else ""
    ratio = f"ours is {digits(ours / median)} times this" if ours else ""
    print(f"  {name:<42} {digits(median):>9} {unit:<3} {spread:<24} {ratio}".rstrip(), flush=True)
    return median

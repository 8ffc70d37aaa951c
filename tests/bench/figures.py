"""How every benchmark prints what it measured."""

import statistics


def show(name, samples, unit, reference=None):
    """Prints the median, which it returns, the range, and the ratio to a reference."""
    median = statistics.median(samples)
    spread = f"({min(samples):.3g} to {max(samples):.3g})" if len(samples) > 1 else ""
    ratio = f"sray takes {reference / median:.2f} of it" if reference else ""
    print(f"  {name:<44} {median:>8.3g} {unit:<4} {spread:<20} {ratio}".rstrip(), flush=True)
    return median

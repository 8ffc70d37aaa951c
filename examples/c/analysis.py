"""The Python half of call_python.c."""

import statistics


def summarize(options: dict[str, int], *positions: int) -> dict[str, float]:
    return {
        "walks": len(positions),
        "mean": round(statistics.mean(positions), options["digits"]),
        "deviation": round(statistics.stdev(positions), options["digits"]),
    }

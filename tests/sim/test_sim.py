"""Runs the simulator and its scenarios, which `make sanitized` built."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FAST, SANITIZED = ROOT / "build/sim", ROOT / "build/asan/sim"

PURE_HEADERS = {"stdarg.h", "stdbool.h", "stddef.h", "stdint.h", "stdlib.h", "string.h"}


def run(*command):
    # By aborting, a sanitizer lets the simulator name the seed.
    options = {"ASAN_OPTIONS": "abort_on_error=1", "UBSAN_OPTIONS": "abort_on_error=1"}
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_ten_thousand_seeds():
    assert re.fullmatch(r"seeds: 10000, steps: \d+, failed: 0\n", run(FAST, "--seeds", "10000"))


def test_seeds_under_the_sanitizers():
    assert run(SANITIZED, "--seeds", "1000").startswith("seeds: 1000,")


def test_libclusters_scheduler():
    output = run(ROOT / "build/cluster-sim", "--seeds", "5000")
    assert re.fullmatch(r"seeds: 5000, steps: \d+, failed: 0\n", output)


def test_libclusters_scheduler_under_the_sanitizers_and_with_the_same_trace():
    fast, sanitized = ROOT / "build/cluster-sim", ROOT / "build/asan/cluster-sim"
    assert run(sanitized, "--seeds", "500").startswith("seeds: 500,")
    for seed in map(str, range(1, 11)):
        trace = run(fast, "--seed", seed)
        assert "the program finalizes" in trace and run(sanitized, "--seed", seed) == trace


def test_a_seed_gives_the_same_trace_in_any_build():
    traces = {seed: run(FAST, "--seed", str(seed)) for seed in range(91, 111)}
    assert len(set(traces.values())) == len(traces)
    for seed, trace in traces.items():
        assert "100 > EXIT" in trace
        assert run(SANITIZED, "--seed", str(seed)) == trace


def test_a_seed_runs_alone_as_it_does_after_others():
    def steps(*arguments):
        return int(re.search(r"steps: (\d+)", run(FAST, *arguments))[1])

    assert steps("--seeds", "20") == sum(steps("--seed", str(seed)) for seed in range(1, 21))


def test_scenarios():
    assert "[       OK ]" in run(ROOT / "build/asan/tests/sim/test_scenarios")


@pytest.mark.parametrize("arguments", [[], ["--seed"], ["--seed", "x"], ["--seeds", "-1"]])
def test_a_mistake_is_not_a_pass(arguments):
    done = subprocess.run([FAST, *arguments], capture_output=True, text=True)
    assert done.returncode == 2 and "usage" in done.stderr


def system_headers(source, seen):
    """All that a file includes from outside the project, directly or through its own headers."""
    for mark, name in re.findall(r'^\s*#\s*include\s*(["<])(.+?)[">]', source.read_text(), re.M):
        if mark == "<":
            yield name
        elif name not in seen:
            seen.add(name)
            places = source.parent, ROOT / "lib/sray", ROOT / "lib"
            (header, *_) = [place / name for place in places if (place / name).is_file()]
            yield from system_headers(header, seen)


def test_the_core_reaches_no_system_json_or_clock_header():
    sources = list((ROOT / "lib/sray/core").glob("*.[ch]"))
    found = {header for source in sources for header in system_headers(source, set())}
    assert found and found <= PURE_HEADERS

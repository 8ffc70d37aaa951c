"""`make fuzz` builds every target, and a moment of each finds nothing."""

import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent


@pytest.mark.slow
def test_every_fuzzer_runs():
    done = subprocess.run(
        ["make", "-s", "-C", HERE.parents[1], "fuzz", "FUZZ_SECONDS=2"],
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for source in [*HERE.glob("sray_*.c"), *HERE.glob("cluster_*.c")]:
        assert f"{source.stem}: Done " in done.stdout

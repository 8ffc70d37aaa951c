"""Runs each cmocka program, which `make sanitized` built from a test_*.c under this folder."""

import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = sorted(
    str(source.relative_to(ROOT).with_suffix("")) for source in ROOT.glob("tests/unit/**/test_*.c")
)


@pytest.mark.parametrize("program", PROGRAMS)
def test_program(program):
    done = subprocess.run(
        [ROOT / "build/asan" / program], cwd=ROOT, capture_output=True, timeout=300
    )
    output = (done.stdout + done.stderr).decode(errors="replace")
    assert done.returncode == 0, output
    assert "[       OK ]" in output, "the program ran no test"

"""Fixtures: the installed product, and throwaway Slurms that have it."""

import contextlib

import pytest
from lab import check_clean, installed, running_lab


@pytest.fixture(scope="session")
def prefix():
    """Where `make install` put the product."""
    with installed() as folder:
        yield folder


@pytest.fixture(scope="module")
def module_lab(prefix):
    """Two nodes of 16 CPUs, 8000 MB and 2 placeholder GPUs, shared by the tests of a file."""
    with running_lab(prefix) as lab:
        yield lab


@pytest.fixture
def lab(module_lab):
    yield module_lab
    check_clean(module_lab)


@pytest.fixture
def make_lab(prefix):
    """Starts a Slurm for one test, with the settings of Lab.up."""
    with contextlib.ExitStack() as stack:

        def make(**settings):
            lab = stack.enter_context(running_lab(prefix, **settings))
            stack.callback(check_clean, lab)
            return lab

        yield make


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A failure shows the end of the latest jobs' output."""
    report = yield
    lab = getattr(item, "funcargs", {}).get("lab")
    if report.failed and call.when == "call" and lab:
        for path in sorted(lab.home.glob("*.out"), key=lambda path: path.stat().st_mtime)[-3:]:
            report.sections.append((path.name, path.read_text(errors="replace")[-3000:]))
    return report

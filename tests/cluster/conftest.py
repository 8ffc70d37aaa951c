"""Fixtures: the installed product, and throwaway Slurms that have it."""

import contextlib
import shutil
import subprocess

import pytest
from lab import ROOT, Lab, public_folder, until


@pytest.fixture(scope="session")
def prefix():
    """Where `make install` put the product."""
    with public_folder() as folder:
        settings = [f"PREFIX={folder}", "DESTDIR="]
        subprocess.run(["make", "-s", "-C", ROOT, "install", *settings], check=True, umask=0o022)
        yield folder


@contextlib.contextmanager
def running_lab(prefix, **settings):
    with public_folder() as folder:
        lab = Lab(folder, prefix)
        try:
            lab.up(**settings)
            shutil.copytree(ROOT / "examples", lab.home / "examples")
            shutil.copy(ROOT / "tests/cluster/probe.py", lab.home)
            subprocess.run(["chmod", "-R", "a+rwX", lab.home / "examples"], check=True)
            yield lab
        finally:
            lab.down()


def check_clean(lab):
    """Every test also proves that its jobs left nothing behind and drained no node."""
    lab.cancel_all()
    with contextlib.suppress(AssertionError):
        until(lambda: not lab.leftovers(), "the nodes to be clean", timeout=20)
    assert lab.leftovers() == []
    assert lab.drained() == []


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

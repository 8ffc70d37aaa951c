import subprocess

import pytest
from lab import ROOT
from local_programs import build


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    targets = ["install-cluster", "install-man", f"PREFIX={folder}", "DESTDIR="]
    subprocess.run(["make", "-s", "-C", ROOT, *targets], check=True)
    return folder


@pytest.fixture(scope="module")
def sweeper(prefix):
    return build(prefix, ROOT / "tests/libcluster/sweeper.c")

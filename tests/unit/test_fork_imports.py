"""Which changes to the environment keep a worker from being forked."""

import contextlib
import importlib.util
import os
import site

import pytest
from fork_imports import Imports, asking_once

CHANGED = "the installed packages have changed since Ray started"


@pytest.mark.parametrize(
    ("added", "removed", "objection"),
    [
        (["fresh", "fresh-1.0.dist-info", "__pycache__"], [], None),
        (["optional_extra", "optional_extra-1.0.dist-info"], [], CHANGED),
        (["optional_extra.py"], [], CHANGED),
        (["old-2.0.dist-info"], ["old-1.0.dist-info"], CHANGED),
        (["editable.pth"], [], CHANGED),
    ],
)
def test_packages_that_come_and_go(tmp_path, monkeypatch, added, removed, objection):
    monkeypatch.setattr(site, "getsitepackages", lambda: [str(tmp_path)])
    (tmp_path / "old-1.0.dist-info").touch()
    imports = Imports({})
    with imports.watching(), contextlib.suppress(ImportError):
        importlib.import_module("optional_extra")
    for name in added:
        (tmp_path / name).touch()
    for name in removed:
        (tmp_path / name).unlink()
    assert imports.objection({}, "/", ()) == objection


def test_a_module_that_is_written_after_the_imports_is_found(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    with asking_once():
        assert not importlib.util.find_spec("written_later")
    (tmp_path / "written_later.py").touch()
    os.utime(tmp_path, (0, 0))  # or its time may not have changed yet
    assert importlib.util.find_spec("written_later")


def test_a_variable_that_an_import_reads_and_then_sets_in_c_is_no_objection():
    imports = Imports({})
    with imports.watching():
        assert os.environ.get("SET_IN_C") is None
        os.putenv("SET_IN_C", "80")
    os.unsetenv("SET_IN_C")
    assert imports.written_in_c == {"SET_IN_C": "80"}
    assert imports.objection({"SET_IN_C": "80"}, "/", ()) is None
    assert imports.objection({"SET_IN_C": "132"}, "/", ()) == "they have another SET_IN_C"

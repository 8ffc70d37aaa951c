"""What importing Ray has fixed in a Python, and so which other Pythons a fork of it can replace."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import os
import pkgutil
import site
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from fork_process import variables_in_c

# The loader, the C library and Python read these before any module could be watched. tqdm looks
# through the whole environment for its own.
READ_AT_START = (
    *("LD_*", "MALLOC_*", "GLIBC_TUNABLES", "OPENSSL_*", "PYTHON*", "HOME", "TQDM_*"),
    *("LANG", "LC_*", "LOCPATH", "GCONV_PATH", "TZ", "TZDIR"),
)
# The path can be mended, and the hook is told of the fork.
NOT_FIXED = ("PYTHONPATH", "SRAY_*")
PATH_FILES = (".pth", ".egg-link")
RECORDS = (".dist-info", ".egg-info")


def matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def search_path(variables: Mapping[str, str], directory: str) -> list[str]:
    """PYTHONPATH, as Python makes it a part of sys.path."""
    given = variables["PYTHONPATH"].split(":") if variables.get("PYTHONPATH") else []
    return list(dict.fromkeys(os.path.normpath(os.path.join(directory, entry)) for entry in given))


def installed() -> set[str]:
    """The environment's packages, and their records, which name their versions."""
    names = set()
    users = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    for folder in *site.getsitepackages(), *users:
        with contextlib.suppress(OSError):
            names.update(os.listdir(folder))
            names.add(f"{folder}.pth")  # a folder that is new changes the path as such a file does
    return names


@contextlib.contextmanager
def asking_once() -> Iterator[None]:
    """For each module, Python stats its file twice, and again every folder that it searches."""
    importer: Any = sys.modules["_frozen_importlib_external"]
    stat = importer._path_stat
    importer._path_stat = functools.cache(stat)
    try:
        yield
    finally:
        importer._path_stat = stat


class Imports:
    def __init__(self, started_with: dict[str, str]) -> None:
        self.started_with = started_with
        self.folders = search_path(started_with, os.getcwd())
        self.installed = installed()
        self.read: dict[str, str | None] = {}  # each variable, as an import first saw it
        self.written: dict[str, str] = {}
        self.written_in_c: dict[str, str] = {}  # as readline does with LINES and COLUMNS
        self.sought = {"sitecustomize", "usercustomize"}  # the modules, found or not

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        self.sought.add(name.partition(".")[0])

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        plain, before, read = type(os.environ), dict(os.environ), self.read

        class Watched(plain):  # type: ignore[valid-type, misc]
            def __getitem__(self, name: str) -> Any:
                read.setdefault(name, before.get(name))
                return super().__getitem__(name)

            def items(self) -> Any:  # whoever lists them all does not depend on each
                return {name: plain.__getitem__(self, name) for name in self}.items()

        before_in_c = variables_in_c()
        os.environ.__class__ = Watched
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            os.environ.__class__ = plain
        self.sought.update(name.partition(".")[0] for name in sys.modules)
        self.written = dict(os.environ.items() - before.items())
        self.written_in_c = dict(
            variables_in_c().items() - before_in_c.items() - self.written.items()
        )

    def other_variable(self, variables: dict[str, str], harmless: tuple[str, ...]) -> str | None:
        """One that has had its effect here, and that differs in `variables`."""
        differing = {name for name, _ in variables.items() ^ self.started_with.items()}
        fixed = {name for name in differing if matches(name, READ_AT_START)}
        written = {**self.written, **self.written_in_c}
        for name, value in self.read.items():
            if variables.get(name) not in (value, written.get(name, value)):
                fixed.add(name)
        return min(
            (name for name in fixed if not matches(name, NOT_FIXED + harmless)), default=None
        )

    def objection(
        self, variables: dict[str, str], directory: str, harmless: tuple[str, ...]
    ) -> str | None:
        """Why a Python that started so would have imported something else."""
        if name := self.other_variable(variables, harmless):
            return f"they have another {name}"
        folders = search_path(variables, directory)
        kept = [folder for folder in self.folders if folder in folders]
        is_reordered = kept != [folder for folder in folders if folder in kept]
        if is_reordered or self.sought_in({*self.folders} - {*folders}):
            return "they replace PYTHONPATH, and do not just add to it"
        if name := self.sought_in({*folders} - {*self.folders}):
            return f"their PYTHONPATH has its own {name}"
        if any(map(self.matters, installed() ^ self.installed)):
            return "the installed packages have changed since Ray started"
        return None

    def matters(self, changed: str) -> bool:
        """A package that is new is found as usual, unless an import has already done without it."""
        is_replaced = changed in self.installed and changed.endswith(RECORDS)
        return is_replaced or changed.endswith(PATH_FILES) or changed.split(".")[0] in self.sought

    def sought_in(self, folders: set[str]) -> str | None:
        names = {module.name for module in pkgutil.iter_modules(folders)} - {"__main__"}
        return min(names & self.sought, default=None)

    def path_for(self, variables: dict[str, str], path: list[str]) -> list[str]:
        """`path` is what follows the script's folder in sys.path."""
        folders = search_path(variables, os.getcwd())
        first = [folder for folder in folders if folder in path or folder not in self.folders]
        return list(dict.fromkeys([*first, *(one for one in path if one not in self.folders)]))


def forget_absent_folders() -> None:
    """Python looks again at a folder that has changed, but not for one that it did not find."""
    for folder, finder in list(sys.path_importer_cache.items()):
        if finder is None:
            del sys.path_importer_cache[folder]

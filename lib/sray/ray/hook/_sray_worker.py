"""Gives a new worker of Ray the settings of the driver that it will work for.

It runs before anything else in the worker, so that a runtime_env still has the last word.
"""

from __future__ import annotations

import contextlib
import json
import os
import resource
import socket
import sys

PATIENCE_SECONDS = 120
CONTEXT_FLAG = "--serialized-runtime-env-context="
# The kernel and the C library act on these when a program starts.
READ_AT_START = (resource.RLIMIT_STACK,)


def set_limit(kind: int, soft: int, hard: int) -> bool:
    """As far as this node allows. Returns whether that changed it."""
    before = resource.getrlimit(kind)
    hard = min(hard, before[1], key=lambda limit: limit % 2**64)  # no limit is -1
    soft = min(soft, hard, key=lambda limit: limit % 2**64)
    with contextlib.suppress(OSError, ValueError):
        resource.setrlimit(kind, (soft, hard))
    return resource.getrlimit(kind)[0] != before[0]


def without_drivers_node(word: str, drivers_own: list[str]) -> str:
    """Libraries copy variables such as NCCL_SOCKET_IFNAME into a runtime_env, from their node."""
    if not word.startswith(CONTEXT_FLAG):
        return word
    context = json.loads(word.removeprefix(CONTEXT_FLAG))
    given = context.get("env_vars") or {}
    kept = {name: value for name, value in given.items() if f"{name}={value}" not in drivers_own}
    return word if kept == given else CONTEXT_FLAG + json.dumps({**context, "env_vars": kept})


def apply_drivers_settings(words: list[str]) -> list[str] | None:
    """Returns the command to start anew with, if this Python has started with other settings."""
    # Without the variable, neither this process nor its children come here again.
    path = os.environ.pop("SRAY_WORKER_SOCKET")
    with socket.socket(socket.AF_UNIX) as line:
        line.settimeout(PATIENCE_SECONDS)
        line.connect(path)
        line.sendall(os.environ["RAY_JOB_ID"].encode() + b"\n")
        with line.makefile() as answer:
            settings = json.load(answer)
    if not settings:
        return None

    if settings["umask"] is not None:
        os.umask(settings["umask"])
    changed = [kind for kind, soft, hard in settings["limits"] if set_limit(kind, soft, hard)]
    if settings["directory"]:
        with contextlib.suppress(OSError):
            os.chdir(settings["directory"])
            os.environ["PWD"] = settings["directory"]
    for name in settings["unset"]:
        os.environ.pop(name, None)
    os.environ.update(entry.split("=", 1) for entry in settings["set"])

    mended = [without_drivers_node(word, settings["drivers_own"]) for word in words]
    differs = settings["set"] or settings["unset"] or settings["directory"]
    return mended if differs or mended != words or {*changed} & {*READ_AT_START} else None


def take_drivers_settings() -> None:
    with open("/proc/self/cmdline", "rb") as file:
        words = [os.fsdecode(word) for word in file.read().split(b"\0")[:-1]]
    if mended := apply_drivers_settings(words):
        os.execv(sys.executable, mended)  # for PYTHONPATH, LD_LIBRARY_PATH and their like

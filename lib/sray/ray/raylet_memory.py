"""Has the raylet watch the job's memory: see lib/meminfo, and agent/memory_watch.c."""

import contextlib
import os
import subprocess
from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))
FIGURES = os.path.join(HERE, "meminfo")
LIBRARY = os.path.join(HERE, "meminfo.so")

raylets: "list[int]" = []


def is_raylet(command: Any) -> bool:
    return isinstance(command, list) and str(command[0]).endswith("/raylet")


def preload_into_raylet() -> None:
    """At its very launch, since Ray drops its own jemalloc if it finds LD_PRELOAD set."""
    launch = subprocess.Popen.__init__

    def launch_with_library(process: Any, args: Any, *rest: Any, **keywords: Any) -> None:
        if is_raylet(args):
            env = dict(keywords.get("env") or os.environ, SRAY_MEMINFO=FIGURES)
            env["LD_PRELOAD"] = ":".join(filter(None, [LIBRARY, env.get("LD_PRELOAD")]))
            keywords["env"] = env
        launch(process, args, *rest, **keywords)
        if is_raylet(args):
            raylets.append(process.pid)

    if os.path.exists(FIGURES):
        subprocess.Popen.__init__ = launch_with_library  # type: ignore[method-assign, assignment]


def has_failed() -> bool:
    for pid in raylets:
        with contextlib.suppress(OSError), open(f"/proc/{pid}/maps", "rb") as maps:
            return b"/meminfo.so" not in maps.read()
    return os.path.exists(FIGURES)

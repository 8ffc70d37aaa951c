"""fast-start=on, in launch.py: makes the fork server, and sends Ray's commands through it."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
from typing import Any

import draining
import fork_process
import fork_server
import internals
import internals_fork
from enter import restore_hook
from fork_imports import Imports, asking_once
from fork_server import client_command
from messages import send
from raylet_memory import is_raylet

# A forked process shows its command line and its variables in the room that launch.py's had.
ROOM_FOR_WORDS = " " * 4096
ROOM_FOR_VARIABLES = " " * 16384
UNSAFE_TO_FORK = (
    "a sitecustomize module, a .pth file or a package that Ray imports starts a thread, keeps a "
    "file open or loads NumPy"
)


def restart_with_room() -> None:
    """Returns in a Python that has started as a worker would, with lib/sigterm if they have it."""
    added = draining.preload_variables()
    if sys.argv[-1] != ROOM_FOR_WORDS:
        restore_hook()
        replaced = json.dumps({name: os.environ[name] for name in added if name in os.environ})
        variables = {**os.environ, **added, "SRAY_REPLACED": replaced + ROOM_FOR_VARIABLES}
        os.execve(sys.executable, [sys.executable, *sys.argv, ROOM_FOR_WORDS], variables)
    for name in added:
        del os.environ[name]
    os.environ.update(json.loads(os.environ.pop("SRAY_REPLACED")))


def warn(subject: str, reason: str) -> None:
    send("warning", text=f"fast-start does not apply to {subject}, because {reason}")


def listen() -> socket.socket:
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(os.path.join(os.environ["SRAY_FOLDER"], f"fork-{os.urandom(4).hex()}"))
    listener.listen(socket.SOMAXCONN)
    return listener


def count(things: str) -> int:
    return len(os.listdir(f"/proc/self/{things}"))


class FastStart:
    def __init__(self, own_files: list[Any]) -> None:
        """Imports Ray, before any thread starts. In each forked process, it raises a Program.

        `own_files` are closed in those."""
        self.raylet = 0  # the process that waits to become it
        imports, files = Imports(fork_process.variables_of("self")), count("fd")
        settings = internals_fork.Settings()
        with imports.watching(), asking_once():
            import ray

            if is_tested := internals.is_tested():
                internals_fork.import_workers_modules()
        if not settings.are_found() or not is_tested:
            build = "this build of " * is_tested
            warn("this cluster", f"it has not been tested with {build}Ray {ray.__version__}")
        elif count("task") > 1 or count("fd") > files or "numpy" in sys.modules:
            warn("this cluster", UNSAFE_TO_FORK)
        else:
            self.fork(imports, settings, own_files)

    def fork(
        self, imports: Imports, settings: internals_fork.Settings, own_files: list[Any]
    ) -> None:
        self.server, launcher = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        for_raylet, for_python = listen(), listen()
        self.raylets_path, self.path = for_raylet.getsockname(), for_python.getsockname()
        sys.stdout.flush()
        self.raylet = os.fork()
        if self.raylet == 0:
            for file in self.server, *own_files:
                file.close()
            fork_server.run(for_raylet, fork_server.Server(for_python, launcher, imports, settings))
        for file in launcher, for_raylet, for_python:
            file.close()

    def pass_on_reasons(self) -> None:
        said = set()
        with contextlib.suppress(OSError):
            while reason := os.fsdecode(self.server.recv(1024)):
                if reason not in said:
                    said.add(reason)
                    warn("some workers", reason)
        warn("new workers", "the process that forks them has ended")

    def launch_raylet(self, launch: Any, process: Any, args: Any, *rest: Any, **named: Any) -> None:
        raylet, self.raylet = self.raylet, 0
        if raylet:
            pythons = {mode: client_command(self.path, mode) for mode in ("stay", "leave")}
            command = internals_fork.with_clients(args, pythons)
            launch(process, [*client_command(self.raylets_path, "leave"), *command], *rest, **named)
            if os.waitpid(process.pid, 0)[1] == 0:
                process.pid = raylet
                return
        warn("new workers", "their raylet had to be started again")
        launch(process, args, *rest, **named)

    def before_start(self, order: Any) -> None:
        """Before anything else changes how processes are launched, so as to see those changes."""
        if not self.raylet:
            return
        if internals_fork.raylet_kills_orphans(order):
            warn("this cluster", f"Ray has the setting {internals_fork.KILLS_ORPHANS}")
            return
        internals_fork.leave_extras_to_agent()
        launch = subprocess.Popen.__init__

        def launch_forked(process: Any, args: Any, *rest: Any, **named: Any) -> None:
            if is_raylet(args):
                self.launch_raylet(launch, process, args, *rest, **named)
            elif internals_fork.is_daemon(args):
                launch(process, [*client_command(self.path, "stay"), *args[1:]], *rest, **named)
            else:
                launch(process, args, *rest, **named)

        subprocess.Popen.__init__ = launch_forked  # type: ignore[method-assign, assignment]
        threading.Thread(target=self.pass_on_reasons, daemon=True).start()

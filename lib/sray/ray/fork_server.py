"""A Python that has imported Ray, and forks in place of each new one; see sray-startup(7).

launch.py forks the process that will be the raylet, and that forks this server. The raylet adopts
orphans, so a worker that is forked twice over is its child, like any other.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import runpy
import select
import signal
import socket
import sys
import threading
import time
import types
from typing import Any, NoReturn

import fork_process
import internals_fork
from fork_imports import Imports, forget_absent_folders
from fork_process import Client
from internals_fork import Settings

HERE = os.path.dirname(os.path.abspath(__file__))
OOM_SCORE_SECONDS = 0.25


def client_command(path: str, mode: str) -> list[str]:
    """What takes the place of `python` in a command."""
    return [sys.executable, "-S", os.path.join(HERE, "fork_client.py"), path, mode]


class Program(BaseException):
    """What a forked process is to run. It is raised, to leave the server's frames behind."""

    def __init__(self, words: list[str]) -> None:
        self.is_unbuffered = "-u" in words[:2]
        while words[0] == "-u" or (words[0] == "-s" and sys.flags.no_user_site):
            words = words[1:]
        self.module = words[1] if words[0] == "-m" else None
        self.argv = ["-m", *words[2:]] if self.module else words

    def folder(self) -> str:
        return os.getcwd() if self.module else os.path.dirname(os.path.realpath(self.argv[0]))

    def run(self) -> None:
        self.__traceback__ = None
        main = sys.modules["__main__"] = sys.modules["__mp_main__"] = types.ModuleType("__main__")
        sys.argv[:] = self.argv
        if self.is_unbuffered:
            sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        if self.module:
            runpy.run_module(self.module, run_name="__main__", alter_sys=True)
            return
        main.__file__ = self.argv[0]
        with open(main.__file__, "rb") as file:
            code = compile(file.read(), main.__file__, "exec", dont_inherit=True)
        exec(code, vars(main))


def hook() -> Any:
    """Its finder, or None with attach=off."""
    return next((one for one in sys.meta_path if type(one).__name__ == "SrayFinder"), None)


def forget_own_modules(imports: Imports) -> None:
    """A task may have a `messages` or a `work` of its own."""
    for name, module in list(sys.modules.items()):
        if os.path.dirname(vars(module).get("__file__") or "") == HERE and name != "__main__":
            del sys.modules[name]
            imports.sought.discard(name)


def await_oom_score(client: Client) -> None:
    """The raylet raises a worker's just after it has started it, which may not be yet."""
    deadline = time.monotonic() + OOM_SCORE_SECONDS
    usual = fork_process.read("self", "oom_score_adj")
    while client.oom_score() == usual and time.monotonic() < deadline:
        time.sleep(0.002)


def become_orphan() -> None:
    parent = os.getpid()
    if os.fork():
        os._exit(0)
    while os.getppid() == parent:
        time.sleep(0.0005)


class Server:
    def __init__(
        self, listener: socket.socket, launcher: socket.socket, imports: Imports, settings: Settings
    ) -> None:
        """`launcher` leads to launch.py, which passes on why workers were not forked."""
        self.listener, self.launcher = listener, launcher
        self.imports, self.settings = imports, settings
        self.path, self.raylet = listener.getsockname(), os.getpid()

    def objection(self, client: Client, program: Program) -> str | None:
        if program.argv[0].startswith("-") and not program.module:
            return f"their Python has the option {program.argv[0]}"
        if internals_fork.is_setup(program.argv):  # it only works out the next command
            return internals_fork.objection_to_setup(program.argv) or client.objection()
        # A daemon does as well without the jemalloc that `ray start` preloads.
        harmless = () if client.parent == self.raylet else ("LD_PRELOAD",)
        directory = os.readlink(f"/proc/{client.pid}/cwd")
        return client.objection() or self.imports.objection(client.variables, directory, harmless)

    def start_python(self, client: Client, program: Program) -> None:
        """Does what the start of Python and the import of Ray would have done differently."""
        variables = {**client.variables, **self.imports.written}
        fork_process.show([sys.executable, *client.words], variables)
        for name in self.imports.written_in_c.keys() - variables.keys():
            os.putenv(name, self.imports.written_in_c[name])
        fork_process.rename(client.status["Name"])
        if hasattr(sys, "orig_argv"):
            sys.orig_argv[:] = [sys.executable, *client.words]
        threading.main_thread()._set_native_id()  # type: ignore[attr-defined]
        place = sys.path.index(HERE) if HERE in sys.path else None  # not with PYTHONSAFEPATH
        if place is None:
            sys.path[1:] = self.imports.path_for(variables, sys.path[1:])
        else:
            rest = self.imports.path_for(variables, sys.path[place + 1 :])
            sys.path[place:] = [program.folder(), *rest]
        forget_absent_folders()
        self.settings.read_again(self.raylet)

    def take_over(self, line: socket.socket) -> NoReturn:
        """In a new process. If it ends without an answer, the client starts its own Python."""
        try:
            client = Client(line)
            program = Program(client.words)
            if reason := self.objection(client, program):
                if internals_fork.is_worker(program.argv):
                    self.launcher.send(os.fsencode(reason))
                os._exit(0)
            if internals_fork.gets_oom_score(program.argv):
                await_oom_score(client)
            if client.parent == self.raylet:
                become_orphan()
            self.launcher = socket.socket(fileno=client.moved(self.launcher.detach()))
            client.take_state()
            self.start_python(client, program)
            client.release()
            self.launcher.close()
        except Exception as error:
            with contextlib.suppress(OSError):
                self.launcher.send(os.fsencode(f"a fork failed with {error!r}"))
            os._exit(1)
        internals_fork.before_program(program.argv, client_command(self.path, client.mode))
        if finder := hook():
            program.argv = sys.modules["_sray_forked"].catch_up(finder, program.argv)
        raise program

    def serve(self) -> NoReturn:
        """Until launch.py has ended. In each process that it forks, it raises a Program."""
        for number in signal.SIGCHLD, signal.SIGTERM:
            signal.signal(number, signal.SIG_IGN)
        internals_fork.prepare_titles()
        fork_process.show(["sray: fork server"], dict(os.environ))
        fork_process.rename("sray-fork")
        forget_own_modules(self.imports)
        if hook():
            importlib.import_module("_sray_forked")
        gc.freeze()  # or each worker's first collection would copy every page
        gc.enable()
        while self.launcher not in select.select([self.listener, self.launcher], [], [])[0]:
            try:
                line = self.listener.accept()[0]
                with contextlib.ExitStack() as closing:
                    closing.enter_context(line)
                    if os.fork() != 0:
                        continue
                    closing.pop_all()
            except OSError:  # out of processes, which the client finds out for itself
                continue
            self.listener.close()
            self.take_over(line)
        os._exit(0)


def become_raylet(listener: socket.socket) -> NoReturn:
    """Waits for the one client that has the raylet's command."""
    client = Client(listener.accept()[0])
    listener.close()
    client.take_state()
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    client.release()
    os.execve(client.words[0], client.words, client.variables)


def run(for_raylet: socket.socket, server: Server) -> NoReturn:
    """In launch.py's child."""
    try:
        fork_process.adopt_orphans()
        if os.fork() != 0:
            server.listener.close()
            server.launcher.close()
            become_raylet(for_raylet)
        for_raylet.close()
        server.serve()
    except Exception as error:
        print(f"the fork server failed: {error!r}", flush=True)
        os._exit(1)

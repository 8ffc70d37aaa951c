"""Starting the driver's program on a node, connected to the driver, as a worker or as a store."""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import socket
import struct
import sys
import tempfile
from typing import Any

import ray
from libcluster_remote import Program, digest_of

# These follow protocol.h.
HEADER = "=IIQ"
HELLO = "=Q128s"
FRAME_BRIDGE, FRAME_HELLO = 1, 2

CONNECT_SECONDS = 30


def memory_file(content: Any) -> str:
    """Returns the path of a descriptor that is not open for writing, as exec demands."""
    with open(os.memfd_create("libcluster"), "wb") as file:
        file.write(content)
        file.flush()
        return f"/proc/{os.getpid()}/fd/{os.open(f'/proc/self/fd/{file.fileno()}', os.O_RDONLY)}"


def local_files(program: Program, service: Any) -> tuple[str, dict[str, str]]:
    """Returns the program's path on this node, and those of its libraries if it needs telling.

    What the node lacks is copied into memory, once for each Ray worker, so nothing is left behind
    and no folder has to allow execution.
    """
    cache = vars(sys).setdefault("libcluster_files", {})  # this module is unpickled for each task
    if program.worker_secret not in cache:

        def copy(path: str) -> str:
            return memory_file(ray.get(service.read.remote(path)))

        usable = os.access(program.path, os.R_OK | os.X_OK)
        same = usable and digest_of(program.path) == program.digest
        libraries = {}
        if not same or not all(map(os.path.exists, program.libraries)):
            for path in program.libraries:
                libraries[os.path.basename(path)] = path if os.path.exists(path) else copy(path)
        cache[program.worker_secret] = program.path if same else copy(program.original), libraries
    files: tuple[str, dict[str, str]] = cache[program.worker_secret]
    return files


class Launcher:
    """What it starts ends with the thread that started it. It is usable until `stack` is closed."""

    def __init__(self, program: Program, service: Any, stack: contextlib.ExitStack) -> None:
        self.program = program
        self.path, libraries = local_files(program, service)
        self.libraries = libraries
        self.folders = [*program.library_path, *os.environ.get("LD_LIBRARY_PATH", "").split(":")]
        if libraries:
            scratch = os.environ.get("RAY_TMPDIR")  # which goes with the cluster, however that ends
            self.folders.append(stack.enter_context(tempfile.TemporaryDirectory(dir=scratch)))
        for name, target in libraries.items():
            os.symlink(target, os.path.join(self.folders[-1], name))
        with contextlib.suppress(OSError):
            os.chdir(program.folder)

    def connect(self, name: int, node: str) -> socket.socket | None:
        """Returns None if the driver no longer wants it. A store gives no node."""
        program = self.program
        hello = struct.pack(HELLO, name, node.encode())
        try:
            driver = socket.create_connection(program.address, CONNECT_SECONDS)
        except OSError as error:
            host, port = program.address
            raise OSError(
                f"cannot reach the driver at {host} port {port}: {error}; "
                "if a firewall is in the way, set CLUSTER_PORT to an open port"
            ) from None
        with driver, contextlib.suppress(ConnectionError):
            driver.settimeout(None)
            driver.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            driver.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            driver.sendall(
                program.worker_secret + struct.pack(HEADER, FRAME_HELLO, len(hello), 0) + hello
            )
            reply = driver.recv(len(program.driver_secret), socket.MSG_WAITALL)
            if reply == program.driver_secret:
                return driver.dup()
        return None

    def entry_settings(self) -> dict[str, str]:
        def local(path: str) -> str:
            return self.libraries.get(os.path.basename(path), path)

        if not self.program.entry:
            return {}
        address, library = self.program.entry
        return {
            "CLUSTER_WORKER_ENTRY": f"{address} {local(library)}",
            "LD_PRELOAD": f"{local(self.program.preload)}:{os.environ.get('LD_PRELOAD', '')}",
        }

    def spawn(self, settings: dict[str, str], descriptors: list[int], wrapped: bool = False) -> int:
        """Starts the program with these as its descriptors 1, 2, ..."""
        actions: list[tuple[Any, ...]] = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)]
        actions += [(os.POSIX_SPAWN_DUP2, fd, place) for place, fd in enumerate(descriptors, 1)]
        search_path = ":".join(filter(None, dict.fromkeys(self.folders)))
        python_ignores = (signal.SIGPIPE, signal.SIGXFSZ)
        settings = {"LD_LIBRARY_PATH": search_path, **self.entry_settings(), **settings}
        path, arguments = os.fsencode(self.path), self.program.arguments
        if wrapped:
            settings["CLUSTER_WORKER_WRAPPED"] = self.path
            path, arguments = self.program.wrapper[0], [*self.program.wrapper, path, *arguments[1:]]
        return os.posix_spawnp(
            path,
            arguments,
            {**os.environ, **settings},
            file_actions=actions,
            setsigmask=(),
            setsigdef=python_ignores,
        )

    def spawn_worker(self, settings: dict[str, str], descriptors: list[int]) -> int:
        """A worker sets its own limits, but room for its stack is left when it is started."""
        limits = " ".join(f"{limit} {soft}" for limit, soft in self.program.limits.items())
        before = resource.getrlimit(resource.RLIMIT_STACK)
        stack = min(self.program.limits[resource.RLIMIT_STACK], before[1], key=lambda n: n % 2**64)
        resource.setrlimit(resource.RLIMIT_STACK, (stack, before[1]))
        try:
            settings = {**settings, "CLUSTER_WORKER_LIMITS": limits}
            return self.spawn(settings, descriptors, bool(self.program.wrapper))
        finally:
            resource.setrlimit(resource.RLIMIT_STACK, before)


def reap(pid: int) -> None:
    with contextlib.suppress(ChildProcessError):  # Ray's workers may ignore SIGCHLD
        os.waitpid(pid, 0)

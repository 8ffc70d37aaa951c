"""Tells each new worker on this node how its driver's settings differ from those of Ray.

The driver's hook leaves them in the GCS, since a runtime_env would put them on a command line. The
agent decides which variables suit this node, and the worker's hook asks for the result here.
"""

from __future__ import annotations

import contextlib
import json
import os
import queue
import resource
import socket
import sys
import threading
from typing import Any, Callable

import internals

SOCKET_VARIABLE = "SRAY_WORKER_SOCKET"
DRIVERS_REMEMBERED = 64
PATIENCE_SECONDS = 60


def own_umask() -> int:
    mask = os.umask(0o077)
    os.umask(mask)
    return mask


class Server:
    def __init__(self, send: Callable[..., None], decode: Callable[[bytes], Any]) -> None:
        """Before Ray is imported, and before any thread starts."""
        self.send, self.decode = send, decode
        self.answers: queue.SimpleQueue[Any] = queue.SimpleQueue()  # from the agent
        self.known: dict[str, bytes] = {}
        self.umask = own_umask()
        # The node's own folder can have too long a name for a socket.
        path = os.path.join(os.environ["SRAY_FOLDER"], f"workers-{os.urandom(4).hex()}")
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(path)
        self.listener.listen(socket.SOMAXCONN)
        os.environ[SOCKET_VARIABLE] = path

    def start(self) -> None:
        threading.Thread(target=self.serve, daemon=True).start()

    def limits_to_set(self, limits: list[list[int]], nodes: list[int] | None) -> list[list[int]]:
        """`nodes` has the node's soft limits if those that a setup file changed must stay."""
        return [
            [kind, soft, hard]
            for kind, (soft, hard) in enumerate(limits)
            if kind != resource.RLIMIT_RSS  # Slurm's note of this node's memory
            and (kind != resource.RLIMIT_MEMLOCK or soft == hard)  # or RDMA would fail
            and (nodes is None or (resource.getrlimit(kind)[0] - nodes[kind]) % 2**64 == 0)
        ]

    def work_out(self, job: str, stored: bytes) -> bytes:
        given = self.decode(stored)
        is_same_python = given["report"]["prefix"] == os.path.realpath(sys.prefix)
        self.send("driver", id=job, report=given["report"], same_python=is_same_python)
        while (answer := self.answers.get(timeout=PATIENCE_SECONDS))["id"] != job:
            pass  # one that came too late
        node = answer.get("node", {})
        settings = {
            **{key: answer.get(key) for key in ("set", "unset", "drivers_own", "directory")},
            "limits": self.limits_to_set(given["limits"], node.get("soft")),
            "umask": given["umask"] if node.get("umask", self.umask) == self.umask else None,
        }
        return json.dumps(settings).encode()

    def settings_of(self, job: str) -> bytes:
        if job not in self.known:
            stored = internals.settings_of_driver(os.environ["RAY_ADDRESS"], job)
            if stored is None:  # it has no hook
                return b"null"
            if len(self.known) >= DRIVERS_REMEMBERED:
                self.known.clear()
            self.known[job] = self.work_out(job, stored)
        return self.known[job]

    def serve(self) -> None:
        while True:
            with contextlib.suppress(OSError), self.listener.accept()[0] as worker:
                worker.settimeout(PATIENCE_SECONDS)
                try:
                    settings = self.settings_of(worker.recv(256).decode().strip())
                except Exception as error:
                    self.send("warning", text=f"tasks lack their driver's settings: {error!r}")
                    settings = b"null"
                worker.sendall(settings)

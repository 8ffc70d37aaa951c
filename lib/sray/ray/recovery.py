"""recover=on: starts the head's GCS or raylet again, when core/recovery.c orders it."""

from __future__ import annotations

import contextlib
import os
import queue
import socket
import threading
import time
from typing import Any, Callable

import internals
import internals_recovery
from messages import fail, send
from port_guard import PortTakenError, Reservation, are_listening, guard_ports

GCS, RAYLET = "gcs_server", "raylet"
LOOK_EVERY_SECONDS = 0.01


class DiedAgainError(Exception):
    pass


def wait_for(condition: Callable[[], object], process: Any = None) -> None:
    """The core has the deadline. launch.py reaps the process, and reports its death."""
    while not condition():
        if process and not os.path.exists(f"/proc/{process.pid}"):
            raise DiedAgainError
        time.sleep(LOOK_EVERY_SECONDS)


class Recovery:
    def __init__(self, gcs_port: int, starting_servers: threading.Lock) -> None:
        """Before `ray start` runs, and before internals.adjust_start."""
        os.environ["SRAY_RECOVERS"] = "1"  # for the hook, in the head's daemons
        self.head, self.starting_servers = internals_recovery.Head(), starting_servers
        self.gcs_port, self.reservation = gcs_port, Reservation(gcs_port)
        self.client_port = 0  # while Ray Client's server waits for a raylet
        self.client_port_holder: socket.socket | None = None
        self.orders: dict[str, queue.SimpleQueue[None]] = {}
        # Either daemon can die while the other is being started, so each has a thread.
        for name, restart in (GCS, self.restart_gcs), (RAYLET, self.restart_raylet):
            self.orders[name] = queue.SimpleQueue()
            threading.Thread(target=self.serve, args=(name, restart), daemon=True).start()

    def on_start(self) -> None:
        self.reservation.close_to_all()

    def order(self, name: str) -> None:
        self.orders[name].put(None)

    def serve(self, name: str, restart: Callable[[], None]) -> None:
        unanswered = 0
        while True:
            self.orders[name].get()
            unanswered += 1
            try:
                restart()
            except DiedAgainError:
                continue  # another order follows, or the end
            except PortTakenError as error:
                fail(str(error), exposed=True)
            except Exception as error:
                fail(f"cannot start {name} again: {error!r}", errors="")
            for _ in range(unanswered):
                send("daemon-restarted", name=name)
            unanswered = 0

    def restart_gcs(self) -> None:
        """The old one has been reaped, so it no longer writes to the store."""
        self.reservation.open_to_all()
        try:
            process = self.head.start_gcs()
            wait_for(lambda: are_listening([self.gcs_port]), process)
        finally:
            self.reservation.close_to_all()
        wait_for(lambda: self.head.is_raylet_alive() is not None, process)

    def is_old_raylet_forgotten(self) -> bool:
        self.head.report_raylets_death()
        if self.head.is_raylet_alive() is False:
            return True
        time.sleep(0.5)
        return False

    def restart_raylet(self) -> None:
        with self.starting_servers:
            self.end_client_server()
            wait_for(self.is_old_raylet_forgotten)
            wait_for(self.head.are_raylets_ports_free)
            self.head.remove_spilled_objects()
            self.head.fail_submitted_jobs()
            process = self.head.start_raylet()
            wait_for(lambda: are_listening(internals.agents_ports), process)
            wait_for(self.head.is_raylet_alive, process)
            self.head.name_raylet_as_head()
            self.start_client_server()

    def end_client_server(self) -> None:
        if port := self.head.end_client_server():
            self.client_port = port
            with contextlib.suppress(OSError):  # then guard_ports finds out who has it
                self.client_port_holder = socket.create_server(("", port))

    def start_client_server(self) -> None:
        if self.client_port_holder:
            self.client_port_holder.close()
        if self.client_port:
            threading.Thread(target=guard_ports, args=(self.client_port,), daemon=True).start()
            self.head.start_client_server()
        self.client_port, self.client_port_holder = 0, None

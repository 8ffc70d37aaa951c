"""Who listens on Ray's ports, to which its clients send the token without asking."""

import contextlib
import math
import os
import socket
import time

from messages import fail

GUARD_SECONDS = 300


class PortTakenError(Exception):
    pass


def listeners() -> "list[tuple[int, int]]":
    """The port and uid of each socket that listens."""
    found = []
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with contextlib.suppress(OSError), open(table) as file:
            rows = (line.split() for line in file)
            found += [(int(row[1][-4:], 16), int(row[7])) for row in rows if row[3] == "0A"]
    return found


def is_ours(port: int) -> bool:
    """Whether this user listens there, and nobody else does."""
    return {uid for held, uid in listeners() if held == port} == {os.getuid()}


def is_served(port: int) -> bool:
    """Far cheaper than listeners(), which walks the kernel's whole table."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("", port))
        except OSError:
            return True
    return False


def served_by_us(ports: "list[int]") -> "set[int]":
    """Those of the ports that are served. Raises if another user serves one."""
    found = set()
    for port, uid in listeners():
        if port in ports and uid != os.getuid():
            raise PortTakenError(f"another user took Ray's port {port}; submit the job again")
        found.add(port)
    return found & set(ports)


def are_listening(ports: "list[int]") -> bool:
    return served_by_us(ports) == set(ports) if any(map(is_served, ports)) else not ports


def await_listeners(ports: "list[int]", every: float = 0.01, patience: float = math.inf) -> None:
    """Returns once the ports are served, unless by someone who must not see the token."""
    awaited, deadline = set(ports), time.monotonic() + patience
    while awaited and time.monotonic() < deadline:
        if any(map(is_served, awaited)):
            awaited -= served_by_us(ports)
        time.sleep(every if awaited else 0)


def guard_ports(*ports: int) -> None:
    """A browser or a ray:// client gives the token to whoever listens there."""
    try:
        await_listeners([port for port in ports if port], every=0.1, patience=GUARD_SECONDS)
    except PortTakenError as error:
        fail(str(error), exposed=True)


class Reservation:
    """Keeps others off a server's port from the very moment that the server dies.

    It is a socket that is bound there before the server is, and never listens. Linux lets another
    socket bind or listen beside it only while both have SO_REUSEADDR."""

    def __init__(self, port: int) -> None:
        self.holder = socket.socket()
        self.open_to_all()
        try:
            self.holder.bind(("", port))
        except OSError:
            served_by_us([port])
            raise

    def open_to_all(self) -> None:
        self.holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)

    def close_to_all(self) -> None:
        self.holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)

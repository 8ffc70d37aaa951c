"""Who listens on Ray's ports, to which its clients send the token without asking."""

import contextlib
import math
import os
import socket
import time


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


def await_listeners(ports: "list[int]", every: float = 0.01, patience: float = math.inf) -> None:
    """Returns once the ports are served, unless by someone who must not see the token."""
    awaited, deadline = set(ports), time.monotonic() + patience
    while awaited and time.monotonic() < deadline:
        for port, uid in listeners() if any(map(is_served, awaited)) else []:
            if port in ports and uid != os.getuid():
                raise PortTakenError(f"another user took Ray's port {port}; submit the job again")
            awaited.discard(port)
        time.sleep(every if awaited else 0)

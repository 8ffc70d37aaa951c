"""python -S fork_client.py SOCKET (stay|leave) WORD...: does what `python WORD...` would.

It asks the fork server to carry on in its place, and becomes that Python itself if it is refused.
It runs before every worker, so it imports nothing that is not built in.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import os
import sys


def hand_over(line: _socket.socket) -> int:
    """Returns the pid that has taken over, or 0. The server finds all else in /proc."""
    for name in os.listdir("/proc/self/fd"):
        number = int(name)
        if number != line.fileno() and os.path.lexists(f"/proc/self/fd/{name}"):
            rights = _socket.SOL_SOCKET, _socket.SCM_RIGHTS, number.to_bytes(4, sys.byteorder)
            line.sendmsg([name.encode()], [rights])
    line.send(b"end")
    return int(line.recv(32) or 0)


def first_environment() -> "dict[bytes, bytes]":
    """Python and preloaded libraries have changed os.environ already."""
    with open("/proc/self/environ", "rb") as file:
        entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    return {name: value for name, _, value in entries if name}


def main() -> None:
    path, mode, *words = sys.argv[1:]
    line = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    try:
        line.connect(path)
        pid = hand_over(line)
    except OSError:
        pid = 0
    if not pid:
        os.execve(sys.executable, [sys.executable, *words], first_environment())
    if mode == "stay":  # for a parent that watches or kills a daemon by this pid
        _signal.signal(_signal.SIGTERM, lambda number, _: os.kill(pid, number))
        line.recv(1)
        os._exit(1)  # Ray's daemons end only by failing or by being killed
    os._exit(0)


if __name__ == "__main__":
    main()

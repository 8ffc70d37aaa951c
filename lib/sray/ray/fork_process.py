"""Makes a forked process look as if it had been started in place of another: its client."""

from __future__ import annotations

import array
import contextlib
import ctypes
import fcntl
import itertools
import os
import resource
import signal
import socket
import struct
from collections.abc import Iterable

LIMITS = {value for name, value in vars(resource).items() if name.startswith("RLIMIT_")}
ARGUMENTS_START = 45  # in /proc/self/stat, counted from the field after the name
PR_SET_NAME, PR_SET_CHILD_SUBREAPER = 15, 36

libc = ctypes.CDLL(None, use_errno=True)


def read(pid: int | str, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read()


def strings(pid: int | str, name: str) -> list[str]:
    return [os.fsdecode(word) for word in read(pid, name).split(b"\0")[:-1]]


def parse_variables(texts: Iterable[str]) -> dict[str, str]:
    entries = [text.partition("=") for text in texts]
    return {name: value for name, _, value in entries if name}


def variables_of(pid: int | str) -> dict[str, str]:
    return parse_variables(strings(pid, "environ"))


def variables_in_c() -> dict[str, str]:
    """os.environ does not notice what a C library sets, but a new program inherits it."""
    environ = ctypes.POINTER(ctypes.c_char_p).in_dll(libc, "environ")
    texts = itertools.takewhile(bool, (environ[place] for place in itertools.count()))
    return parse_variables(map(os.fsdecode, texts))


def prctl(option: int, argument: object) -> None:
    if libc.prctl(option, argument, *[ctypes.c_ulong(0)] * 3) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def adopt_orphans() -> None:
    """The kernel keeps this across an exec."""
    prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))


def signals_in(mask: str) -> set[int]:
    return {number for number in signal.valid_signals() if int(mask, 16) >> (number - 1) & 1}


def show(words: list[str], variables: dict[str, str]) -> None:
    """Sets the environment, and writes it and the command line where ps reads them. What does not
    fit in the room that this process started with is left out there."""
    os.environ.clear()
    libc.clearenv()  # also of what C has set, so that nothing points into that room
    os.environ.update(variables)
    bounds = map(int, read("self", "stat").rpartition(b")")[2].split()[ARGUMENTS_START:])
    for texts in words, [f"{name}={value}" for name, value in variables.items()]:
        start, end = next(bounds), next(bounds)
        block = b"\0".join(map(os.fsencode, texts))[: end - start - 1]
        ctypes.memmove(start, block.ljust(end - start, b"\0"), end - start)


def rename(name: str) -> None:
    prctl(PR_SET_NAME, os.fsencode(name))


class Client:
    """A process that runs fork_client.py, and waits for an answer on `line`."""

    def __init__(self, line: socket.socket) -> None:
        self.line = line
        credentials = line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
        self.pid: int = struct.unpack("3i", credentials)[0]
        self.descriptors = self.receive_descriptors()
        _python, _flag, _script, _socket, self.mode, *self.words = strings(self.pid, "cmdline")
        self.variables = variables_of(self.pid)
        lines = [line.partition(":") for line in os.fsdecode(read(self.pid, "status")).split("\n")]
        self.status = {name: value.strip() for name, _, value in lines}
        self.parent = int(self.status["PPid"])

    def receive_descriptors(self) -> dict[int, int]:
        """Returns our number for each of the client's."""
        received: dict[int, int] = {}
        while True:
            number, rights, _, _ = self.line.recvmsg(32, socket.CMSG_SPACE(4))
            if number == b"end":
                return received
            if not rights:
                raise ConnectionError("a descriptor did not arrive")
            received[int(number)] = array.array("i", rights[0][2])[0]

    def oom_score(self) -> bytes:
        return read(self.pid, "oom_score_adj")

    def objection(self) -> str | None:
        """What a running process cannot take over."""
        stack = resource.RLIMIT_STACK
        if resource.prlimit(self.pid, stack)[0] != resource.getrlimit(stack)[0]:
            return "they have another stack limit"
        if read(self.pid, "cgroup") != read("self", "cgroup"):
            return "they have a cgroup of their own"
        return None

    def moved(self, ours: int) -> int:
        """A descriptor of ours, out of the way of the client's numbers."""
        copy = fcntl.fcntl(ours, fcntl.F_DUPFD_CLOEXEC, max(self.descriptors) + 1)
        os.close(ours)
        return copy

    def take_descriptors(self) -> None:
        self.line = socket.socket(fileno=self.moved(self.line.detach()))
        for number, ours in [(number, self.moved(fd)) for number, fd in self.descriptors.items()]:
            os.dup2(ours, number)
            os.close(ours)

    def take_signals(self) -> None:
        ignored = signals_in(self.status["SigIgn"])
        for number in signal.valid_signals():
            if number in ignored:
                signal.signal(number, signal.SIG_IGN)
            elif signal.getsignal(number) == signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, signals_in(self.status["SigBlk"]))

    def take_state(self) -> None:
        """All that a process inherits, but for its environment."""
        os.chdir(f"/proc/{self.pid}/cwd")
        os.umask(int(self.status["Umask"], 8))
        group = os.getpgid(self.pid)
        os.setpgid(0, 0 if group == self.pid else group)
        os.sched_setaffinity(0, os.sched_getaffinity(self.pid))
        os.setpriority(os.PRIO_PROCESS, 0, os.getpriority(os.PRIO_PROCESS, self.pid))
        with contextlib.suppress(PermissionError), open("/proc/self/oom_score_adj", "wb") as file:
            file.write(self.oom_score())
        self.take_descriptors()
        for kind in LIMITS:
            resource.setrlimit(kind, resource.prlimit(self.pid, kind))
        self.take_signals()

    def release(self) -> None:
        """Tells it that we have taken over. If it stays, each of us ends when the other does."""
        self.line.send(b"%d" % os.getpid())
        if self.mode != "stay":
            self.line.close()
            return
        number = self.line.detach()
        os.set_inheritable(number, True)
        fcntl.fcntl(number, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(number, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(number, fcntl.F_SETFL, os.O_ASYNC)

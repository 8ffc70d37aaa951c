"""Lets `sray stack` read this process's Python stacks; inspect/dumps.c is the other side.

A thread waits for a signal that is sent to it alone, so none of the program's calls is interrupted.
"""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import faulthandler
import functools
import os
import signal
import threading

DUMP, DUMP_UNLOCKED = signal.SIGRTMAX - 2, signal.SIGRTMAX - 1
PR_SET_PTRACER = 0x59616D61


def dump(file: int) -> None:
    """This holds the interpreter's lock, so no frame changes meanwhile."""
    lines = [f"tid {t.ident:#018x} {t.native_id}" for t in threading.enumerate() if t.ident]
    lines += [f"rank {os.environ['RANK']}"] if os.environ.get("RANK", "").isdecimal() else []
    os.write(file, "".join(line + "\n" for line in lines).encode())
    faulthandler.dump_traceback(file)
    os.write(file, b"\nend\n")


def serve(file: int) -> None:
    with contextlib.suppress(OSError), open("/proc/thread-self/comm", "w") as name:
        name.write("sray-stacks")
    while True:
        signal.sigwait([DUMP])
        with contextlib.suppress(Exception):  # the disk is full; the reader says what it lacks
            dump(file)


def allow_tracer() -> None:
    """Under Yama, only a process that is named, and those that it starts, may read C stacks."""
    with contextlib.suppress(OSError, ValueError):
        agent = int(os.readlink(os.environ["SRAY_FOLDER"] + "/tracer"))
        ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_ulong(agent), 0, 0, 0)


def silence(file: int) -> None:
    """A forked child keeps the handlers, and must not write in its parent's name."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, file, inheritable=False)
    os.close(nowhere)


@functools.cache
def start() -> int:
    """Returns the file that the stacks go to."""
    folder = os.environ["SRAY_FOLDER"] + "/stacks"
    with contextlib.suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    path = f"{folder}/{os.getpid()}-{os.urandom(4).hex()}.dump"
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    os.register_at_fork(after_in_child=functools.partial(silence, file))
    allow_tracer()
    if signal.getsignal(DUMP_UNLOCKED) == signal.SIG_DFL:
        faulthandler.register(DUMP_UNLOCKED, file)

    before = signal.pthread_sigmask(
        signal.SIG_BLOCK, set(map(int, signal.valid_signals())) - {DUMP_UNLOCKED}
    )
    try:
        _thread.start_new_thread(serve, (file,))  # which threading.enumerate() does not show
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    return file


def dump_at_sigterm() -> None:
    """Slurm's signal reaches every process at once, so nobody has time to ask."""
    faulthandler.register(signal.SIGTERM, start(), chain=True)
    signal.siginterrupt(signal.SIGTERM, True)  # as it was; or a wait for a lock would go on

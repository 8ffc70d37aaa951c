"""Lets `sray stack` read this process's Python stacks; inspect/dumps.c is the other side.

A thread waits for a signal that is sent to it alone, so none of the program's calls is interrupted.
"""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import faulthandler
import functools
import gc
import itertools
import os
import signal
import sys
import threading
from types import FrameType
from typing import Any

DUMP, DUMP_UNLOCKED = signal.SIGRTMAX - 2, signal.SIGRTMAX - 1
PR_SET_PTRACER = 0x59616D61
MOST_FRAMES, MOST_TASKS = 200, 1000


def coroutine_frames(coroutine: Any) -> list[FrameType]:
    """Ray's own coroutines are Cython's, which have no frame and await through a wrapper."""
    frames: list[FrameType] = []
    while coroutine is not None:
        if type(coroutine).__name__ == "coroutine_wrapper":
            coroutine = next(iter(gc.get_referents(coroutine)), None)
        if frame := getattr(coroutine, "cr_frame", None):
            frames.insert(0, frame)
        coroutine = getattr(coroutine, "cr_await", None)
    return frames


def suspended_tasks() -> dict[int, list[FrameType]]:
    """An async actor waits in no thread. asyncio has no public list of every loop's tasks."""
    module = sys.modules.get("asyncio.tasks")
    tasks: Any = getattr(module, "_scheduled_tasks", None) or getattr(module, "_all_tasks", ())
    with contextlib.suppress(RuntimeError):  # the set has changed meanwhile
        waiting = [t.get_coro() for t in itertools.islice(tasks, MOST_TASKS) if not t.done()]
        return {id(c): coroutine_frames(c) for c in waiting if not getattr(c, "cr_running", True)}
    return {}


def dump(file: int) -> None:
    """In faulthandler's format, with the main thread last. The first line shows it has begun."""
    os.write(file, b"begin\n")
    lines = [f"tid {t.ident:#x} {t.native_id}" for t in threading.enumerate() if t.ident]
    lines += [f"rank {os.environ['RANK']}"] if os.environ.get("RANK", "").isdecimal() else []
    stacks = suspended_tasks()
    main = threading.main_thread().ident
    for ident, top in sorted(sys._current_frames().items(), key=lambda item: item[0] == main):
        stacks[ident] = [top]
        while len(stacks[ident]) < MOST_FRAMES and (caller := stacks[ident][-1].f_back):
            stacks[ident].append(caller)
    for ident, frames in stacks.items():
        lines.append(f"Thread {ident:#x}")
        lines += [
            f'  File "{f.f_code.co_filename}", line {f.f_lineno} in {f.f_code.co_name}'
            for f in frames
        ]
    os.write(file, ("\n".join(lines) + "\nend\n").encode(errors="backslashreplace"))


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
    """Slurm's signal reaches every process at once, so nobody has time to ask. A handler in C would
    read frames that other threads are changing, and could crash."""
    file, rays_own = start(), signal.getsignal(signal.SIGTERM)
    if not callable(rays_own):
        return

    @functools.wraps(rays_own)
    def handle(number: int, frame: FrameType | None) -> None:
        with contextlib.suppress(Exception):
            dump(file)
        rays_own(number, frame)

    signal.signal(signal.SIGTERM, handle)

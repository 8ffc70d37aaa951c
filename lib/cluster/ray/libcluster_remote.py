"""What else runs on Ray's workers: the driver service, and the user's Python functions."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import hashlib
import importlib
import json
import pickle
import signal
import sys
import traceback
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import ray

LARGE_RESULT = 128 << 10  # Ray itself sends anything under 100 KB to the caller


@dataclass
class Program:
    """How to run the driver's program again, and how its workers reach the driver."""

    folder: str
    library_path: list[str]
    limits: dict[int, int]  # the soft ones
    path: str = ""
    original: str = ""  # the same file for as long as the driver lives, but only on its node
    digest: str = ""
    arguments: list[bytes] = field(default_factory=list)
    wrapper: list[bytes] = field(default_factory=list)
    entry: tuple[int, str] | None = None  # an address, and the library that has it
    preload: str = ""  # libcluster itself, if there is an entry
    libraries: list[str] = field(default_factory=list)
    address: tuple[str, int] = ("", 0)
    worker_secret: bytes = b""
    driver_secret: bytes = b""
    bind: bool = True
    nodes: dict[str, tuple[str, int]] = field(default_factory=dict)  # name and CPUs, by node_key()


def node_key(node_id: str) -> str:
    """Short, because every lease carries those of all the nodes."""
    return node_id[:12]


class DriverService:
    """An actor beside the bridge, for what the holders of leases need from it."""

    def __init__(self) -> None:
        self.nodes: dict[str, tuple[str, int]] = {}
        self.pauses: defaultdict[bytes, asyncio.Event] = defaultdict(asyncio.Event)
        self.output: asyncio.Queue[tuple[int, bytes]] = asyncio.Queue(maxsize=64)

    async def set_nodes(self, nodes: dict[str, tuple[str, int]]) -> None:
        self.nodes = nodes

    async def find_node(self, key: str) -> tuple[str, int]:
        """Waits until the bridge has seen the node, and named it."""
        while key not in self.nodes:
            await asyncio.sleep(0.05)
        return self.nodes[key]

    async def read(self, path: str) -> bytes:
        with open(path, "rb") as file:
            return file.read()

    async def pause(self, key: bytes) -> None:
        await self.pauses[key].wait()
        del self.pauses[key]

    async def resume(self, key: bytes) -> None:
        self.pauses[key].set()

    async def write(self, stream: int, text: bytes) -> None:
        await self.output.put((stream, text))

    async def take_output(self) -> list[tuple[int, bytes]]:
        first = await self.output.get()
        return [first, *(self.output.get_nowait() for _ in range(self.output.qsize()))]


def digest_of(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def apply(target: str, as_json: bool, arguments: tuple[Any, ...]) -> bytes:
    module, name = target.split(":")
    function: Any = functools.reduce(getattr, name.split("."), importlib.import_module(module))
    if as_json:
        return json.dumps(function(*(json.loads(bytes(text)) for text in arguments))).encode()
    result = function(*map(bytes, arguments))
    if result is None or isinstance(result, str):
        return (result or "").encode()
    try:
        return memoryview(result).tobytes()
    except TypeError:
        kind = type(result).__name__
        raise TypeError(f"{target} returned {kind}; return bytes, or call it with JSON") from None


class Expired(BaseException):
    """Not an Exception, so that the user's own handlers let it pass."""


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Ray runs a task in its worker's main thread. The signal repeats, lest it be swallowed."""

    def expire(*_: Any) -> None:
        raise Expired

    before = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, max(seconds, 1e-6), 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def call(
    target: str, as_json: bool, timeout: float, search_path: list[str], *arguments: Any
) -> tuple[Any, Any]:
    """Runs one of the user's functions. Its exception goes back as text, which always pickles.

    Returns a small result, or else where a large one is, and that, which Ray leaves on this node.
    The first is None if it ran out of time.
    """
    sys.path += [folder for folder in search_path if folder not in sys.path]
    try:
        with time_limit(timeout) if timeout else contextlib.nullcontext():
            result = apply(target, as_json, arguments)
    except Expired:
        return None, None
    except Exception:
        raise RuntimeError(traceback.format_exc().rstrip()) from None
    if len(result) < LARGE_RESULT:
        return result, None
    node = node_key(ray.get_runtime_context().get_node_id())
    return (len(result), node), pickle.PickleBuffer(result)

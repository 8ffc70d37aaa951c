"""What else runs on Ray's workers: the driver service, a node's files and objects, and Python."""

from __future__ import annotations

import asyncio
import contextlib
import ctypes
import functools
import hashlib
import importlib
import json
import os
import sys
import traceback
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import ray


@dataclass
class Program:
    """How to run the driver's program again, and how its workers reach the driver."""

    path: str
    original: str  # the same file for as long as the driver lives, but only on its node
    digest: str
    folder: str
    library_path: list[str]
    arguments: list[bytes] = field(default_factory=list)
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
        self.objects: dict[int, list[Any]] = {}
        self.nodes: dict[str, tuple[str, int]] = {}
        self.pauses: defaultdict[bytes, asyncio.Event] = defaultdict(asyncio.Event)
        self.output: asyncio.Queue[tuple[int, bytes]] = asyncio.Queue(maxsize=64)

    async def keep(self, name: int, boxed_reference: list[Any]) -> None:
        self.objects[name] = boxed_reference

    async def forget(self, name: int) -> None:
        self.objects.pop(name, None)

    async def find(self, name: int) -> list[Any]:
        return self.objects[name]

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


def memory_file(content: Any) -> int:
    """Returns a descriptor that is not open for writing, as exec demands."""
    with open(os.memfd_create("libcluster"), "wb") as file:
        file.write(content)
        file.flush()
        return os.open(f"/proc/self/fd/{file.fileno()}", os.O_RDONLY)


def path_of(descriptor: int) -> str:
    return f"/proc/{os.getpid()}/fd/{descriptor}"


def local_files(program: Program, service: Any) -> tuple[str, dict[str, str]]:
    """Returns the program's path on this node, and those of its libraries if it needs telling.

    What the node lacks is copied into memory, once for each Ray worker, so nothing is left behind
    and no folder has to allow execution.
    """
    cache = vars(sys).setdefault("libcluster_files", {})  # this module is unpickled for each task
    if program.worker_secret not in cache:

        def copy(path: str) -> str:
            return path_of(memory_file(ray.get(service.read.remote(path))))

        usable = os.access(program.path, os.R_OK | os.X_OK)
        same = usable and digest_of(program.path) == program.digest
        libraries = {}
        if not same or not all(map(os.path.exists, program.libraries)):
            for path in program.libraries:
                libraries[os.path.basename(path)] = path if os.path.exists(path) else copy(path)
        cache[program.worker_secret] = program.path if same else copy(program.original), libraries
    files: tuple[str, dict[str, str]] = cache[program.worker_secret]
    return files


def address_of(view: memoryview) -> int:
    """ctypes gives the address only of what is writable, so this asks the interpreter."""
    py_buffer = (ctypes.c_size_t * 16)()  # its first field is the address
    ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(view), py_buffer, 0)
    address: int = py_buffer[0]
    ctypes.pythonapi.PyBuffer_Release(py_buffer)
    return address


def place_in_store(view: memoryview) -> tuple[str, int] | None:
    """Finds the file and offset behind an object, so that a worker can map the same pages.

    Ray documents none of this. Its clients close the store's file once they have mapped it, but
    the raylet, which is their parent, keeps it open.
    """
    address = address_of(view)
    with open("/proc/self/maps", errors="replace") as maps:
        for line in maps:
            span, _, offset, device, inode = line.split()[:5]
            start, end = (int(bound, 16) for bound in span.split("-"))
            if start <= address < end:
                break
        else:
            return None
    wanted = os.makedev(*(int(part, 16) for part in device.split(":"))), int(inode)
    with contextlib.suppress(OSError), os.scandir(f"/proc/{os.getppid()}/fd") as entries:
        for entry in entries:
            with contextlib.suppress(OSError):
                if address % 16 == 0 and (entry.stat().st_dev, entry.stat().st_ino) == wanted:
                    return entry.path, int(offset, 16) + address - start
    return None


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


def call(target: str, as_json: bool, search_path: list[str], *arguments: Any) -> bytes:
    """Runs one of the user's functions. Its exception goes back as text, which always pickles."""
    sys.path += [folder for folder in search_path if folder not in sys.path]
    try:
        return apply(target, as_json, arguments)
    except Exception:
        raise RuntimeError(traceback.format_exc().rstrip()) from None

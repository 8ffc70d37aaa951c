"""The Ray actor behind a node's store: it holds the segments, and runs the store's process.

A segment is one large object in Ray's object store, which libcluster divides by itself. Ray counts
it, and neither moves nor spills it while it is mapped here. An object for each result would cost a
copy and a trip through Python, which is more than many tasks take.
"""

from __future__ import annotations

import contextlib
import ctypes
import glob
import mmap
import os
import pickle
import shutil
import socket
import tempfile
import threading
from dataclasses import dataclass
from typing import Any

import ray
from libcluster_launch import Launcher, reap
from libcluster_remote import Program

FOLDER_PREFIX = "libcluster-"
MOST_AT_ONCE = 1 << 30  # that Linux reads or writes


def address_of(view: memoryview) -> int:
    """ctypes gives the address only of what is writable, so this asks the interpreter."""
    py_buffer = (ctypes.c_size_t * 16)()  # its first field is the address
    ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(view), py_buffer, 0)
    address: int = py_buffer[0]
    ctypes.pythonapi.PyBuffer_Release(py_buffer)
    return address


def place_in_store(view: memoryview) -> tuple[str, int] | None:
    """Finds the file and offset behind an object, so that others can map the same pages.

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


def spill_folder(labels: dict[str, str]) -> str:
    """The node's own, if sray has started it."""
    job = f"job-{labels.get('sray/job')}-{labels.get('sray/node')}"
    link = os.path.join(os.environ.get("SRAY_FOLDER", os.devnull), job, "spill")
    return os.path.realpath(link) if os.path.isdir(link) else os.environ.get("TMPDIR") or "/var/tmp"


def remove_abandoned_folders(parent: str) -> None:
    """Those of this node's stores that were killed. Their names hold a pid."""
    prefix = os.path.join(parent, f"{FOLDER_PREFIX}{socket.gethostname()}-")
    for folder in glob.glob(glob.escape(prefix) + "[0-9]*.*"):
        pid = folder[len(prefix) :].partition(".")[0]
        with contextlib.suppress(OSError):
            is_ours = pid.isdigit() and os.lstat(folder).st_uid == os.getuid()
            if is_ours and not os.path.exists(f"/proc/{pid}"):
                shutil.rmtree(folder)


@dataclass
class Segment:
    descriptor: int
    offset: int = 0
    pins: Any = None
    path: str = ""


def segment_in_memory(size: int) -> Segment:
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | getattr(mmap, "MAP_POPULATE", 0)
    # As a PickleBuffer it is laid in the store as it is. These zeroes take no memory of their own.
    reference = ray.put(pickle.PickleBuffer(mmap.mmap(-1, size, flags, mmap.PROT_READ)))
    view = memoryview(ray.get(reference))
    if place := place_in_store(view):
        return Segment(os.open(place[0], os.O_RDWR), place[1], (reference, view))
    descriptor = os.memfd_create("libcluster-object")
    os.ftruncate(descriptor, size)
    return Segment(descriptor)


class Store:
    def __init__(self, program: Program, service: Any, labels: dict[str, str]) -> None:
        self.program, self.service, self.parent = program, service, spill_folder(labels)
        self.segments: dict[int, Segment] = {}
        self.lifeline = os.pipe()  # workers watch it, lest they use memory that is no longer ours
        self.folder = ""
        self.lock = threading.Lock()
        self.has_stopped = False

    def run(self, name: int) -> None:
        """Returns once the driver has hung up on its process, or that has died."""
        with contextlib.ExitStack() as stack:
            stack.callback(self.stop)
            launcher = Launcher(self.program, self.service, stack)
            if driver := launcher.connect(name, ""):
                with driver:
                    settings = {"CLUSTER_WORKER_STORE": str(os.getpid())}
                    pid = launcher.spawn(settings, [1, 2, driver.fileno()])
                reap(pid)

    def stop(self) -> None:
        with self.lock:
            if not self.has_stopped:
                os.close(self.lifeline[1])
            self.has_stopped = True
            shutil.rmtree(self.folder, ignore_errors=True)

    def segment_on_disk(self, size: int) -> Segment:
        with self.lock:
            if not self.folder and not self.has_stopped:
                remove_abandoned_folders(self.parent)
                prefix = f"{FOLDER_PREFIX}{socket.gethostname()}-{os.getpid()}."
                self.folder = tempfile.mkdtemp(prefix=prefix, dir=self.parent)
            descriptor, path = tempfile.mkstemp(dir=self.folder or os.devnull)
        try:
            os.posix_fallocate(descriptor, 0, size)  # so that no write through a mapping can fail
        except OSError:
            os.close(descriptor)
            os.unlink(path)
            raise
        return Segment(descriptor, path=path)

    def add(self, name: int, size: int, on_disk: bool) -> list[int] | str:
        """Returns what a struct segment_file lacks, or why there is no room."""
        try:
            segment = self.segment_on_disk(size) if on_disk else segment_in_memory(size)
        except OSError as error:
            return f"{self.parent} cannot take {(size >> 20) + 1} MiB more: {error.strerror}"
        except ray.exceptions.RayError as error:
            return str(error)
        self.segments[name] = segment
        return [segment.offset, os.getpid(), segment.descriptor, self.lifeline[0]]

    def drop(self, name: int) -> None:
        segment = self.segments.pop(name)
        if segment.path:  # which frees its blocks, though idle workers may still have it mapped
            os.ftruncate(segment.descriptor, 0)
            os.unlink(segment.path)
        os.close(segment.descriptor)

    def read(self, name: int, offset: int, size: int) -> Any:
        """For Python calls, which take it from Ray as they would any object."""
        segment = self.segments[name]
        start = segment.offset + offset
        skip = start % mmap.ALLOCATIONGRANULARITY
        pages = mmap.mmap(segment.descriptor, skip + size, prot=mmap.PROT_READ, offset=start - skip)
        return pickle.PickleBuffer(memoryview(pages)[skip:])

    def write(self, name: int, offset: int, size: int, result: Any) -> None:
        """Takes over a Python call's result."""
        segment, view = self.segments[name], memoryview(result)
        if view.nbytes != size:
            raise ValueError("Ray has made it again, with another size")
        done, start = 0, segment.offset + offset
        while done < size:
            done += os.pwrite(segment.descriptor, view[done : done + MOST_AT_ONCE], start + done)
        os.pwrite(segment.descriptor, b"\0", start + size)

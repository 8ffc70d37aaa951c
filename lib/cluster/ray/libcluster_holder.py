"""The Ray task behind a lease. Ray gets it by value, so no node needs this file."""

from __future__ import annotations

import contextlib
import os
import selectors
import signal
import socket
import struct
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import ray
from libcluster_remote import Program, local_files, memory_file, node_key, path_of, place_in_store

# These follow protocol.h.
HEADER = "=IIQ"
HELLO = "=Q128s"
HOLDER_REQUEST = "=I4xQ"
FRAME_BRIDGE, FRAME_HELLO = 1, 2
MAP, UNMAP, WAITING, RESUMED = range(4)

GPU_MASKS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")
CONNECT_SECONDS = 30


class Holder:
    """The Ray task that holds one lease, and runs and serves its native workers.

    Ray lends out a task's CPUs while its main thread is in ray.get(). So the main thread calls
    that only when every worker is waiting, and other threads do all the rest.
    """

    def __init__(
        self, program: Program, service: Any, lease: int, node_id: str, cpus: float
    ) -> None:
        self.program, self.service, self.lease = program, service, lease
        self.node_key, self.cpus = node_key(node_id), cpus
        self.node, self.node_cpus = program.nodes.get(self.node_key, ("", 0))
        self.changed = threading.Condition()
        self.waiting: dict[int, bool] = {}  # for each living worker
        self.pause: bytes | None = None
        self.failure: Exception | None = None
        self.finished = False

    def environment(self, library_folders: list[str]) -> dict[str, str]:
        gpus = ",".join(ray.get_runtime_context().get_accelerator_ids().get("GPU", []))
        inherited = os.environ.get("LD_LIBRARY_PATH", "").split(":")
        folders = [*self.program.library_path, *inherited, *library_folders]
        return {
            **os.environ,
            **({} if gpus else dict.fromkeys(GPU_MASKS, "")),
            "LD_LIBRARY_PATH": ":".join(filter(None, dict.fromkeys(folders))),
            "OMP_NUM_THREADS": str(max(int(self.cpus), 1)),
            "CLUSTER_WORKER": str(os.getpid()),
            "CLUSTER_WORKER_NODE": self.node,
            "CLUSTER_WORKER_GPUS": gpus,
            "CLUSTER_WORKER_HOLDER": "1",
            "CLUSTER_WORKER_BIND": str(int(self.cpus) if self.program.bind else 0),
            "CLUSTER_WORKER_NODE_CPUS": str(self.node_cpus),
        }

    def connect(self) -> socket.socket | None:
        """Returns None if the driver no longer wants the worker."""
        program = self.program
        hello = struct.pack(HELLO, self.lease, self.node.encode())
        try:
            driver = socket.create_connection(program.address, CONNECT_SECONDS)
        except OSError as error:
            host, port = program.address
            raise OSError(
                f"cannot reach the driver at {host} port {port}: {error}; "
                "if a firewall is in the way, set CLUSTER_PORT to an open port"
            ) from None
        with driver, contextlib.suppress(ConnectionError):
            driver.settimeout(None)
            driver.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            driver.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            driver.sendall(
                program.worker_secret + struct.pack(HEADER, FRAME_HELLO, len(hello), 0) + hello
            )
            reply = driver.recv(len(program.driver_secret), socket.MSG_WAITALL)
            if reply == program.driver_secret:
                return driver.dup()
        return None

    def spawn(self, path: str, environment: dict[str, str], descriptors: list[int]) -> int:
        """Starts a worker whose descriptors 1, 2, ... are these."""
        actions: list[tuple[Any, ...]] = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)]
        actions += [(os.POSIX_SPAWN_DUP2, fd, place) for place, fd in enumerate(descriptors, 1)]
        python_ignores = (signal.SIGPIPE, signal.SIGXFSZ)
        return os.posix_spawn(
            path,
            self.program.arguments,
            environment,
            file_actions=actions,
            setsigmask=(),
            setsigdef=python_ignores,
        )

    def note(self, worker: int, waiting: bool | None) -> None:
        """None means that the worker has gone."""
        with self.changed:
            if waiting is None:
                del self.waiting[worker]
            else:
                self.waiting[worker] = waiting
            if self.pause and not self.all_waiting():
                self.service.resume.remote(self.pause)
                self.pause = None
            self.changed.notify()

    def all_waiting(self) -> bool:
        return bool(self.waiting) and all(self.waiting.values())

    def locate(self, name: int, pins: contextlib.ExitStack) -> bytes:
        try:
            (reference,) = ray.get(self.service.find.remote(name))
            view = pins.enter_context(memoryview(ray.get(reference)))
            place = place_in_store(view)
            if place is None:
                copy = memory_file(view)
                pins.callback(os.close, copy)
                place = path_of(copy), 0
        except Exception as error:
            place = str(error), -1
        return struct.pack("=q", place[1]) + place[0].encode(errors="replace")[:1000]

    def serve(self, worker: int, channel: socket.socket) -> None:
        pins: defaultdict[int, contextlib.ExitStack] = defaultdict(contextlib.ExitStack)
        with channel, contextlib.suppress(ConnectionError):
            while request := channel.recv(struct.calcsize(HOLDER_REQUEST)):
                verb, name = struct.unpack(HOLDER_REQUEST, request)
                if verb == MAP:
                    channel.send(self.locate(name, pins[name]))
                elif verb == UNMAP and name in pins:
                    pins.pop(name).close()
                elif verb in (WAITING, RESUMED):
                    self.note(worker, verb == WAITING)
        for pin in pins.values():
            pin.close()
        with contextlib.suppress(ChildProcessError):  # Ray's workers may ignore SIGCHLD
            os.waitpid(worker, 0)
        self.note(worker, None)

    def relay(self, streams: dict[int, int], stop: int) -> None:
        """Forwards the workers' output. A task's own children may hold the pipes for ever."""
        with selectors.DefaultSelector() as selector:
            for pipe in (*streams, stop):
                selector.register(pipe, selectors.EVENT_READ)
            while pipes := [key.fd for key, _ in selector.select() if key.fd != stop]:
                for pipe in pipes:
                    ray.get(self.service.write.remote(streams[pipe], os.read(pipe, 1 << 16)))

    @contextlib.contextmanager
    def output(self) -> Iterator[list[int]]:
        """Gives the descriptors for the workers' stdout and stderr."""
        out, err, stop = os.pipe(), os.pipe(), os.pipe()
        relay = threading.Thread(target=self.relay, args=({out[0]: 1, err[0]: 2}, stop[0]))
        relay.start()
        try:
            yield [out[1], err[1]]
        finally:
            os.write(stop[1], b".")
            relay.join()
            for descriptor in (*out, *err, *stop):
                os.close(descriptor)

    def start_workers(self, width: int, stack: contextlib.ExitStack) -> list[threading.Thread]:
        if not self.node:  # it joined after the lease was asked for
            self.node, self.node_cpus = ray.get(self.service.find_node.remote(self.node_key))
        path, libraries = local_files(self.program, self.service)
        scratch = os.environ.get("RAY_TMPDIR")  # which goes with the cluster, however that ends
        folders = (
            [stack.enter_context(tempfile.TemporaryDirectory(dir=scratch))] if libraries else []
        )
        for name, target in libraries.items():
            os.symlink(target, os.path.join(folders[0], name))
        with contextlib.suppress(OSError):
            os.chdir(self.program.folder)
        environment, output = self.environment(folders), stack.enter_context(self.output())
        threads = []
        for _ in range(width):
            if (driver := self.connect()) is None:
                break
            channel, its_channel = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with driver, its_channel:
                descriptors = [*output, driver.fileno(), its_channel.fileno()]
                worker = self.spawn(path, environment, descriptors)
            self.note(worker, False)
            threads.append(threading.Thread(target=self.serve, args=(worker, channel)))
            threads[-1].start()
        return threads

    def supervise(self, width: int) -> None:
        """Workers end with the thread that started them, so this one stays until they have."""
        try:
            with contextlib.ExitStack() as stack:
                for thread in self.start_workers(width, stack):
                    thread.join()
        except Exception as error:
            self.failure = error
        with self.changed:
            self.finished = True
            self.changed.notify()

    def hold(self, width: int) -> str:
        """Returns why the workers could not start, or nothing once they have ended."""
        threading.Thread(target=self.supervise, args=(width,)).start()
        while True:
            with self.changed:
                self.changed.wait_for(lambda: self.finished or self.all_waiting())
                if self.finished:
                    return (
                        f"no worker starts on {self.node}: {self.failure}" if self.failure else ""
                    )
                key = self.pause = os.urandom(16)
            ray.get(self.service.pause.remote(key))


def hold(program: Program, service: Any, lease: int, width: int, cpus: float) -> str:
    node_id = ray.get_runtime_context().get_node_id()
    return Holder(program, service, lease, node_id, cpus).hold(width)

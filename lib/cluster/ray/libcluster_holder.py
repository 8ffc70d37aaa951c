"""The Ray task behind a lease. Ray gets it by value, so no node needs this file."""

from __future__ import annotations

import contextlib
import os
import selectors
import socket
import struct
import threading
from collections.abc import Iterator
from typing import Any

import ray
from libcluster_launch import Launcher, reap
from libcluster_remote import Program, node_key

VERB = "=I"  # an enum holder_verb, of protocol.h
LEND, TAKE_BACK, ADD_WORKER = range(3)

GPU_MASKS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")


class Holder:
    """The Ray task that holds one lease, and runs and serves its native workers.

    Ray lends out a task's CPUs while its main thread is in ray.get(). So the main thread calls
    that only when the driver says so, and other threads do all the rest.
    """

    def __init__(
        self, program: Program, service: Any, lease: int, node_id: str, cpus: float
    ) -> None:
        self.program, self.service, self.lease = program, service, lease
        self.node_key, self.cpus = node_key(node_id), cpus
        self.node, self.node_cpus = program.nodes.get(self.node_key, ("", 0))
        self.changed = threading.Condition()
        self.pause: bytes | None = None  # while its CPUs are lent
        self.failure: Exception | None = None
        self.finished = False

    def settings(self) -> dict[str, str]:
        gpus = ",".join(ray.get_runtime_context().get_accelerator_ids().get("GPU", []))
        return {
            **({} if gpus else dict.fromkeys(GPU_MASKS, "")),
            "OMP_NUM_THREADS": str(max(int(self.cpus), 1)),
            "CLUSTER_WORKER": str(os.getpid()),
            "CLUSTER_WORKER_NODE": self.node,
            "CLUSTER_WORKER_GPUS": gpus,
            "CLUSTER_WORKER_HOLDER": "1",
            "CLUSTER_WORKER_BIND": str(int(self.cpus) if self.program.bind else 0),
            "CLUSTER_WORKER_NODE_CPUS": str(self.node_cpus),
        }

    def lend(self, lent: bool) -> None:
        with self.changed:
            if self.pause and not lent:
                self.service.resume.remote(self.pause)
            self.pause = (self.pause or os.urandom(16)) if lent else None
            self.changed.notify()

    def listen(self, launcher: Launcher, worker: int, channel: socket.socket) -> None:
        """A worker's channel is also that of those which its monitor forks."""
        with channel, contextlib.suppress(ConnectionError):
            while packet := channel.recv(struct.calcsize(VERB)):
                if (verb := struct.unpack(VERB, packet)[0]) == ADD_WORKER:
                    self.add_worker(launcher, channel)
                else:
                    self.lend(verb == LEND)
        reap(worker)

    def add_worker(self, launcher: Launcher, channel: socket.socket) -> None:
        """If this fails, the driver asks for another lease."""
        with contextlib.suppress(OSError):
            if driver := launcher.connect(self.lease, self.node):
                with driver:
                    socket.send_fds(channel, [b"."], [driver.fileno()])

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

    def start_workers(self, width: int, stack: contextlib.ExitStack) -> None:
        """Closing `stack` waits for them."""
        if not self.node:  # it joined after the lease was asked for
            self.node, self.node_cpus = ray.get(self.service.find_node.remote(self.node_key))
        launcher, settings = Launcher(self.program, self.service, stack), self.settings()
        output = stack.enter_context(self.output())
        for _ in range(width):
            if (driver := launcher.connect(self.lease, self.node)) is None:
                break
            channel, its_channel = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with driver, its_channel:
                descriptors = [*output, driver.fileno(), its_channel.fileno()]
                worker = launcher.spawn_worker(settings, descriptors)
            thread = threading.Thread(target=self.listen, args=(launcher, worker, channel))
            thread.start()
            stack.callback(thread.join)

    def supervise(self, width: int) -> None:
        """Workers end with the thread that started them, so this one stays until they have."""
        try:
            with contextlib.ExitStack() as stack:
                self.start_workers(width, stack)
        except Exception as error:
            self.failure = error
        self.finished = True
        self.lend(False)

    def hold(self, width: int) -> str:
        """Returns why the workers could not start, or nothing once they have ended."""
        threading.Thread(target=self.supervise, args=(width,)).start()
        while True:
            with self.changed:
                self.changed.wait_for(lambda: self.finished or self.pause)
                key = self.pause
            if key is None:
                return f"no worker starts on {self.node}: {self.failure}" if self.failure else ""
            ray.get(self.service.pause.remote(key))


def hold(program: Program, service: Any, lease: int, width: int, cpus: float) -> str:
    node_id = ray.get_runtime_context().get_node_id()
    return Holder(program, service, lease, node_id, cpus).hold(width)

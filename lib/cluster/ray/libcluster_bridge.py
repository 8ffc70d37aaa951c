"""The Ray driver behind a C driver: it takes leases, starts stores and calls Python for it.

It is the C driver's child, and ends when their socket does. provider.c is the other side.
"""

from __future__ import annotations

import contextlib
import functools
import json
import logging
import os
import queue
import resource
import signal
import socket
import struct
import sys
import threading
import time
from typing import TYPE_CHECKING, Any, Callable, NoReturn

import libcluster_holder as holder
import libcluster_launch as launch
import libcluster_remote as remote
import libcluster_store as store
import ray
from libcluster_nodes import View, draining_ids
from libcluster_values import Values
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

if TYPE_CHECKING:
    from concurrent.futures import Future

POLL_SECONDS = 1
DRAIN_POLL_SECONDS = 0.2
FAREWELL_SECONDS = 5
LIMITS = [
    getattr(resource, f"RLIMIT_{name}")
    for name in ("AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "NOFILE", "NPROC", "STACK")
]


class Driver:
    """The connection to the C driver."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.reader = connection.makefile("rb")
        self.lock = threading.Lock()

    def send(self, verb: str, payload: Any, name: int = 0, code: int = 0, more: int = 0) -> None:
        body = json.dumps({"verb": verb, "id": name, "code": code, "more": more}).encode()
        if isinstance(payload, str):
            payload = payload.encode(errors="replace")
        header = struct.pack(
            launch.HEADER, launch.FRAME_BRIDGE, len(body), memoryview(payload).nbytes
        )
        with self.lock, contextlib.suppress(ConnectionError):  # receive() will see the end
            self.connection.sendall(header + body)
            self.connection.sendall(payload)

    def receive(self) -> tuple[dict[str, Any], bytes] | None:
        with contextlib.suppress(ConnectionError):
            header = self.reader.read(struct.calcsize(launch.HEADER))
            if len(header) == struct.calcsize(launch.HEADER):
                _, body_size, size = struct.unpack(launch.HEADER, header)
                body, payload = self.reader.read(body_size), self.reader.read(size)
                if (len(body), len(payload)) == (body_size, size):
                    return json.loads(body), payload
        return None

    def give_up(self, error: BaseException) -> NoReturn:
        self.send("fatal", f"Ray at {os.environ['RAY_ADDRESS']}: {type(error).__name__}: {error}")
        os._exit(1)

    def start_thread(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self.give_up(error)

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread


def describe_surroundings() -> remote.Program:
    """What the bridge has inherited. This comes before ray.init(), which raises a limit."""
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    return remote.Program(
        folder=os.getcwd(),
        library_path=[os.path.abspath(folder) for folder in folders if folder],
        limits={limit: resource.getrlimit(limit)[0] for limit in LIMITS},
    )


@functools.cache
def holder_function(waiting: int) -> Any:
    """Ray delays a function's tasks by seconds once it has more of them than CPUs, even if they
    are waiting. Python escapes that by nesting; holders do not nest, so they change function."""
    # Ray would also end its worker after each task with a GPU, which a holder never touches.
    return ray.remote(max_calls=0)(holder.hold)


class Bridge:
    """Each on_VERB method, here or in Values, handles one of the driver's messages."""

    def __init__(self, driver: Driver, program: remote.Program) -> None:
        self.driver, self.program = driver, program
        self.references: dict[int, Any] = {}  # leases, by the driver's ids
        self.holders: set[Any] = set()  # that have not returned, even if they are released
        self.finished: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.view = View()
        self.view_lock = threading.Lock()
        self.values = Values(self)
        self.home = ray.get_runtime_context().get_node_id()
        here = NodeAffinitySchedulingStrategy(self.home, soft=False)
        service: Any = ray.remote(remote.DriverService)
        self.service = service.options(
            num_cpus=0, max_concurrency=1 << 20, scheduling_strategy=here
        ).remote()

    def report_nodes(self) -> None:
        with self.view_lock:
            before, view = self.view, self.view.refreshed()
            # Nodes are drained one by one. If all are to be, the first must not fail any task.
            while view.draining - before.draining and not view.ending():
                time.sleep(DRAIN_POLL_SECONDS)
                before, view = view, view.refreshed()
            if view != self.view:
                self.view = view
                self.program.nodes = view.for_holders()
                self.report_home()
                self.driver.send("outlook", json.dumps(view.outlook()))
                self.driver.send("nodes", json.dumps(view.totals(leaving=False)))
                self.service.set_nodes.remote(self.program.nodes)

    def report_home(self) -> None:
        for name, node in self.view.named.items():
            if node["NodeID"] == self.home:
                self.driver.send("home", name)
                self.driver.send("spill", os.fsencode(store.spill_folder(node.get("Labels", {}))))

    def watch_nodes(self) -> None:
        """Drains are cheap to ask about, and a task that starts meanwhile may be cut short."""
        while True:
            due = time.monotonic() + POLL_SECONDS * (1 + len(self.view.alive) / 100)
            while time.monotonic() < due:
                time.sleep(DRAIN_POLL_SECONDS)
                if draining_ids() != self.view.draining:
                    break
            self.report_nodes()

    def print_output(self) -> None:
        while True:
            for stream, text in ray.get(self.service.take_output.remote()):
                if not stream:
                    return
                with contextlib.suppress(OSError), open(stream, "wb", closefd=False) as file:
                    file.write(text)

    def report_outcomes(self) -> None:
        """Ray's callbacks run in its own thread, which must not block or call Ray."""
        while True:
            self.finished.get()()

    def when_finished(self, reference: Any, report: Callable[[Future[Any]], None]) -> None:
        def enqueue(future: Future[Any]) -> None:
            self.finished.put(functools.partial(report, future))

        reference.future().add_done_callback(enqueue)

    def on_program(self, payload: bytes, id: int) -> None:
        """The driver's own link outlasts a rebuild, but under valgrind it leads to valgrind."""
        path, link = os.fsdecode(payload), f"/proc/{os.getppid()}/exe"
        self.program.path = os.readlink(link) if path == link else path
        self.program.original = link if os.path.samefile(path, link) else path
        self.program.digest = remote.digest_of(self.program.original)

    def on_argument(self, payload: bytes, id: int) -> None:
        self.program.arguments.append(payload)

    def on_wrapper(self, payload: bytes, id: int) -> None:
        self.program.wrapper.append(payload)

    def on_entry(self, payload: bytes, id: int) -> None:
        """It may have been named already, by a path that no longer leads to it."""
        path, name = os.path.normpath(os.fsdecode(payload)), os.path.basename(os.fsdecode(payload))
        others = [other for other in self.program.libraries if os.path.basename(other) != name]
        self.program.libraries = [*others, path]
        self.program.entry = id, path

    def on_preload(self, payload: bytes, id: int) -> None:
        self.program.preload = os.fsdecode(payload)

    def on_library(self, payload: bytes, id: int) -> None:
        self.program.libraries.append(os.path.abspath(os.fsdecode(payload)))

    def on_listening(
        self, payload: bytes, port: int, worker_secret: str, driver_secret: str, bind: bool
    ) -> None:
        self.program.address = ray.util.get_node_ip_address(), port
        self.program.worker_secret = worker_secret.encode()
        self.program.driver_secret = driver_secret.encode()
        self.program.bind = bind
        self.report_nodes()
        self.driver.start_thread(self.watch_nodes)

    def on_lease(
        self,
        payload: bytes,
        id: int,
        width: int,
        needs: dict[str, float],
        node: str,
        best: str,
        waiting: int,
    ) -> None:
        total = {resource: round(amount * width, 4) for resource, amount in needs.items()}
        name = f"libcluster:{os.path.basename(self.program.path)}".encode(errors="replace").decode()
        options = self.view.options(total, node)
        if best:
            options["scheduling_strategy"] = self.view.placement(best, soft=True)
        try:
            task = holder_function(waiting).options(name=name, max_retries=0, **options)
            reference = task.remote(self.program, self.service, id, width, needs.get("CPU", 0))
        except ValueError as error:
            self.driver.send("ended", f"Ray refuses its needs: {error}", id)
            return
        self.references[id] = reference
        self.holders.add(reference)

        def report(future: Future[Any]) -> None:
            self.holders.discard(reference)
            if self.references.pop(id, None) is None:
                return
            if error := future.exception():
                self.report_nodes()  # first, so that nothing more is asked of a dead node
            reason = f"Ray ended its lease: {error}" if error else future.result()
            self.driver.send("ended", reason or "its lease ended", id)

        self.when_finished(reference, report)

    def on_release(self, payload: bytes, id: int, started: bool) -> None:
        reference = self.references.pop(id, None)
        if reference is not None and not started:
            ray.cancel(reference, recursive=False)

    def run(self) -> None:
        self.driver.start_thread(self.report_outcomes)
        printer = self.driver.start_thread(self.print_output)
        self.driver.send("connected", ray.util.get_node_ip_address())
        while received := self.driver.receive():
            message, payload = received
            name = "on_" + message.pop("verb")
            getattr(self if hasattr(self, name) else self.values, name)(payload, **message)
            del received, payload  # it may be large

        self.values.closing.set()
        # A holder hands over its workers' last output before it returns, and a store cleans up.
        if holders := [*self.holders, *self.values.stopping]:
            ray.wait(holders, num_returns=len(holders), timeout=FAREWELL_SECONDS)
        self.service.write.remote(0, b"")
        printer.join(FAREWELL_SECONDS)
        self.view_lock.acquire()  # for good: a call after ray.shutdown() would connect again


def follow(parent: int) -> None:
    """Covers what the socket cannot: a wait in ray.init(), and a forked copy of the driver."""
    while os.getppid() == parent:
        time.sleep(POLL_SECONDS)
    os._exit(0)


def main(connection: socket.socket) -> None:
    driver, parent = Driver(connection), os.getppid()
    connection.set_inheritable(False)
    driver.start_thread(functools.partial(follow, parent))
    for module in holder, launch, remote, store:
        ray.cloudpickle.register_pickle_by_value(module)
    try:
        program = describe_surroundings()
        ray.init(logging_level=logging.ERROR)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Ray has just taken it over
        # The C program gets each error in a future. Set only now, so that tasks do not inherit it.
        os.environ["RAY_IGNORE_UNHANDLED_ERRORS"] = "1"
        Bridge(driver, program).run()
    except Exception as error:
        driver.give_up(error)
    ray.shutdown()
    sys.stdout.flush()
    os._exit(0)

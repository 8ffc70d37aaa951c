"""The bridge's part in large values: the nodes' stores, and the Python calls that use them."""

from __future__ import annotations

import json
import os
import threading
from typing import TYPE_CHECKING, Any

import libcluster_remote as remote
import ray
from libcluster_store import Store

if TYPE_CHECKING:
    from concurrent.futures import Future

    from libcluster_bridge import Bridge

# From cluster.h.
EINVAL, ENOMEM, ETASK, ECRASHED, EINPUT, ERESOURCES, ECLUSTER = -1, -2, -9, -10, -11, -12, -15
EEXPIRED = -17
STORE_THREADS = 16
LAST_WRITES_SECONDS = 0.5  # for workers to notice that a store has stopped, before Ray reuses it


def lacks_input(error: BaseException) -> bool:
    """The user's own exceptions all come as RuntimeError."""
    if isinstance(error, ray.exceptions.RayTaskError):
        return not isinstance(error.cause, RuntimeError) or isinstance(
            error.cause, ray.exceptions.RayError
        )
    return isinstance(error, (ray.exceptions.ObjectLostError, ray.exceptions.RayActorError))


class Values:
    """All ids are the driver's."""

    def __init__(self, bridge: Bridge) -> None:
        self.bridge, self.send = bridge, bridge.driver.send
        self.store_class: Any = ray.remote(Store)
        self.call: Any = ray.remote(remote.call)
        self.stores: dict[int, Any] = {}
        self.stopping: set[Any] = set()
        self.closing = threading.Event()
        self.calls: dict[int, Any] = {}
        self.objects: dict[int, Any] = {}  # calls' large results, and copies of stored values
        self.spoiled: set[int] = set()  # copies that a call could not get
        self.inputs: list[Any] = []  # of the next call
        self.input_ids: list[int] = []
        self.target = b""

    def on_start_store(self, payload: bytes, id: int, node: str) -> None:
        view = self.bridge.view
        actor = self.stores[id] = self.store_class.options(
            num_cpus=0, max_concurrency=STORE_THREADS, scheduling_strategy=view.placement(node)
        ).remote(
            self.bridge.program, self.bridge.service, view.named.get(node, {}).get("Labels", {})
        )
        self.bridge.when_finished(actor.run.remote(id), lambda _: self.send("store_ended", "", id))

    def on_stop_store(self, payload: bytes, id: int) -> None:
        actor = self.stores.pop(id)
        stopped = actor.stop.remote()
        self.stopping.add(stopped)
        self.bridge.when_finished(stopped, lambda _: self.stopping.discard(stopped))
        threading.Thread(target=self.end_store, args=(actor,), daemon=True).start()

    def end_store(self, actor: Any) -> None:
        if not self.closing.wait(LAST_WRITES_SECONDS):  # after that, Ray ends it with the bridge
            ray.kill(actor)

    def on_add_segment(
        self, payload: bytes, id: int, segment: int, size: int, on_disk: bool
    ) -> None:
        def report(future: Future[Any]) -> None:
            error = future.exception()
            if isinstance(error, ray.exceptions.RayActorError):
                self.send("store_ended", "", id)
            elif error or isinstance(future.result(), str):
                self.send("segment", str(error or future.result()), id, ENOMEM)
            else:
                self.send("segment", json.dumps(future.result()), id)

        self.bridge.when_finished(self.stores[id].add.remote(segment, size, on_disk), report)

    def on_drop_segment(self, payload: bytes, id: int, segment: int, **_: Any) -> None:
        self.stores[id].drop.remote(segment)

    def on_input(self, payload: bytes, id: int, object: int, place: list[int]) -> None:
        if id and (object not in self.objects or object in self.spoiled):
            self.spoiled.discard(object)
            self.objects[object] = self.stores[id].read.remote(*place)
        self.inputs.append(self.objects[object] if object else payload)
        self.input_ids += [object] if id else []

    def on_target(self, payload: bytes) -> None:
        self.target = payload

    def on_call(
        self,
        payload: bytes,
        id: int,
        as_json: bool,
        stored_arg: bool,
        retries: int,
        timeout: float,
        **where: Any,
    ) -> None:
        inputs, stored, self.inputs, self.input_ids = self.inputs, self.input_ids, [], []
        arguments = [inputs.pop(), *inputs] if stored_arg else [payload, *inputs]
        folders = [self.bridge.program.folder, *os.environ.get("PYTHONPATH", "").split(":")]
        search_path = [os.path.abspath(folder) for folder in folders if folder]
        has_objects = any(isinstance(argument, ray.ObjectRef) for argument in arguments)
        try:
            target = self.target.decode()
            options = self.bridge.view.options(**where)
            task = self.call.options(name=target, max_retries=retries, num_returns=2, **options)
            self.calls[id], large = task.remote(target, as_json, timeout, search_path, *arguments)
        except UnicodeDecodeError:
            self.send("done", "has a name that is not UTF-8", id, EINVAL)
            return
        except ValueError as error:
            self.send("done", f"cannot run: Ray refuses its needs: {error}", id, ERESOURCES)
            return

        def report(future: Future[Any]) -> None:
            self.calls.pop(id, None)
            error = future.exception()
            if error and has_objects and lacks_input(error):
                self.spoiled.update(stored)
                self.send("done", f"cannot get an input: {error}", id, EINPUT)
            elif isinstance(error, ray.exceptions.RayTaskError):
                self.send("done", f"raised an exception:\n{error.cause}", id, ETASK)
            elif error:
                self.send("done", f"did not finish: {error}", id, ECRASHED)
            elif (result := future.result()) is None:
                self.send("done", f"ran past its time-out of {timeout:g} s", id, EEXPIRED)
            elif isinstance(result, bytes):
                self.send("done", result, id)
            else:
                self.objects[id], (size, key) = large, result
                self.send("done", self.bridge.program.nodes.get(key, ("", 0))[0], id, more=size)

        self.bridge.when_finished(self.calls[id], report)

    def on_cancel(self, payload: bytes, id: int) -> None:
        if (reference := self.calls.pop(id, None)) is not None:
            ray.cancel(reference, force=True)

    def on_store_result(self, payload: bytes, id: int, object: int, place: list[int]) -> None:
        def report(future: Future[Any]) -> None:
            self.send("copied", "", id, ECLUSTER if future.exception() else 0, object)

        self.bridge.when_finished(
            self.stores[id].write.remote(*place, self.objects[object]), report
        )

    def on_read(self, payload: bytes, id: int) -> None:
        def report(future: Future[Any]) -> None:
            error = future.exception()
            self.send(
                "read", str(error) if error else future.result(), id, ECLUSTER if error else 0
            )

        self.bridge.when_finished(self.objects[id], report)

    def on_forget(self, payload: bytes, id: int) -> None:
        self.objects.pop(id, None)
        self.spoiled.discard(id)

"""What the hook changes in parts of Ray that are not documented.

With recover=on, a restarted GCS has forgotten who subscribed to it, and Ray's Python never notices.
To subscribe twice does no harm, so it is done over and over.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import sys
import threading
import time
from typing import Any

RENEW_EVERY_SECONDS = 0.5


@functools.cache
def choose_visible_raylet() -> None:
    """Two jobs of a cluster can share a node, and job_container/tmpfs hides each one's sockets from
    the other. Ray would take the head's raylet, or any."""
    services = sys.modules["ray._private.services"]
    rays_choice = services.get_node_to_connect_for_driver

    @functools.wraps(rays_choice)
    def choose(gcs: Any, *arguments: Any, **keywords: Any) -> Any:
        chosen = rays_choice(gcs, *arguments, **keywords)
        if not hasattr(gcs, "get_all_node_info") or os.path.exists(chosen.raylet_socket_name):
            return chosen
        nodes = gcs.get_all_node_info(timeout=10).values()
        visible = (n for n in nodes if n.state == n.ALIVE and os.path.exists(n.raylet_socket_name))
        return next(visible, chosen)

    services.get_node_to_connect_for_driver = choose  # type: ignore[attr-defined]


def renew(subscriber: Any, reader: threading.Thread) -> None:
    while True:
        time.sleep(RENEW_EVERY_SECONDS)
        if not reader.is_alive():  # ray.shutdown() has ended it
            return
        with contextlib.suppress(Exception):  # the GCS is down
            subscriber.subscribe()


def keep_driver_subscribed() -> None:
    """To its workers' prints and to Ray's warnings. For a driver that has just connected."""
    kv = importlib.import_module("ray.experimental.internal_kv")
    if not kv._internal_kv_get("recovers", namespace="sray"):
        return
    worker = sys.modules["ray._private.worker"].global_worker
    for subscriber, name in (
        (worker.gcs_log_subscriber, "logger_thread"),  # none with log_to_driver=False
        (worker.gcs_error_subscriber, "listener_thread"),
    ):
        if reader := getattr(worker, name, None):
            threading.Thread(target=renew, args=(subscriber, reader), daemon=True).start()


def keep_drivers_subscribed(module: Any) -> None:
    """Ray Client's server runs a driver for each client, and passes the prints on."""
    rays_connect = module.connect

    @functools.wraps(rays_connect)
    def connect(*arguments: Any, **keywords: Any) -> None:
        rays_connect(*arguments, **keywords)
        with contextlib.suppress(Exception):  # a worker has no subscribers
            keep_driver_subscribed()

    module.connect = connect


def keep_dashboard_subscribed(module: Any) -> None:
    """The dashboard learns of nodes and actors through these."""
    asyncio = importlib.import_module("asyncio")
    rays_subscribe = module._AioSubscriber.subscribe

    async def renew_in_loop(subscriber: Any) -> None:
        while not subscriber._close.is_set():
            await asyncio.sleep(RENEW_EVERY_SECONDS)
            with contextlib.suppress(Exception):  # the GCS is down
                await rays_subscribe(subscriber)

    async def subscribe(subscriber: Any) -> None:
        await rays_subscribe(subscriber)
        subscriber.sray_renewal = asyncio.ensure_future(renew_in_loop(subscriber))

    module._AioSubscriber.subscribe = subscribe

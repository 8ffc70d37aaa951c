"""The patches that only make Ray start sooner. Like internals.py, none of it is documented.

They are applied to the releases that the tests cover, and others start as Ray would start them.
sray-measurements(7) has what each one saves.
"""

import contextlib
import importlib
import os
import sys
import time
from typing import Any, Callable

import internals

OTHER_SUBCOMMANDS = (
    "ray.util.state.state_cli",
    "ray.dashboard.modules.job.cli",
    "ray.serve.scripts",
)


def redial_store_at_once() -> None:
    """The raylet otherwise loses a second when it is quicker than its own object store."""
    os.environ.setdefault("RAY_raylet_client_connect_timeout_milliseconds", "20")
    os.environ.setdefault("RAY_raylet_client_num_connect_attempts", "1500")


def skip_other_subcommands() -> None:
    """Ray's command does without the subcommands that it cannot import, which are half its cost."""
    hidden = [name for name in OTHER_SUBCOMMANDS if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    with contextlib.suppress(ImportError):
        importlib.import_module("ray.scripts.scripts")
    for name in hidden:
        del sys.modules[name]


def tell_when_gcs_is_up(node_class: Any, tell: "Callable[[str], None]") -> None:
    """That is a second or more before the head's raylet is. `tell` gets the session's folder."""
    start_head_processes = node_class.start_head_processes

    def start_and_tell(node: Any) -> None:
        start_head_processes(node)
        # The other nodes are about to rely on these.
        internals.check_guards_ran("start_gcs_server", "start_api_server")
        tell(node.get_session_dir_path())

    node_class.start_head_processes = start_and_tell


def go_ahead_of_head(node_module: Any, session: str) -> None:
    """A worker would wait for the head's raylet, 2 s at a time, only to learn these folders."""
    ask_gcs, alive = node_module.get_all_node_info_until_retrieved, node_module.GcsNodeInfo.ALIVE

    def answer(*arguments: Any, **keywords: Any) -> "list[Any]":
        class Head:
            state, temp_dir, session_dir = alive, os.path.dirname(session), session

            def __getattr__(self, name: str) -> Any:
                return getattr(next(iter(ask_gcs(*arguments, **keywords))), name)

        selectors = keywords.get("node_selectors") or []
        if len(selectors) == 1 and selectors[0].is_head_node:
            return [Head()]
        return list(ask_gcs(*arguments, **keywords))

    node_module.get_all_node_info_until_retrieved = answer


def notice_raylet_at_once(node_class: Any) -> None:
    """`ray start` asks the GCS for its own node only once a second."""
    start_ray_processes = node_class.start_ray_processes

    def start_and_await(node: Any) -> None:
        start_ray_processes(node)
        with contextlib.suppress(Exception):
            own = [importlib.import_module("ray._raylet").NodeID.from_hex(node.node_id)]
            deadline = time.monotonic() + 15
            while not all(node.get_gcs_client().check_alive(own)) and time.monotonic() < deadline:
                time.sleep(0.05)

    node_class.start_ray_processes = start_and_await


def postpone_monitor(node_class: Any) -> None:
    internals.postpone(node_class, "the autoscaler's monitor", "start_monitor")


def after_import() -> None:
    """Before Ray's command is loaded."""
    if internals.is_tested():
        redial_store_at_once()
        skip_other_subcommands()


def adjust_start(order: Any, on_gcs_up: "Callable[[str], None]") -> None:
    """As internals.adjust_start."""
    if not internals.is_tested():
        return
    internals.adjust(notice_raylet_at_once)
    if order["gcs_port"]:
        internals.adjust(tell_when_gcs_is_up, on_gcs_up)
        internals.adjust(postpone_monitor)
    if "session" in order:
        internals.adjust(lambda _: go_ahead_of_head(internals.node_module(), order["session"]))

"""All that sray leans on in Ray without Ray documenting it.

Each adjustment is skipped where a release lacks what it adjusts, and Ray then starts as it would.
"""

import contextlib
import importlib
import importlib.util
import os
import time
from typing import Any

DEFAULTS = {
    # `ray status` then asks the GCS. Otherwise it reads a report that a new cluster still lacks.
    "RAY_enable_autoscaler_v2": "1",
    # Python can take minutes to start from a cold shared disk.
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_worker_register_timeout_seconds": "300",
    # The raylet otherwise loses a second when it is quicker than its own object store.
    "RAY_raylet_client_connect_timeout_milliseconds": "20",
    "RAY_raylet_client_num_connect_attempts": "1500",
}


def reports_usage() -> bool:
    return os.environ.get("RAY_USAGE_STATS_ENABLED") == "1"


def set_defaults() -> None:
    """Before Ray is imported."""
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)
    if not reports_usage():
        os.environ.setdefault("RAY_USAGE_STATS_REPORT_URL", "")  # or it reports being off


def load_command() -> Any:
    return importlib.import_module("ray.scripts.scripts").cli


def run_command(arguments: "list[str]") -> None:
    load_command().main(arguments, prog_name="ray", standalone_mode=False)


def has_dashboard() -> bool:
    """Whether this is ray[default], as far as can be told without importing its packages."""
    return all(importlib.util.find_spec(name) for name in ("aiohttp", "aiohttp_cors", "grpc"))


def listeners(port: int) -> "list[int]":
    """The uid of each socket that listens on the port."""
    found = []
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with contextlib.suppress(OSError), open(table) as file:
            rows = (line.split() for line in file)
            found += [int(r[7]) for r in rows if r[3] == "0A" and r[1].endswith(f":{port:04X}")]
    return found


def hold_token_until_gcs_listens(node_class: Any, port: int) -> None:
    """`ray start` sends the token to the GCS's port at once, whoever has it."""
    start_gcs_server = node_class.start_gcs_server

    def start_and_check(node: Any) -> None:
        start_gcs_server(node)
        deadline = time.monotonic() + 120
        while not listeners(port) and time.monotonic() < deadline:
            time.sleep(0.01)
        if set(listeners(port)) != {os.getuid()}:
            raise OSError(f"the GCS did not get port {port}; submit the job again")

    node_class.start_gcs_server = start_and_check


def skip_idle_dashboard(node_class: Any) -> None:
    """With the dashboard off, Ray still starts its process, and waits for it, to report usage."""
    if hasattr(node_class, "start_api_server"):
        node_class.start_api_server = lambda *_, **__: None


def adjust_start(gcs_port: int, dashboard: bool) -> None:
    """`gcs_port` is 0 except on the head."""
    with contextlib.suppress(ImportError, AttributeError):
        node_class = importlib.import_module("ray._private.node").Node
        if gcs_port and not dashboard and not reports_usage():
            skip_idle_dashboard(node_class)
        if gcs_port:
            hold_token_until_gcs_listens(node_class, gcs_port)


def has_work(address: str) -> bool:
    """Whether a driver lives, or anything holds a CPU or a GPU."""
    raylet = importlib.import_module("ray._raylet")
    state = importlib.import_module("ray._private.state").GlobalState()
    state._initialize_global_state(raylet.GcsClientOptions.create(address, None, True, False))
    try:
        total, free = state.cluster_resources(), state.available_resources()
        return any(free.get(name, 0) < total.get(name, 0) for name in ("CPU", "GPU")) or any(
            not job["IsDead"] and not job["Config"].get("ray_namespace", "").startswith("_ray_")
            for job in state.job_table()
        )
    finally:
        state.disconnect()

"""All that sray leans on in Ray without Ray documenting it.

An adjustment is skipped where a release lacks what it adjusts, and Ray then starts as it would. A
guard, which keeps the token from other users, stops the start instead.
"""

import contextlib
import importlib
import importlib.util
import json
import os
import socket
import sys
import time
from collections.abc import Iterator
from typing import Any, Callable

import spill_limit
from port_guard import await_listeners

# tests/cluster/test_versions.py runs each of these.
TESTED_RELEASES = ("2.52", "2.53", "2.54", "2.55", "2.56", "2.57", "2.58")
DEFAULTS = {
    # `ray status` reads the autoscaler's last report. Version 2 would need none, but on a cluster
    # of fixed size it calls every queued task infeasible.
    "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    "RAY_ENABLE_CLUSTER_STATUS_LOG": "0",  # or each report is also logged, for the job's whole life
    # Python can take minutes to start from a cold shared disk.
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_worker_register_timeout_seconds": "300",
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "300",
    "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": "300",
    # These workers would start during ray.init(), before the hook has stored their settings.
    "RAY_prestart_worker_first_driver": "0",
}
CLIENT_SERVER = "Ray Client's server"
DASHBOARD = "the dashboard"
NOWHERE = b"127.0.0.1:9"  # the discard service's port, which no user can take
# Clients send these the token, so the supervisor holds their ports until they are about to start.
POSTPONED_SERVERS = {
    CLIENT_SERVER: "start_ray_client_server",
    DASHBOARD: "start_api_server",
}
AGENTS_PORTS = (
    "dashboard_agent_listen_port",
    "metrics_agent_port",
    "metrics_export_port",
    "runtime_env_agent_port",
)

held_ports: "list[socket.socket]" = []
agents_ports: "list[int]" = []  # those that are chosen before their agents listen
uncalled_guards: "set[str]" = set()  # the guarded methods that `ray start` has yet to call
postponed: "dict[str, Callable[[], None]]" = {}  # how to start each daemon that no task needs


class GuardError(Exception):
    def __init__(self, cause: object) -> None:
        release = importlib.import_module("ray").__version__
        super().__init__(
            f"sray cannot keep the token from other users with Ray {release} in {sys.executable} "
            f"({cause}); install an earlier Ray there, or ask your admin for a newer sray"
        )


def is_tested() -> bool:
    return sys.modules["ray"].__version__.rpartition(".")[0] in TESTED_RELEASES


def has_token() -> bool:
    return os.environ.get("RAY_AUTH_MODE") == "token"


def reports_usage() -> bool:
    return os.environ.get("RAY_USAGE_STATS_ENABLED") == "1"


def set_defaults() -> None:
    """Before Ray is imported."""
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)
    if not reports_usage():
        os.environ.setdefault("RAY_USAGE_STATS_REPORT_URL", "")  # or it reports being off


def limit_workers_threads(release: str) -> None:
    """Each worker would size its pools by the machine's cores, and there is a worker for each core.
    On a large node, that passes the limit on processes."""
    if "RAY_num_grpc_internal_threads" not in os.environ:  # which the raylet would then replace
        os.environ.setdefault("RAY_worker_num_grpc_internal_threads", "2")
    # Until 2.53 this pool of a quarter of the cores is in every worker, and not only in daemons.
    if release.startswith("2.52.") and (os.cpu_count() or 1) // 4 > 4:
        os.environ.setdefault("RAY_num_server_call_thread", "4")


def let_spill_fill_disk(arguments: "list[str]") -> None:
    """Each raylet takes the limit from its own environment, so it can suit that node's disk."""
    folder = spill_limit.folder_in(arguments)
    if folder:
        share = spill_limit.fullest_share(spill_limit.disk_size(folder))
        os.environ.setdefault("RAY_local_fs_capacity_threshold", f"{share:.9f}")


def load_command() -> Any:
    return importlib.import_module("ray.scripts.scripts").cli


def gpu_mask_of_tasks() -> str:
    """The variable that Ray narrows: NVIDIA's, if it cannot load the cards' own library."""
    with contextlib.suppress(ImportError, AttributeError):
        managers = importlib.import_module("ray._private.accelerators")
        manager = managers.get_accelerator_manager_for_resource("GPU")
        return str(manager.get_visible_accelerator_ids_env_var())
    return ""


def is_minimal() -> bool:
    """Such a Ray has neither the dashboard nor Ray Client's server."""
    return not importlib.util.find_spec("grpc")


def run_command(arguments: "list[str]") -> None:
    if is_minimal():  # it refuses a port for what it lacks
        arguments = [word for word in arguments if not word.startswith("--ray-client-server-port=")]
    load_command().main([*arguments, "--log-color=false"], prog_name="ray", standalone_mode=False)


def has_dashboard() -> bool:
    """Whether this is ray[default], as far as can be told without importing its packages."""
    return all(importlib.util.find_spec(name) for name in ("aiohttp", "aiohttp_cors", "grpc"))


@contextlib.contextmanager
def guarding() -> "Iterator[None]":
    """What Ray lacks in here stops the start, if there is a token to protect."""
    try:
        yield
    except (ImportError, AttributeError) as error:
        if has_token():
            raise GuardError(error) from error


def require_call(node_class: Any, method: str) -> None:
    """A guard on a method that `ray start` no longer calls would protect nothing."""
    guarded = getattr(node_class, method)

    def call(node: Any, *arguments: Any, **keywords: Any) -> Any:
        result = guarded(node, *arguments, **keywords)
        uncalled_guards.discard(method)
        return result

    setattr(node_class, method, call)
    uncalled_guards.add(method)


def check_guards_ran(*methods: str) -> None:
    """Those on the methods, or else all."""
    for method in sorted(uncalled_guards):
        if has_token() and (method in methods or not methods):
            raise GuardError(f"`ray start` did not call Node.{method}")


def hold_token_until_gcs_listens(node_class: Any, port: int) -> None:
    """`ray start` sends the token to the GCS's port at once, whoever has it."""
    start_gcs_server = node_class.start_gcs_server

    def start_and_check(node: Any, *arguments: Any, **keywords: Any) -> None:
        start_gcs_server(node, *arguments, **keywords)
        await_listeners([port])

    node_class.start_gcs_server = start_and_check
    require_call(node_class, "start_gcs_server")
    get_gcs_client = node_class.get_gcs_client

    def check_and_connect(node: Any) -> Any:
        check_guards_ran("start_gcs_server")  # at the end of the start, it would be too late
        return get_gcs_client(node)

    node_class.get_gcs_client = check_and_connect


def name_sockets_apart(node_class: Any) -> None:
    """Ray takes the first name that is free, so raylets that start together in one folder clash."""
    prepare = node_class._prepare_socket_file

    def prepare_at_random(node: Any, path: Any, default_prefix: str) -> Any:
        return prepare(node, path, default_prefix=f"{default_prefix[:3]}-{os.urandom(4).hex()}")

    node_class._prepare_socket_file = prepare_at_random


def let_client_server_fork(node_class: Any) -> None:
    """It forks and execs for each client, and on a busy node gRPC's fork handlers kill the child:
    https://github.com/ray-project/ray/issues/63202"""
    start_server, name = node_class.start_ray_client_server, "GRPC_ENABLE_FORK_SUPPORT"

    def start_without_handlers(node: Any) -> None:
        is_users = name in os.environ
        os.environ.setdefault(name, "0")
        try:
            start_server(node)
        finally:
            if not is_users:
                del os.environ[name]

    node_class.start_ray_client_server = start_without_handlers


def publish_dashboard(node: Any) -> None:
    """ray.init() prints the address of one that will start. If none will, each node logs an error
    a second until it has some address, and then sends the token there."""
    gcs, flags = node.get_gcs_client(), node._ray_params
    if flags.include_dashboard:
        address = f"{flags.dashboard_host}:{flags.dashboard_port}".encode()
        gcs.internal_kv_put(b"webui:url", address, True, b"dashboard")
    else:
        gcs.internal_kv_put(b"dashboard", NOWHERE, True, b"dashboard")
        flags.dashboard_host, flags.dashboard_port = "127.0.0.1", 0  # for a reporter of usage


def postpone(node_class: Any, name: str, method: str) -> None:
    """Such a daemon would take CPU from the raylet's agents."""
    start = getattr(node_class, method)

    def note(node: Any, *arguments: Any, **keywords: Any) -> None:
        postponed[name] = lambda: start(node, *arguments, **keywords)

    setattr(node_class, method, note)


def postpone_servers(node_class: Any) -> None:
    """`ray start` also waits seconds for the dashboard's process, even if it is there only to say
    that usage is not reported."""
    for method in POSTPONED_SERVERS.values():
        getattr(node_class, method)  # both or neither, as can_postpone has told the supervisor
    for name, method in POSTPONED_SERVERS.items():
        postpone(node_class, name, method)
    note_dashboard = node_class.start_api_server

    def publish_and_note(node: Any, *arguments: Any, **keywords: Any) -> None:
        is_wanted = True
        with guarding():
            publish_dashboard(node)
            is_wanted = node._ray_params.include_dashboard or reports_usage()
        if is_wanted:
            note_dashboard(node, *arguments, **keywords)

    node_class.start_api_server = publish_and_note
    require_call(node_class, "start_api_server")


def can_postpone() -> bool:
    with contextlib.suppress(ImportError, AttributeError):
        return all(hasattr(node_module().Node, method) for method in POSTPONED_SERVERS.values())
    return False


def announce_agents_ports(node_class: Any) -> None:
    """The raylet aborts unless its Python agents have named their ports within 15 s, and no setting
    lifts that. So the ports are picked here, held for the agents, and named on their behalf."""
    raylet = importlib.import_module("ray._raylet")
    start_raylet, persist_port = node_class.start_raylet, raylet.persist_port
    files = {flag: getattr(raylet, flag.upper() + "_NAME") for flag in AGENTS_PORTS}

    def announce_and_start(node: Any, *arguments: Any, **keywords: Any) -> None:
        for flag, name in files.items():
            holder = socket.socket()
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("", getattr(node._ray_params, flag) or 0))
            held_ports.append(holder)
            setattr(node._ray_params, flag, holder.getsockname()[1])
            persist_port(node._session_dir, node._node_id, name, holder.getsockname()[1])
        start_raylet(node, *arguments, **keywords)

    node_class.start_raylet = announce_and_start


def has_metrics_agent() -> bool:
    """A minimal Ray has none."""
    try:
        importlib.import_module("ray.dashboard.optional_deps")
    except ImportError as error:
        return (error.name or "").startswith("ray.") and has_dashboard()
    return True


def note_agents_ports(node_class: Any) -> None:
    """The raylet calls two agents with the token. A port that is chosen ahead, by us, the user or
    an older Ray, can be taken before its agent listens. With 0, the agent names the one it got."""
    start_raylet = node_class.start_raylet

    def start_and_note(node: Any, *arguments: Any, **keywords: Any) -> None:
        with guarding():
            flags = node._ray_params
            if flags.runtime_env_agent_port:
                agents_ports.append(flags.runtime_env_agent_port)
            if flags.metrics_agent_port and has_metrics_agent():
                agents_ports.append(flags.metrics_agent_port)
        start_raylet(node, *arguments, **keywords)

    node_class.start_raylet = start_and_note
    require_call(node_class, "start_raylet")


def finish_start() -> None:
    check_guards_ran()
    await_listeners(agents_ports)


def node_module() -> Any:
    return importlib.import_module("ray._private.node")


def adjust(adjustment: "Callable[..., None]", *arguments: Any) -> None:
    with contextlib.suppress(ImportError, AttributeError):
        adjustment(node_module().Node, *arguments)


def guard(adjustment: "Callable[..., None]", *arguments: Any) -> None:
    with guarding():
        adjustment(node_module().Node, *arguments)


def adjust_start(order: Any) -> None:
    """`order` is a START of core/messages.def, whose port for the GCS is 0 except on the head."""
    # Of two that wrap one method, the later runs first.
    guard(note_agents_ports)
    if order["slow"]:
        adjust(announce_agents_ports)
    adjust(name_sockets_apart)
    if order["gcs_port"]:
        guard(hold_token_until_gcs_listens, order["gcs_port"])
        adjust(let_client_server_fork)
        guard(postpone_servers)


def gcs_client(address: str) -> Any:
    return importlib.import_module("ray._raylet").GcsClient(address=address)


def nodes_in_gcs(gcs: Any) -> "list[tuple[dict[str, str], bool]]":
    """The labels of each raylet that has ever joined, and whether it is alive."""
    nodes = gcs.get_all_node_info(timeout=10).values()
    return [(dict(node.labels), node.state == node.ALIVE) for node in nodes]


def is_silence(error: Exception) -> bool:
    """Whether a call to the GCS failed for want of an answer."""
    unanswered = 4, 14  # gRPC's DEADLINE_EXCEEDED and UNAVAILABLE
    return isinstance(error, TimeoutError) or getattr(error, "rpc_code", None) in unanswered


def withdraw_dashboard(gcs: Any) -> None:
    gcs.internal_kv_put(b"dashboard", NOWHERE, True, b"dashboard", timeout=10)
    gcs.internal_kv_del(b"webui:url", False, b"dashboard", timeout=10)


def await_fresh_report(address: str, patience: float) -> None:
    """Returns once `ray status` would show the cluster as it is now, or gives up."""
    with contextlib.suppress(Exception):
        gcs = gcs_client(address)
        old = gcs.internal_kv_get(b"__autoscaling_status", None)
        deadline = time.monotonic() + patience
        while gcs.internal_kv_get(b"__autoscaling_status", None) == old:
            if time.monotonic() > deadline:
                return
            time.sleep(0.05)


def settings_of_driver(address: str, job: str) -> "bytes | None":
    """What the client hook stored for a Ray job, if anything."""
    gcs = gcs_client(address)
    stored: bytes | None = gcs.internal_kv_get(job.encode(), b"sray", timeout=30)
    return stored


def jobs_in_gcs(address: str) -> "list[dict[str, Any]]":
    """What the job API would list."""
    gcs = gcs_client(address)
    storage = importlib.import_module("ray.dashboard.modules.job.common").JobInfoStorageClient
    prefix = storage.JOB_DATA_KEY_PREFIX.encode()
    keys = gcs.internal_kv_keys(prefix, b"job", timeout=10)
    return [
        {**json.loads(record), "submission_id": key[len(prefix) :].decode()}
        for key, record in gcs.internal_kv_multi_get(keys, b"job", timeout=10).items()
    ]


def global_state(address: str) -> Any:
    """It reads the GCS's tables without being a driver, and connects when it is first used."""
    raylet = importlib.import_module("ray._raylet")
    state = importlib.import_module("ray._private.state").GlobalState()
    state._initialize_global_state(raylet.GcsClientOptions.create(address, None, True, False))
    return state


def has_driver(address: str) -> bool:
    """The job API's own driver does not count: it stays for good after one `ray job submit`."""
    gcs = gcs_client(address)
    jobs = gcs.get_all_job_info(
        skip_submission_job_info_field=True, skip_is_running_tasks_field=True, timeout=10
    )
    return any(
        not job.is_dead and not job.config.ray_namespace.startswith("_ray_internal_")
        for job in jobs.values()
    )


def has_work(address: str) -> bool:
    """Whether a driver lives, or anything holds a CPU or a GPU."""
    if has_driver(address):
        return True
    state = global_state(address)
    try:
        total, free = state.cluster_resources(), state.available_resources()
        return any(free.get(name, 0) < total.get(name, 0) for name in ("CPU", "GPU"))
    finally:
        state.disconnect()

"""One call of ray.init(), adapted to a cluster that exists already."""

from __future__ import annotations

import contextlib
import glob
import importlib
import json
import os
import resource
import sys
import tempfile
from typing import IO, Any

import _sray_variables as variables
from _sray_address import Leads, redirect, redirect_variable, use_jobs_token
from _sray_internals import choose_visible_raylet, keep_driver_subscribed

# sray(7) has these three lists. An argument in none of them is left for Ray to check.
PASSED_ON = """
    local_mode ignore_reinit_error job_config configure_logging logging_level logging_format
    logging_config log_to_driver namespace runtime_env _skip_env_hook allow_multiple storage
""".split()  # noqa: SIM905
# Each only sizes or places a new cluster.
DROPPED = """
    num_cpus num_gpus object_store_memory _memory _driver_object_store_memory
    include_dashboard dashboard_host dashboard_port proxy_server_url _metrics_export_port
    _node_ip_address _node_name _temp_dir _plasma_directory object_spilling_directory
    _redis_username _redis_password _enable_object_reconstruction
    enable_resource_isolation cgroup_path _cgroup_path system_reserved_cpu system_reserved_memory
""".split()  # noqa: SIM905
# Tasks may depend on these, so they go to the head if this program is the one that starts Ray.
TRANSLATED = ["resources", "labels", "_system_config", "_tracing_startup_hook"]

# Keys of _system_config that are sray's to set.
OWN_CONFIG = ("AUTH_MODE", "ENABLE_K8S_TOKEN_AUTH", "object_spilling_config")
RLIMIT_COUNT = 16


def as_text(data: bytes | str) -> str:
    """In sray's records, each character stands for one byte."""
    return os.fsencode(data).decode("latin-1")


def config_variables(config: dict[str, Any]) -> dict[str, str]:
    """Ray reads each key of its configuration from a variable too."""
    return {
        f"RAY_{key}": value if isinstance(value, str) else json.dumps(value)
        for key, value in config.items()
        if key not in OWN_CONFIG
    }


def head_flags(taken: dict[str, Any]) -> list[str]:
    """The flags of `ray start` that mean the same as these arguments."""
    resources = {name: float(amount) for name, amount in taken.get("resources", {}).items()}
    flags = {
        "--resources": resources and json.dumps(resources),
        "--labels": ",".join(f"{name}={value}" for name, value in taken.get("labels", {}).items()),
        "--tracing-startup-hook": taken.get("_tracing_startup_hook"),
    }
    return [as_text(f"{flag}={value}") for flag, value in flags.items() if value]


def key_value_store() -> Any:
    return importlib.import_module("ray.experimental.internal_kv")


def read_umask() -> int:
    """os.umask() would change it for a moment, under the program's other threads."""
    with open("/proc/self/status", errors="replace") as file:
        return next(int(line.split()[1], 8) for line in file if line.startswith("Umask:"))


def is_nodes_own(tmpdir: bytes) -> bool:
    """A site's prolog may give each node another, even under srun."""
    with contextlib.suppress(OSError):
        return tmpdir == os.fsencode(os.readlink(os.environ["SRAY_FOLDER"] + "/tmpdir"))
    return False


def daemons_variables() -> set[str]:
    """Those that Ray started with on this node; see ray/folder.h."""
    for path in glob.glob(glob.escape(os.environ["SRAY_FOLDER"]) + "/job-*/surroundings"):
        with open(path, "rb") as file:
            return set(json.load(file)["env"])
    return set()


def describe_environment(additions: dict[str, str]) -> dict[str, Any]:
    """What ray/driver_env.h calls a client's report."""
    environment = {**os.environ, **additions}
    if is_nodes_own(os.environb.get(b"TMPDIR", b"")):
        del environment["TMPDIR"]
    return {
        "env": [as_text(f"{name}={value}") for name, value in environment.items()],
        "changed": [*map(as_text, variables.changed_by_program()), *map(as_text, additions)],
        "before": [
            as_text(name + b"=" + value)
            for name, value in variables.started_with.items()
            if name.endswith(b"PATH")
        ],
        "directory": as_text(os.getcwd()),
        "python": as_text(sys.executable),
        "prefix": as_text(os.path.realpath(sys.prefix)),
    }


class Call:
    """`with` it while Ray connects, so that sray can read what the program hands over."""

    def __init__(self, ray: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.ray, self.arguments, self.keywords = ray, arguments, keywords
        self.taken: dict[str, Any] = {}
        self.report: dict[str, Any] | None = None
        self.file: IO[str] | None = None
        self.refusal = ""

    def choose_cluster(self) -> str | None:
        """Returns the address that Ray will use, if that is of the job's cluster."""
        given = self.arguments[0] if self.arguments else self.keywords.get("address")
        if given is None or given in ("", "auto"):
            leads, address = redirect_variable("RAY_ADDRESS"), os.environ.get("RAY_ADDRESS")
        else:
            leads, address = redirect(given, f"ray.init(address={given!r})"), given
        if leads not in (Leads.TO_CLUSTER, Leads.NOWHERE_IN_JOB):
            return None
        if leads is Leads.NOWHERE_IN_JOB or str(address).startswith("http"):
            address = os.environ["SRAY_ADDRESS"]
        self.arguments, self.keywords["address"] = (), address
        return address

    def adapt(self) -> None:
        if self.arguments and "address" in self.keywords:
            return
        address = self.choose_cluster()
        if address is None:
            return
        variables.bypass_proxy()
        use_jobs_token()
        given = {name: self.keywords.pop(name, None) for name in (*DROPPED, *TRANSLATED)}
        self.taken = {name: value for name, value in given.items() if value not in (None, {})}
        if address.startswith("ray://"):
            return
        self.keywords.pop("allow_multiple", None)  # left from a ray:// address
        if not variables.is_on_node():
            job = os.environ["SRAY_CLUSTER"]
            self.refusal = (
                f"a driver must run on a node of the cluster and see {os.environ['SRAY_FOLDER']} "
                f"there; run it with `sray exec --job {job} python PROGRAM`, or unset RAY_ADDRESS "
                "for a Ray of your own"
            )
            return
        self.hand_over()
        choose_visible_raylet()

    def hand_over(self) -> None:
        """In a file with no name, which the node's agent finds among this process's own."""
        self.report = describe_environment(config_variables(self.taken.get("_system_config", {})))
        descriptor, path = tempfile.mkstemp(prefix="client-", dir=os.environ["SRAY_FOLDER"])
        os.unlink(path)
        self.file = open(descriptor, "w")  # noqa: SIM115
        json.dump({**self.report, "head_flags": head_flags(self.taken)}, self.file)
        self.file.flush()

    def __enter__(self) -> None:
        if self.refusal:
            variables.say(self.refusal)
            raise ConnectionError(self.refusal) from None

    def __exit__(self, *_: object) -> None:
        if self.file:
            self.file.close()

    def publish(self) -> None:
        """For the workers of this driver, on any node; worker_settings.py reads it."""
        limits = [resource.getrlimit(kind) for kind in range(RLIMIT_COUNT)]
        settings = {"report": self.report, "umask": read_umask(), "limits": limits}
        job = self.ray.get_runtime_context().get_job_id()
        key_value_store()._internal_kv_put(job, json.dumps(settings), namespace="sray")

    def is_in_effect(self, name: str) -> bool:
        if name == "resources":
            return set(self.taken[name]) <= set(self.ray.cluster_resources())
        if name == "labels":
            wanted = self.taken[name].items()
            return any(wanted <= node["Labels"].items() for node in self.ray.nodes())
        if name == "_system_config":
            config = config_variables(self.taken[name]).items()
            entries = {as_text(f"{key}={value}") for key, value in config}
            return bool(entries) and entries <= daemons_variables()
        if name == "_tracing_startup_hook":
            stored = key_value_store()._internal_kv_get("tracing_startup_hook", namespace="tracing")
            return bool(stored == str(self.taken[name]).encode())
        return False

    def describe_changes(self) -> str:
        kept = [name for name in self.taken if self.is_in_effect(name)]
        ignored = [name for name in self.taken if name not in kept]
        has = self.ray.cluster_resources()
        cpus, gpus = has.get("CPU", 0), has.get("GPU", 0)
        parts = [f"ray.init() uses the job's cluster (CPUs: {cpus:g}, GPUs: {gpus:g})"]
        if ignored:
            parts.append(f"it ignored {', '.join(ignored)}")
        if kept:
            parts.append(f"it passed {', '.join(kept)} on to the head")
        if self.taken.get("num_cpus", 0) > cpus:
            parts.append("for more CPUs, raise --cpus-per-task")
        if self.taken.get("num_gpus", 0) > gpus:
            parts.append("for more GPUs, raise --gpus-per-node")
        spills = {*self.taken, *self.taken.get("_system_config", {})}
        if spills & {"object_spilling_directory", "object_spilling_config"}:
            parts.append("to choose where objects spill, give --ray-spill")
        if "_system_config" in ignored and config_variables(self.taken["_system_config"]):
            parts.append("Ray had started already, so export each key as RAY_KEY before it does")
        for name in sorted({"resources", "labels"} & set(ignored)):
            parts.append(f"Ray had started already, so give --ray-head-args=--{name}=...")
        return "; ".join(parts)

    def finish(self) -> None:
        if self.report:
            self.publish()
            keep_driver_subscribed()
        if self.taken:
            variables.say(self.describe_changes())

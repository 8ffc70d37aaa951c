"""Starts the head's GCS or raylet a second time. Like internals.py, none of it is documented.

Ray's Node starts each daemon only once, so it is made to forget the first time.
"""

import contextlib
import copy
import importlib
import json
import os
import shutil
import time
from typing import Any

import internals
from port_guard import is_served

RECONNECT_TIMEOUT = "gcs_rpc_server_reconnect_timeout_s"
RECONNECT_SECONDS = 3600  # Ray's is 60, but sray ends everything if the GCS does not come back
CALL_SECONDS = 5
SUBMITTED_JOB = b"_ray_internal_job_info_"
RAYLETS_PORTS = ("node_manager_port", "object_manager_port", *internals.AGENTS_PORTS)


def node_class() -> Any:
    return internals.node_module().Node


def raylet_module() -> Any:
    return importlib.import_module("ray._raylet")


def can_recover() -> bool:
    with contextlib.suppress(ImportError, AttributeError):
        return hasattr(node_class(), "_is_rocksdb_gcs")
    return False


def wait_long_for_gcs() -> None:
    """For this process and the daemons that it starts."""
    os.environ.setdefault(f"RAY_{RECONNECT_TIMEOUT}", str(RECONNECT_SECONDS))
    raylet_module().Config.initialize("")  # it read the variables when Ray was imported


def keep_gcs_on_disk(node: Any) -> None:
    """Unless the user has given it a store. Not by variables: tasks would inherit those, and a Ray
    of their own would then open this store too."""
    if not node.redis_address and not node._is_rocksdb_gcs():
        store = os.path.join(node.get_session_dir_path(), "gcs_store")
        node._config.update(gcs_storage="rocksdb", gcs_storage_path=store)
    # Raylets, workers and drivers all take this configuration from the GCS.
    node._config.setdefault(RECONNECT_TIMEOUT, int(os.environ[f"RAY_{RECONNECT_TIMEOUT}"]))


def unused_copy(node: Any) -> Any:
    fresh = copy.copy(node)
    fresh._ray_params, fresh.all_processes = copy.copy(node._ray_params), {}
    return fresh


def process_of(node: Any, kind: str) -> Any:
    return node.all_processes[kind][0].process


class Head:
    """Made before internals.adjust_start, to note how `ray start` starts the daemons."""

    def __init__(self) -> None:
        self.node: Any = None  # the one that `ray start` made
        self.before_gcs: Any = None  # its copy from then, with no port that a daemon picked
        self.raylets_arguments: Any = None
        self.last_gcs: Any = None  # kept, since Python reaps a process that is dropped
        self.rays_start_gcs = node_class().start_gcs_server
        rays_start_raylet = node_class().start_raylet

        def start_gcs_server(node: Any) -> None:
            keep_gcs_on_disk(node)
            self.node, self.before_gcs = node, unused_copy(node)
            self.rays_start_gcs(node)

        def start_raylet(node: Any, *arguments: Any, **keywords: Any) -> None:
            if self.raylets_arguments is None:
                self.gcs().internal_kv_put(b"recovers", b"1", True, b"sray")  # for the client hook
            self.raylets_arguments = arguments, keywords
            rays_start_raylet(node, *arguments, **keywords)

        node_class().start_gcs_server, node_class().start_raylet = start_gcs_server, start_raylet

    def flags(self) -> Any:
        return self.before_gcs._ray_params

    def gcs(self) -> Any:
        return self.node.get_gcs_client()

    def start_gcs(self) -> Any:
        """Returns its process."""
        node = unused_copy(self.before_gcs)
        node._node_id = self.node.node_id
        self.rays_start_gcs(node)
        self.last_gcs = process_of(node, "gcs_server")
        return self.last_gcs

    def is_raylet_alive(self) -> "bool | None":
        """As the GCS sees it, or None if that does not answer."""
        own = raylet_module().NodeID.from_hex(self.node.node_id)
        try:
            return all(self.gcs().check_alive([own], timeout=CALL_SECONDS))
        except Exception as error:
            if internals.is_silence(error):
                return None
            raise

    def report_raylets_death(self) -> None:
        """The GCS would take 15 s to notice, and until then others call the raylet's old ports."""
        with contextlib.suppress(Exception):  # a minimal Ray has no grpc
            service = importlib.import_module("ray.core.generated.gcs_service_pb2")
            stubs = importlib.import_module("ray.core.generated.gcs_service_pb2_grpc")
            connect = importlib.import_module("ray._private.gcs_utils").create_gcs_channel
            request = service.UnregisterNodeRequest(node_id=bytes.fromhex(self.node.node_id))
            request.node_death_info.reason = request.node_death_info.UNEXPECTED_TERMINATION
            request.node_death_info.reason_message = "its raylet died"
            cluster = [("ray_cluster_id", self.node.cluster_id.hex())]
            with connect(self.node.gcs_address) as channel:
                stub = stubs.NodeInfoGcsServiceStub(channel)
                stub.UnregisterNode(request, timeout=CALL_SECONDS, metadata=cluster)

    def are_raylets_ports_free(self) -> bool:
        """Those that the user chose. The old raylet's agents outlive it by a moment."""
        ports = [getattr(self.flags(), flag) for flag in RAYLETS_PORTS]
        return not any(is_served(port) for port in ports if port)

    def remove_spilled_objects(self) -> None:
        """The dead raylet's, which nobody can read any more."""
        if self.node._fallback_directory:
            name = f"ray_spilled_objects_{self.node.node_id}"
            shutil.rmtree(os.path.join(self.node._fallback_directory, name), ignore_errors=True)

    def fail_submitted_jobs(self) -> None:
        """Those of the dead raylet. Its agent watched them, and a new one does not until the next
        submission, so they would be shown as running and be waited for."""
        keys = self.gcs().internal_kv_keys(SUBMITTED_JOB, b"job")
        for key in keys:
            job = json.loads(self.gcs().internal_kv_get(key, b"job") or "{}")
            was_here = job.get("driver_node_id") in (None, self.node.node_id)
            if was_here and job.get("status") in ("PENDING", "RUNNING"):
                now = int(time.time() * 1000)
                job.update(status="FAILED", message="The head's raylet died.", end_time=now)
                self.gcs().internal_kv_put(key, json.dumps(job).encode(), True, b"job")

    def start_raylet(self) -> Any:
        """Returns its process. To Ray it is a new node, with the old one's resources and labels."""
        node = self.node
        node._node_id = raylet_module().NodeID.from_random().hex()
        for flag in RAYLETS_PORTS:
            setattr(node._ray_params, flag, getattr(self.flags(), flag))
        for name in "plasma_store", "raylet":
            given = getattr(self.flags(), f"{name}_socket_name")
            if given:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(given)
            setattr(node, f"_{name}_socket_name", node._prepare_socket_file(given, name))
        del node.all_processes["raylet"]
        internals.agents_ports.clear()
        arguments, keywords = self.raylets_arguments
        node.start_raylet(*arguments, **keywords)  # with the guards of internals.py
        return process_of(node, "raylet")

    def name_raylet_as_head(self) -> None:
        """For `ray job submit`. The dashboard does so too, unless it missed the news."""
        self.gcs().internal_kv_put(b"head_node_id", self.node.node_id.encode(), True, b"job")

    def end_client_server(self) -> int:
        """It would take the token to the port of the old raylet's agent. Returns its own port, or 0
        if it was not running."""
        for server in self.node.all_processes.pop("ray_client_server", []):
            server.process.kill()
            server.process.wait()
            return int(self.flags().ray_client_server_port)
        return 0

    def start_client_server(self) -> None:
        internals.postponed[internals.CLIENT_SERVER]()

"""What an autoscaler tells and asks Ray's GCS. Like internals.py, none of it is documented."""

import importlib
import importlib.util
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

# A driver in such a namespace is Ray's own or sray's, and no user's program.
INTERNAL_NAMESPACE = "_ray_internal_"


def messages() -> Any:
    return importlib.import_module("ray.core.generated.autoscaler_pb2")


def publish_groups(gcs: Any, groups: "Iterable[tuple[str, Mapping[str, int], int, int]]") -> None:
    """Ray's libraries size themselves by these. Each has a name, a node's resources, and the least
    and the most nodes."""
    config = messages().ClusterConfig()
    for name, resources, least, most in groups:
        config.node_group_configs.add(
            name=name, resources=resources, min_count=least, max_count=most
        )
    gcs.report_cluster_config(config.SerializeToString())


def all_jobs(gcs: Any) -> "list[Any]":
    jobs = gcs.get_all_job_info(
        skip_submission_job_info_field=True, skip_is_running_tasks_field=True, timeout=10
    )
    return list(jobs.values())


def drivers(gcs: Any) -> "list[tuple[bytes, int]]":
    """The node's id and the pid of each."""
    return [
        (job.driver_address.node_id, job.driver_pid)
        for job in all_jobs(gcs)
        if not job.is_dead and not job.config.ray_namespace.startswith(INTERNAL_NAMESPACE)
    ]


def actors_by_node(actors: Iterable[Any]) -> "Counter[bytes]":
    return Counter(actor.node_id for actor in actors)


def live_node_with(gcs: Any, labels: Mapping[str, str]) -> Any:
    nodes = gcs.get_all_node_info(timeout=10).values()
    return next(n for n in nodes if n.state == n.ALIVE and labels.items() <= dict(n.labels).items())


def workers_on(node: Any) -> "list[Any]":
    """Their CoreWorkerStats. Only ray[default] can ask a raylet, so others give none."""
    if not importlib.util.find_spec("grpc"):
        return []
    ask = importlib.import_module("ray._private.internal_api").node_stats
    answer = ask(node.node_manager_address, node.node_manager_port, include_memory_info=False)
    worker = importlib.import_module("ray.core.generated.common_pb2").WORKER
    return [stats for stats in answer.core_workers_stats if stats.worker_type == worker]


def owns_anything(worker: Any) -> bool:
    """Objects and actors die with the worker that made them, wherever they are."""
    return bool(worker.num_owned_objects or worker.num_owned_actors)


def is_working(worker: Any) -> bool:
    return bool(worker.num_running_tasks)


def drain(gcs: Any, node_id: bytes, only_if_idle: bool, deadline: float) -> bool:
    """Whether the raylet agrees. It then takes no new work, and exits as soon as it is idle.
    `deadline` is a time.time(), or 0; Ray only shows it to programs."""
    reason = "IDLE_TERMINATION" if only_if_idle else "PREEMPTION"
    number = messages().DrainNodeReason.Value("DRAIN_NODE_REASON_" + reason)
    return bool(gcs.drain_node(node_id.hex(), number, "drained by sray", int(deadline * 1000))[0])

"""The tasks that wait, by name, from Ray's GCS. Like internals.py, none of it is documented."""

import functools
import importlib
import importlib.util
from collections import Counter
from collections.abc import Mapping
from typing import Any

from internals_demand import bundle_of, is_in_group
from packing import Bundle
from work import Waiter

MOST_READ = 2000  # of each state; reading more would make `sray top` slow
PATIENCE_SECONDS = 5
STAGES = {
    "PENDING_NODE_ASSIGNMENT": "node",
    "PENDING_ARGS_AVAIL": "inputs",
    "SUBMITTED_TO_WORKER": "worker",
    "PENDING_ACTOR_TASK_ARGS_FETCH": "worker",
    "PENDING_ACTOR_TASK_ORDERING_OR_CONCURRENCY": "worker",
}


def generated(name: str) -> Any:
    return importlib.import_module(f"ray.core.generated.{name}")


@functools.lru_cache(maxsize=1)
def service(address: str) -> Any:
    """Ray's own channel, which carries the token. It must not go through a proxy."""
    open_channel = importlib.import_module("ray._private.grpc_utils").init_grpc_channel
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", 2**28)]
    return generated("gcs_service_pb2_grpc").TaskInfoGcsServiceStub(open_channel(address, options))


def ask_for(address: str, state: int) -> Any:
    request = generated("gcs_service_pb2").GetTaskEventsRequest(limit=MOST_READ)
    request.filters.exclude_driver = True
    request.filters.state_filters.add(state=generated("common_pb2").TaskStatus.Name(state))
    return service(address).GetTaskEvents.future(request, timeout=PATIENCE_SECONDS)


def waiters_in(reply: Any, stage: str, queued: Mapping[Bundle, int]) -> "Counter[Waiter]":
    """A task's record lacks its labels' rules, which the queue of its shape has."""
    types = generated("common_pb2").TaskType
    kinds = {types.ACTOR_CREATION_TASK: "actor", types.ACTOR_TASK: "call"}
    with_labels = {bundle.needs: bundle for bundle in queued}
    tasks = Counter(
        (
            kinds.get(task.type, "task"),
            task.name.removesuffix(".__init__"),
            tuple(sorted(task.required_resources.items())),
            bool(task.label_selector),
            bool(task.placement_group_id.strip(b"\xff")),
        )
        for task in (event.task_info for event in reply.events_by_task)
        if task.name
    )
    waiters: Counter[Waiter] = Counter()
    for (kind, name, resources, has_labels, has_group), count in tasks.items():
        bundle = bundle_of(dict(resources))
        bundle = with_labels.get(bundle.needs, bundle) if has_labels else bundle
        is_grouped = stage == "node" and (has_group or is_in_group(bundle))
        waiters[Waiter(kind, name, "group" if is_grouped else stage, bundle)] += count
    if reply.num_truncated and waiters:
        likeliest = waiters.most_common(1)[0][0]
        waiters[likeliest._replace(name="(others)")] = reply.num_truncated
    return waiters


def waiters(address: str, queued: Mapping[Bundle, int]) -> "Counter[Waiter]":
    """Only ray[default] can ask for names. `queued` is what waits for a node, by shape."""
    if not importlib.util.find_spec("grpc"):
        return Counter({Waiter("task", "(unnamed)", "node", b): n for b, n in queued.items()})
    states = dict(generated("common_pb2").TaskStatus.items())
    calls = [(ask_for(address, states[name]), STAGES[name]) for name in STAGES if name in states]
    return sum((waiters_in(call.result(), stage, queued) for call, stage in calls), Counter())

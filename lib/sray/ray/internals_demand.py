"""What waits for resources, as Ray's GCS shows it. Like internals.py, none of it is documented."""

import importlib
import json
import re
from collections import Counter
from typing import Any

from demand import Kind, Request
from growth import Member
from internals import gcs_client, global_state
from internals_nodes import all_jobs
from packing import PER_NODE, Bundle, Condition, Node, amounts

# What a task in a placement group needs. It waits for the group, which is checked instead.
GROUPS_RESOURCE = re.compile(r"_group_(\d+_)?[0-9a-f]{36}$")
IMPLICIT_RESOURCE = "node:__internal_implicit_resource_"  # Serve's max_replicas_per_node
# The classes of actors that are wanted all at once, and that do not end to make room for the next.
POOLS = {
    Kind.REPLICAS: re.compile(r"ServeReplica:(.*)"),
    Kind.POOL: re.compile(r"MapWorker\((.*)\)"),
}


def bundle_of(resources: Any, selectors: Any = ()) -> Bundle:
    """`selectors` are LabelSelector messages: the one that was asked for, then its fallbacks."""
    negation = importlib.import_module("ray.core.generated.common_pb2").LABEL_OPERATOR_NOT_IN

    def condition(rule: Any) -> Condition:
        return Condition(
            rule.label_key, tuple(sorted(rule.label_values)), rule.operator == negation
        )

    needs = amounts({n.replace(IMPLICIT_RESOURCE, PER_NODE): resources[n] for n in resources})
    choices = tuple(tuple(sorted(map(condition, one.label_constraints))) for one in selectors)
    return Bundle(tuple(needs.items()), choices or ((),))


def bundle_in(request: Any) -> Bundle:
    return bundle_of(request.resources_bundle, request.label_selectors)


def is_in_group(bundle: Bundle) -> bool:
    return any(GROUPS_RESOURCE.search(name) for name, _ in bundle.needs)


def group_request(gang: Any) -> Request:
    """`details` reads ID:STRATEGY|STATE. Only the bundles under a selector have their labels."""
    kinds = (Kind.STRICT_PACK, Kind.STRICT_SPREAD)
    kind = next((kind for kind in kinds if f":{kind.name}|" in gang.details), Kind.GROUP)
    bundles = gang.bundle_selectors[0].resource_requests if gang.bundle_selectors else gang.requests
    return Request(kind, tuple(map(bundle_in, bundles)))


class DemandReader:
    """What waits for resources. It keeps its connections, and is no driver."""

    def __init__(self, address: str) -> None:
        self.gcs = gcs_client(address)
        self.tables = global_state(address)
        self.messages = importlib.import_module("ray.core.generated.autoscaler_pb2")

    def actors(self, state: str) -> "list[Any]":
        record = importlib.import_module("ray.core.generated.gcs_pb2").ActorTableData
        table = self.tables._connect_and_get_accessor().get_actor_table(None, state)
        return list(map(record.FromString, table))

    def infeasible(self) -> "set[Bundle]":
        """What the raylets can place nowhere."""
        record = importlib.import_module("ray.core.generated.gcs_pb2").ResourceUsageBatchData
        usage = self.tables._connect_and_get_accessor().get_all_resource_usage()
        return {
            bundle_of(load.shape, load.label_selectors)
            for node in record.FromString(usage or b"").batch
            for load in node.resource_load_by_shape.resource_demands
            if load.num_infeasible_requests_queued
        }

    def pools(self) -> "list[Request]":
        """Those with an actor that waits, each with its running actors too."""

        def pool_of(actor: Any) -> "tuple[Kind, str, bytes, Bundle] | None":
            for kind, pattern in POOLS.items():
                if match := pattern.fullmatch(actor.class_name):
                    bundle = bundle_of(actor.required_resources)
                    return kind, match[1], actor.owner_address.worker_id, bundle
            return None

        sizes = Counter(filter(None, map(pool_of, self.actors("PENDING_CREATION"))))
        if sizes:
            sizes.update(p for p in map(pool_of, self.actors("ALIVE")) if p and p in sizes)
        return [
            Request(kind, (bundle,) * size, name)
            for (kind, name, _, bundle), size in sizes.items()
            if size > 1 and not is_in_group(bundle)
        ]

    def leftovers(self) -> "dict[bytes, Counter[str]]":
        """What the detached actors of programs that have ended hold on each node."""
        ended = {job.job_id for job in all_jobs(self.gcs) if job.is_dead}
        held: dict[bytes, Counter[str]] = {}
        for actor in self.actors("ALIVE") if ended else ():
            if actor.is_detached and actor.job_id in ended:
                held.setdefault(actor.node_id, Counter()).update(amounts(actor.required_resources))
        return held

    def wishes(self, state: Any) -> "list[Bundle]":
        """What request_resources() last asked for."""
        stored = self.gcs.internal_kv_get(b"autoscaler_resource_request", None, timeout=10)
        wishes = [
            bundle_of(wish["resources"] if "label_selector" in wish else wish)  # as in Ray 2.52
            for wish in json.loads(stored or "[]")
        ]
        for constraint in state.cluster_resource_constraints:  # with the autoscaler's version 2
            for wish in constraint.resource_requests:
                wishes += [bundle_in(wish.request)] * wish.count
        return wishes

    def waiting_train_runs(self, state: Any) -> "list[Request]":
        """An elastic run makes no placement group until the cluster has room for its fewest
        workers, and only asks the autoscaler for its most. Such a wish alone holds nobody up."""
        wishes = self.wishes(state)
        if any(
            node.available_resources.get("CPU", 0) < node.total_resources.get("CPU", 0)
            for node in (state.node_states if wishes else ())
        ):  # Ray Data, when it is busy, wishes for whole nodes, and those have memory
            wishes = [wish for wish in wishes if "memory" not in dict(wish.needs)]
        classes = {actor.class_name for actor in self.actors("ALIVE")} if wishes else set()
        if "TrainController" in classes and "RayTrainWorker" not in classes:
            return [Request(Kind.TRAIN, tuple(wishes))]
        return []

    def state(self) -> Any:
        reply = self.gcs.get_cluster_resource_state(timeout_s=10)
        return self.messages.GetClusterResourceStateReply.FromString(reply).cluster_resource_state

    def members(self, state: Any) -> "list[Member]":
        return [
            Member(
                Node(amounts(node.total_resources), dict(node.labels)),
                amounts(node.available_resources),
                node.node_id,
                node.idle_duration_ms if node.status == self.messages.IDLE else 0,
                node.status == self.messages.DRAINING,
            )
            for node in state.node_states
            if node.status != self.messages.DEAD
        ]

    def waiting(self, state: Any) -> "tuple[list[Request], Counter[Bundle]]":
        """The placement groups, and the tasks and actors that are in none."""
        singles: Counter[Bundle] = Counter()
        for waiting in state.pending_resource_requests:
            if not is_in_group(bundle := bundle_in(waiting.request)):
                singles[bundle] += waiting.count
        return list(map(group_request, state.pending_gang_resource_requests)), singles

    def requests(self, state: Any) -> "list[Request]":
        """Each kind of request once."""
        groups, singles = self.waiting(state)
        # Ray 2.52 hides a selector's fallbacks, so a task may be queuing for one of those.
        labelled = {bundle for bundle in singles if any(bundle.selectors)}
        queuing = labelled - self.infeasible() if labelled else set()
        requests = groups or self.waiting_train_runs(state)
        requests += [Request(Kind.TASK, (bundle,)) for bundle in singles if bundle not in queuing]
        requests += self.pools() if singles else []
        return requests

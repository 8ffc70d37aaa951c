/* A node's planned departure. Ray gives it no new work, and its raylet exits when it has none. */
#include <string.h>

#include "core/parts.h"
#include "util/units.h"

enum {
    REFUSAL_PATIENCE_MS = 30000,
    LAST_MOMENT_MS = 5000, /* before a job's end, for its raylets to take their leave */
    SHARE_OF_TIME = 10,    /* a joined job drains for the last tenth of its time, within these */
    SHORTEST_DRAIN_MS = 45000,
    LONGEST_DRAIN_MS = 300000,
};

static bool is_slurms(enum drain_reason reason)
{
    return reason == DRAIN_TIME_LIMIT || reason == DRAIN_PREEMPTION;
}

static const char *const reason_texts[] = {
    [DRAIN_NONE] = "its work is done",
    [DRAIN_IDLE] = "it was idle",
    [DRAIN_POOL_TOO_LARGE] = "its pool was made smaller",
    [DRAIN_ASKED] = "`sray drain` asked for it",
    [DRAIN_TIME_LIMIT] = "its job is near its time limit",
    [DRAIN_PREEMPTION] = "its job is being preempted",
};

const char *drain_reason_text(enum drain_reason reason)
{
    return reason_texts[reason];
}

static void add_loss(struct strv *losses, int64_t count, const char *before, const char *noun)
{
    if (count > 0)
        strv_addf(losses, "%s%s", before, count_text(count, noun).text);
}

char *draining_describe_loss(const struct node *node)
{
    AUTO_STRV struct strv losses = {0};

    add_loss(&losses, node->use.cpus, "the work on ", "CPU");
    add_loss(&losses, node->use.gpus, "the work on ", "GPU");
    add_loss(&losses, node->use.actors, "", "actor");
    add_loss(&losses, node->use.drivers, "", "driver");
    if (node->use.object_megabytes > 0)
        strv_addf(&losses, "%s of objects", size_text(node->use.object_megabytes << 20).text);
    if (losses.count == 0)
        return copy("");

    AUTO_FREE char *list = strv_join(&losses, ", ");
    return format("; lost with it: %s. Ray runs again and rebuilds what it can", list);
}

/* A job that Slurm is about to end is left to it, so that it ends as it would without sray. */
static void release_if_empty(struct core *core, struct allocation *allocation,
                             enum drain_reason reason)
{
    if (alive_in(allocation) > 0 || allocation->is_released)
        return;
    allocation->is_released = allocation->is_of_pool || !is_slurms(reason);
    allocation->wants_to_leave |= allocation->is_of_pool || !allocation->joined_at;
    if (allocation->is_of_pool || !allocation->has_peer)
        return;
    if (!allocation->joined_at)
        actions_send(core->out, ACTION_TELL, allocation->id, MESSAGE_FAILED,
                     "this job's nodes were drained before they had joined");
    else if (allocation->is_released)
        actions_send(core->out, ACTION_TELL, allocation->id, MESSAGE_RELEASE, reason_texts[reason]);
    else
        allocation_say(core, allocation, "this job's last node has left the cluster: %s",
                       reason_texts[reason]);
}

void draining_finish(struct core *core, struct node *node, bool is_complete)
{
    struct allocation *allocation = node->allocation;
    AUTO_FREE char *loss = is_complete ? copy("") : draining_describe_loss(node);

    if (node == head_of(core) || !node_is_alive(node))
        return;
    node_stop(core, node, false, true);
    allocation->offer.minimum -= allocation->offer.minimum > 1;
    if (allocation->state == ALLOCATION_JOINED && core->requeue.state < REQUEUE_WARNED) {
        AUTO_FREE char *why = format("%s%s", reason_texts[node->drain], loss);

        cluster_say_change(core, node->name, node->job, "left", why);
    }
    release_if_empty(core, allocation, node->drain);
}

void draining_start(struct core *core, struct node *node, enum drain_reason reason,
                    int64_t deadline)
{
    bool is_news = node->drain <= DRAIN_IDLE;

    if (!node_is_alive(node) ||
        (!is_news && sooner(node->drain_deadline, deadline) == node->drain_deadline))
        return;
    node->drain = reason;
    node->drain_deadline = deadline;
    if (node->state == NODE_FAILING)
        return;
    if (node->state != NODE_RUNNING || !core_is_serving(core)) {
        draining_finish(core, node, true);
        return;
    }
    struct message *order = node_order(core, node, MESSAGE_DRAIN_NODE);
    order->drain_node.only_if_idle = reason == DRAIN_IDLE;
    order->drain_node.left_ms = deadline ? deadline - core->time.now : 0;
    /* The job's script may yet start a driver, which needs a raylet. */
    order->drain_node.keeps_raylet =
        reason == DRAIN_TIME_LIMIT && node->allocation->offer.has_command;
    if (reason == DRAIN_IDLE)
        node->drain_deadline = core->time.now + REFUSAL_PATIENCE_MS;
    else if (is_news)
        actions_say(core->out, "draining %s of job %u: %s", node->name, node->job,
                    reason_texts[reason]);
    core->drain_deadline = sooner(core->drain_deadline, node->drain_deadline);
    load_want_soon(core);
}

void draining_start_all(struct core *core, struct allocation *allocation, enum drain_reason reason,
                        int64_t deadline)
{
    for (size_t i = 0; i < allocation->size; i++)
        draining_start(core, core->nodes[allocation->first_node + i], reason, deadline);
}

void draining_on_refusal(const struct core *core, struct node *node)
{
    if (node->drain != DRAIN_IDLE)
        return;
    node->drain = DRAIN_NONE;
    node->drain_deadline = 0;
    node->needed_at = core->time.now;
}

/* Ending a driver's node would make its job fail just before Slurm ends or requeues it. */
static void on_deadline(struct core *core, struct node *node)
{
    node->drain_deadline = 0;
    if (node->drain == DRAIN_IDLE)
        draining_on_refusal(core, node);
    else if (!is_slurms(node->drain) || node->use.drivers == 0 || node->allocation->is_of_pool)
        draining_finish(core, node, false);
}

static int64_t drain_time_of(const struct allocation *allocation)
{
    int64_t share = (allocation->end - allocation->joined_at) / SHARE_OF_TIME;

    return share < SHORTEST_DRAIN_MS  ? SHORTEST_DRAIN_MS
           : share > LONGEST_DRAIN_MS ? LONGEST_DRAIN_MS
                                      : share;
}

static void follow_jobs_end(struct core *core, struct allocation *allocation)
{
    int64_t last_moment = allocation->end - LAST_MOMENT_MS, now = core->time.now;
    int64_t start = allocation->end - drain_time_of(allocation);

    if (allocation->state != ALLOCATION_JOINED || allocation->job == own_allocation(core)->job ||
        allocation->has_met_its_end || !(allocation->end || allocation->is_preempted))
        return;
    if (!allocation->is_preempted && start > now) {
        core->drain_deadline = sooner(core->drain_deadline, start);
        return;
    }
    allocation->has_met_its_end = allocation->is_preempted || last_moment <= now;
    draining_start_all(core, allocation,
                       allocation->is_preempted ? DRAIN_PREEMPTION : DRAIN_TIME_LIMIT,
                       !allocation->end    ? 0
                       : last_moment > now ? last_moment
                                           : now + 1);
}

void draining_review(struct core *core)
{
    core->drain_deadline = core->time.now;
}

void draining_advance(struct core *core)
{
    struct node *node;

    if (!is_due(&core->time, core->drain_deadline))
        return;
    core->drain_deadline = 0;
    if (core->is_ending)
        return;
    for_each_node (node, core) {
        if (node_is_alive(node) && is_due(&core->time, node->drain_deadline))
            on_deadline(core, node);
        if (node_is_alive(node))
            core->drain_deadline = sooner(core->drain_deadline, node->drain_deadline);
    }
    for (size_t i = 1; i < core->allocation_count; i++)
        follow_jobs_end(core, core->allocations[i]);
}

static bool is_named(const struct node *node, const struct message *request)
{
    return node_is_alive(node) &&
           (node->job == request->drain.job || strv_contains(&request->drain.nodes, node->name));
}

static char *objection_to(const struct core *core, const struct message *request)
{
    const struct node *node;

    if (request->drain.job && request->drain.job == head_of(core)->job)
        return copy("that is the cluster's own job; name some of its nodes, or use `sray stop`");
    for (size_t i = 0; i < request->drain.nodes.count || (i == 0 && request->drain.job); i++) {
        const char *name = request->drain.job ? NULL : request->drain.nodes.items[i];
        bool is_found = false;

        for_each_node (node, core) {
            is_found |= node != head_of(core) && is_named(node, request) &&
                        (!name || strcmp(name, node->name) == 0);
        }
        if (!is_found && name && strcmp(name, head_of(core)->name) == 0)
            return format("%s is the head, which cannot leave; use `sray stop`", name);
        if (!is_found && name)
            return format("the cluster has no node %s; `sray status` lists its nodes", name);
        if (!is_found)
            return format("the cluster has no nodes of job %lld; `sray status` lists its nodes",
                          (long long)request->drain.job);
    }
    return NULL;
}

char *draining_on_request(struct core *core, const struct message *request)
{
    int64_t deadline = request->drain.left_ms > 0 ? core->time.now + request->drain.left_ms : 0;
    char *objection = objection_to(core, request);
    struct node *node;

    for_each_node (node, core) {
        if (!objection && node != head_of(core) && is_named(node, request))
            draining_start(core, node, DRAIN_ASKED, deadline);
    }
    return objection;
}

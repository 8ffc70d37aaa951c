/* The life of an allocation that joins the cluster: another job, or a step of this one. */
#include <stdlib.h>

#include "core/parts.h"
#include "util/hostlist.h"

static bool all_are(const struct allocation *allocation, enum node_state state)
{
    return allocation->count[state] + allocation->count[NODE_GONE] == allocation->size;
}

static void say_of_nodes(struct core *core, const struct allocation *allocation, const char *what)
{
    AUTO_STRV struct strv names = {0};
    AUTO_FREE char *why = allocation->failure ? copy(allocation->failure) : NULL;
    uint32_t job = 0;

    for (size_t i = 0; i < allocation->size; i++) {
        const struct node *node = core->nodes[allocation->first_node + i];

        if (node_is_alive(node)) {
            strv_add(&names, node->name);
            job = node->job;
        }
        if (node_is_alive(node) && node->drain > DRAIN_IDLE && names.count == 1) {
            AUTO_FREE char *loss = draining_describe_loss(node);

            append(&why, "%s%s", why ? "" : drain_reason_text(node->drain), loss);
        }
    }
    AUTO_FREE char *list = hostlist_compress(&names);
    if (names.count > 0)
        cluster_say_change(core, list, job, what, why);
}

static bool must_leave(const struct core *core, const struct allocation *allocation)
{
    return allocation->wants_to_leave || core->state >= CLUSTER_STOPPING;
}

static bool has_network(const struct core *core, const struct allocation *allocation)
{
    (void)allocation;
    return core->state >= CLUSTER_WAITING;
}

static bool has_caught_up(const struct core *core, const struct allocation *allocation)
{
    if (core->state == CLUSTER_WAITING)
        return core->wanted_env == ENV_OF_NOBODY && all_are(allocation, NODE_IDLE);
    return core_is_serving(core) && all_are(allocation, NODE_RUNNING);
}

static bool has_no_nodes_left(const struct core *core, const struct allocation *allocation)
{
    (void)core;
    return allocation->count[NODE_GONE] == allocation->size;
}

/* A node that is a member already is not counted twice. */
static void add_nodes(struct core *core, struct allocation *allocation)
{
    struct offer *offer = &allocation->offer;

    allocation->first_node = core->node_count;
    for (size_t i = 0; i < offer->count; i++) {
        if (allocation->id == 0 || !core_find_node(core, offer->hosts[i].job, offer->hosts[i].name))
            node_add(core, allocation, i);
    }
    nodes_index(core, allocation);
    if (offer->minimum == 0)
        offer->minimum = allocation->size;
}

static void admit(struct core *core, struct allocation *allocation)
{
    add_nodes(core, allocation);
    actions_send(core->out, ACTION_TELL, allocation->id, MESSAGE_ADMITTED, NULL);
    if (allocation->offer.starts_ray)
        cluster_want_ray(core, ENV_OF_ALLOCATION, allocation->id, true);
}

static void welcome(struct core *core, struct allocation *allocation)
{
    allocation->joined_at = core->time.now;
    say_of_nodes(core, allocation, "joined");
    actions_send(core->out, ACTION_TELL, allocation->id, MESSAGE_JOINED, NULL);
    monitor_restart(core);
    if (allocation->job != own_allocation(core)->job)
        listing_want_in(core, 0);
    draining_review(core);
}

static void stop_nodes(struct core *core, struct allocation *allocation)
{
    if (allocation->joined_at && !(allocation->is_of_pool && core->is_ending))
        say_of_nodes(core, allocation, "left");
    for (size_t i = 0; i < allocation->size; i++)
        node_stop(core, core->nodes[allocation->first_node + i], allocation->keeps_logs, true);
}

static void forget(struct core *core, struct allocation *allocation)
{
    if (allocation->has_kept_logs)
        allocation_say(core, allocation, "Ray's logs are in %s", allocation->offer.logs);
    if (allocation->has_peer) {
        struct message *ended =
            actions_send(core->out, ACTION_TELL, allocation->id, MESSAGE_ENDED, NULL);

        ended->ended.failed = core->has_failed;
        ended->ended.by_slurm = allocation->was_signalled;
        ended->ended.had_client = allocation->had_client;
    }
    allocation->has_peer = false;
    actions_add(core->out, ACTION_FORGET, allocation->id);
    strv_clear(&allocation->warnings);
    free(allocation->by_name);
    allocation->by_name = NULL;
}

/* The first row that applies is taken. */
/* clang-format off */
static const struct transition {
    enum allocation_state from, to;
    bool (*when)(const struct core *core, const struct allocation *allocation);
    void (*then)(struct core *core, struct allocation *allocation);
} life[] = {
    {ALLOCATION_ASKING,   ALLOCATION_LEAVING,  must_leave,        stop_nodes},
    {ALLOCATION_ASKING,   ALLOCATION_ADMITTED, has_network,       admit},
    {ALLOCATION_ADMITTED, ALLOCATION_LEAVING,  must_leave,        stop_nodes},
    {ALLOCATION_ADMITTED, ALLOCATION_JOINED,   has_caught_up,     welcome},
    {ALLOCATION_JOINED,   ALLOCATION_LEAVING,  must_leave,        stop_nodes},
    {ALLOCATION_LEAVING,  ALLOCATION_GONE,     has_no_nodes_left, forget},
};
/* clang-format on */

bool allocations_advance(struct core *core)
{
    for (size_t id = 1; id < core->allocation_count; id++) {
        struct allocation *allocation = core->allocations[id];

        for (size_t i = 0; i < LENGTH(life) && allocation->state != ALLOCATION_GONE; i++) {
            if (life[i].from == allocation->state && life[i].when(core, allocation)) {
                allocation->state = life[i].to;
                life[i].then(core, allocation);
                return true;
            }
        }
    }
    return false;
}

void allocation_on_event(struct core *core, struct allocation *allocation,
                         const struct event *event)
{
    const struct message *message = event->message;

    if (event->type == EVENT_PEER_GONE) {
        allocation->has_peer = false;
        allocation->wants_to_leave = allocation->keeps_logs = true;
    } else if (message->type == MESSAGE_LEAVE) {
        allocation->wants_to_leave = true;
        allocation->keeps_logs |= message->leave.logs;
    } else if (message->type == MESSAGE_AGENT_MISSING) {
        struct node *node =
            core_find_node(core, (uint32_t)message->agent_missing.job, message->agent_missing.node);

        if (node && node->allocation == allocation) {
            node_on_event(
                core, node,
                &(struct event){EVENT_AGENT_MISSING, .text = message->agent_missing.text});
        }
    }
}

static const char *keep(struct strv *texts, const char *text)
{
    strv_add(texts, text ? text : "");
    return texts->items[texts->count - 1];
}

void allocation_add(struct core *core, const struct offer *offer)
{
    struct allocation *allocation = allocate(sizeof(*allocation));
    struct host *hosts = allocate(offer->count * sizeof(*hosts));
    struct strv *texts = &allocation->texts;

    *allocation = (struct allocation){.id = core->allocation_count, .offer = *offer};
    for (size_t i = 0; i < offer->count; i++)
        hosts[i] = (struct host){offer->hosts[i].job, keep(texts, offer->hosts[i].name)};
    allocation->offer.hosts = hosts;
    allocation->offer.logs = keep(texts, offer->logs);
    allocation->offer.start_timeout.text = keep(texts, offer->start_timeout.text);
    allocation->offer.idle_timeout.text = keep(texts, offer->idle_timeout.text);
    allocation->offer.pool = keep(texts, offer->pool);
    allocation->job = offer->count > 0 ? hosts[0].job : 0;
    allocation->has_peer = allocation->id != 0;
    allocation->is_of_pool = offer->pool != NULL;
    allocation->wants_to_leave = offer->pool && !pool_jobs_on_call(core, allocation, offer->pool);

    core->allocations =
        reallocate(core->allocations, core->allocation_count + 1, sizeof(struct allocation *));
    core->allocations[core->allocation_count++] = allocation;
    if (allocation->id == 0) {
        allocation->state = ALLOCATION_JOINED;
        allocation->end =
            core->config.time_left_ms ? core->time.now + core->config.time_left_ms : 0;
        core->requeue.state = core->config.requeue_ms ? REQUEUE_UNWARNED : REQUEUE_OFF;
        add_nodes(core, allocation);
    }
}

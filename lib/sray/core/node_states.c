/* A node's states, and the moves between them. */
#include <stdlib.h>
#include <string.h>

#include "core/parts.h"
#include "util/hostlist.h"

enum {
    HALT_PATIENCE_MS = 30000,
    STOP_PATIENCE_MS = 30000, /* and as long again for each piece of its logs */
};

#define TO(state) (1U << NODE_##state)
#define OR_AWAY (TO(FAILING) | TO(STOPPING))

/* A node is sent its state's order as it enters, and the answer moves it on. From the states that
 * have no answer, node_advance or faults_decide does. */
/* clang-format off */
const struct node_rule node_rules[NODE_STATE_COUNT] = {
    [NODE_EXPECTED]  = {"starting", "sray's agent to call",   .next = TO(SURVEYING) | OR_AWAY},
    [NODE_SURVEYING] = {"starting", "sray's agent to report",
                        MESSAGE_SURVEY,  MESSAGE_SURVEYED, NODE_SURVEYED, OR_AWAY},
    [NODE_SURVEYED]  = {"starting", .next = TO(PROBING) | OR_AWAY},
    [NODE_PROBING]   = {"starting", "the network to answer",
                        MESSAGE_PROBE,   MESSAGE_PROBED,   NODE_IDLE,     OR_AWAY},
    [NODE_IDLE]      = {"waiting",  .next = TO(PROBING) | TO(PREPARING) | OR_AWAY},
    [NODE_PREPARING] = {"starting", "Python to load Ray",
                        MESSAGE_PREPARE, MESSAGE_PREPARED, NODE_PREPARED, TO(HALTING) | OR_AWAY},
    [NODE_PREPARED]  = {"starting", .next = TO(STARTING) | TO(HALTING) | OR_AWAY},
    [NODE_STARTING]  = {"starting", "Ray to start",
                        MESSAGE_START,   MESSAGE_STARTED,  NODE_RUNNING,  TO(HALTING) | OR_AWAY},
    [NODE_RUNNING]   = {"ready",    .next = TO(HALTING) | OR_AWAY},
    [NODE_FAILING]   = {"starting", .next = TO(HALTING) | TO(STOPPING)},
    [NODE_HALTING]   = {"starting", "Ray to end",
                        MESSAGE_HALT,    MESSAGE_HALTED,   NODE_IDLE,     OR_AWAY},
    [NODE_STOPPING]  = {"gone",     .next = TO(GONE)},
    [NODE_GONE]      = {"gone",     .next = 0},
};
/* clang-format on */

const char *node_state_name(const struct node *node)
{
    return node->drain && node_is_alive(node) ? "draining" : node_rules[node->state].name;
}

void node_set_deadline(struct core *core, int64_t *deadline, int64_t from_now)
{
    *deadline = core->time.now + from_now;
    core->nodes_deadline = sooner(core->nodes_deadline, *deadline);
}

/* Calling and reporting share one start-timeout, and so do loading Ray and starting it. A joined
 * node may have spent its own waiting for the head. */
static void restart_clock(struct core *core, struct node *node)
{
    bool is_joined = node->allocation != own_allocation(core);
    enum node_state state = node->state;

    if (state == NODE_EXPECTED || state == NODE_PROBING || state == NODE_PREPARING ||
        (state == NODE_STARTING && is_joined))
        node_set_deadline(core, &node->deadline, node->allocation->offer.start_timeout.ms);
    else if (state == NODE_FAILING)
        node_set_deadline(core, &node->deadline, EXPLANATION_MS);
    else if (state == NODE_HALTING)
        node_set_deadline(core, &node->deadline, HALT_PATIENCE_MS);
    else if (state != NODE_SURVEYING && state != NODE_PREPARED && state != NODE_STARTING)
        node->deadline = 0;
}

void node_add(struct core *core, struct allocation *allocation, size_t place)
{
    const struct host *host = &allocation->offer.hosts[place];
    struct node *node = allocate(sizeof(*node));

    *node = (struct node){core->node_count, allocation, host->job, copy(host->name),
                          .state = NODE_EXPECTED};
    core->nodes = reallocate(core->nodes, core->node_count + 1, sizeof(struct node *));
    core->nodes[core->node_count++] = node;
    core->count[NODE_EXPECTED]++;
    allocation->count[NODE_EXPECTED]++;
    allocation->size++;
    restart_clock(core, node);
    actions_add(core->out, ACTION_ADD_NODE, node->id)->number = (int64_t)place;
}

struct message *node_order(struct core *core, const struct node *node, enum message_type type)
{
    return actions_send(core->out, ACTION_ORDER, node->id, type, NULL);
}

void node_enter(struct core *core, struct node *node, enum node_state state)
{
    const struct node_rule *rule = &node_rules[node->state];

    if (!(rule->next & 1U << state) && !(rule->answer && rule->after_answer == state))
        core->broken = "a node made a move that its table lacks";
    core->must_recount |= node_is_alive(node) && state >= NODE_STOPPING;
    core->count[node->state]--;
    core->count[state]++;
    node->allocation->count[node->state]--;
    node->allocation->count[state]++;
    node->state = state;
    restart_clock(core, node);

    if (node == head_of(core)) {
        core->has_gcs = state == NODE_RUNNING;
        core->must_advance_nodes |= core->has_gcs;
    }
    node->left_gcs_at = 0;
    if (state == NODE_RUNNING)
        node->running_since = core->monitor.serial;
    else /* its Ray, which would answer, is gone */
        node->asked_at[QUESTION_WORK] = 0;
    if (state == NODE_STOPPING)
        node->identify_deadline = 0;
    if (state == NODE_GONE && node->has_agent) {
        node->has_agent = false;
        actions_add(core->out, ACTION_HANG_UP, node->id);
    }
    if (node_rules[state].order) {
        struct message *order = node_order(core, node, node_rules[state].order);

        if (state == NODE_STARTING)
            order->start.slow = node->is_slow;
    }
}

void node_await_stop(struct core *core, struct node *node)
{
    node_set_deadline(core, &node->deadline, STOP_PATIENCE_MS);
}

static bool is_lost(const struct core *core, const struct node *node)
{
    return node->state == NODE_FAILING && !node->drain &&
           !command_is_being_ended(&core->command, &core->time);
}

void node_stop(struct core *core, struct node *node, bool keeps_logs, bool is_graceful)
{
    if (!node_is_alive(node))
        return;
    if (node->has_reported)
        actions_add(core->out, ACTION_NOTE_DEPARTURE, node->id)->number = is_lost(core, node);
    node_enter(core, node, NODE_STOPPING);
    if (node->is_cut_off)
        node->allocation->cut_off--;
    if (!node->has_agent || node->is_cut_off) { /* which ends its Ray when it cannot get back */
        node_enter(core, node, NODE_GONE);
        return;
    }
    struct message *order = node_order(core, node, MESSAGE_STOP);
    order->stop.logs = keeps_logs || node->allocation->offer.always_keeps_logs;
    order->stop.graceful = is_graceful;
    node_await_stop(core, node);
}

char *nodes_in_state(const struct core *core, enum node_state state)
{
    AUTO_STRV struct strv names = {0};
    const struct node *node;

    for_each_node (node, core) {
        if (node->state == state)
            strv_add(&names, node->name);
    }
    return hostlist_compress(&names);
}

static int compare_host(const void *key, const void *item)
{
    const struct host *host = key;
    const struct node *node = *(struct node *const *)item;

    if (host->job != node->job)
        return host->job < node->job ? -1 : 1;
    return strcmp(host->name, node->name);
}

static int compare_nodes(const void *first, const void *second)
{
    const struct node *node = *(struct node *const *)first;

    return compare_host(&(struct host){node->job, node->name}, second);
}

void nodes_index(const struct core *core, struct allocation *allocation)
{
    size_t bytes = allocation->size * sizeof(struct node *);

    allocation->by_name = memcpy(allocate(bytes), core->nodes + allocation->first_node, bytes);
    qsort(allocation->by_name, allocation->size, sizeof(struct node *), compare_nodes);
}

struct node *core_find_node(const struct core *core, uint32_t job, const char *name)
{
    for (size_t i = 0; i < core->allocation_count; i++) {
        const struct allocation *allocation = core->allocations[i];
        struct node **found = NULL;

        if (allocation->by_name) {
            found = bsearch(&(struct host){job, name}, allocation->by_name, allocation->size,
                            sizeof(struct node *), compare_host);
        }
        if (found && node_is_alive(*found))
            return *found;
    }
    return NULL;
}

struct node *node_of_key(const struct core *core, const char *key)
{
    char *name;
    uint32_t job = (uint32_t)strtoul(key, &name, 10);

    return *name ? core_find_node(core, job, name + 1) : NULL;
}

void totals_add(struct totals *totals, const struct node *node)
{
    totals->nodes++;
    totals->sum.cpus += node->has.cpus;
    totals->sum.gpus += node->has.gpus;
    totals->sum.memory += node->has.memory;
    totals->sum.object_store += node->has.object_store;
    if (node->has.gpus > 0 && (totals->fewest_gpus == 0 || node->has.gpus < totals->fewest_gpus))
        totals->fewest_gpus = node->has.gpus;
}

struct totals totals_count(const struct core *core)
{
    struct totals totals = {0};
    const struct node *node;

    for_each_node (node, core) {
        if (node->has_reported && node_is_alive(node))
            totals_add(&totals, node);
    }
    return totals;
}

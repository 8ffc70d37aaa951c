/* What holds after every step. The simulator adds what only the world outside can see. */
#include <string.h>

#include "core/parts.h"

static const char *check_node(const struct core *core, const struct node *node)
{
    enum node_state state = node->state;
    bool waits = node_rules[state].awaited || state == NODE_FAILING || state == NODE_STOPPING;

    if (waits && !node->deadline)
        return "a node waits with no deadline";
    if (sooner(core->nodes_deadline, sooner(node->deadline, node->identify_deadline)) !=
        core->nodes_deadline)
        return "a node's deadline would be missed";
    if (node->failure.is_for_good && state != NODE_FAILING && node_is_alive(node))
        return "a node that failed for good is back";
    if (state > NODE_EXPECTED && state != NODE_FAILING && state != NODE_GONE && !node->has_agent)
        return "a node goes on without its agent";
    if (core->state >= CLUSTER_STOPPING && node_is_alive(node))
        return "a node lives on in a cluster that stops";
    if (node->allocation->state == ALLOCATION_GONE && state != NODE_GONE)
        return "a node outlives its allocation";
    if (core->state == CLUSTER_WAITING && state >= NODE_PREPARING && state <= NODE_RUNNING)
        return "a node runs Ray that nobody wants";
    return NULL;
}

static const char *check_allocation(const struct core *core, const struct allocation *allocation)
{
    size_t count[NODE_STATE_COUNT] = {0}, cut_off = 0;

    for (size_t i = 0; i < allocation->size; i++) {
        const struct node *node = core->nodes[allocation->first_node + i];
        const char *broken = check_node(core, node);

        if (broken)
            return broken;
        count[node->state]++;
        cut_off += node->is_cut_off && node_is_alive(node);
    }
    if (memcmp(count, allocation->count, sizeof(count)) != 0 || cut_off != allocation->cut_off)
        return "an allocation has miscounted its nodes";
    return NULL;
}

const char *core_check(const struct core *core)
{
    const struct allocation *own = own_allocation(core);
    struct totals totals = totals_count(core);
    const char *broken = core->broken;

    for (size_t i = 0; i < core->allocation_count && !broken; i++)
        broken = check_allocation(core, core->allocations[i]);
    if (broken)
        return broken;
    if (memcmp(&totals, &core->totals, sizeof(totals)) != 0)
        return "the totals are not those of the living nodes";
    if (core->state < CLUSTER_STOPPING &&
        (!node_is_alive(head_of(core)) || alive_in(own) < own->offer.minimum))
        return "the cluster goes on with too few nodes";
    if (core_is_serving(core) && !core->has_services && !core->services_deadline)
        return "the head's services are awaited with no deadline";
    if (core_is_serving(core) && !core->monitor.next_at && !core->monitor.deadline)
        return "nobody watches Ray";
    return NULL;
}

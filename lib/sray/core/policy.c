#include "core/policy.h"

#include <stdlib.h>

#include "util/memory.h"

struct planned_node {
    size_t pool;
    struct shape free;
};

struct layout {
    const struct supply *supplies;
    size_t supply_count;
    int64_t *jobs; /* of each pool */
    struct planned_node *nodes;
    size_t node_count;
};

static int64_t at_most(int64_t count, int64_t free, int64_t needed)
{
    return needed > 0 && free / needed < count ? free / needed : count;
}

/* How many of `count` such requests fit there. */
static int64_t copies(const struct demand *demand, int64_t count, size_t pool, struct shape free)
{
    if (!(demand->pools >> pool & 1))
        return 0;
    if (demand->per_node > 0 && demand->per_node < count)
        count = demand->per_node;
    count = at_most(count, free.cpus, demand->needs.cpus);
    count = at_most(count, free.gpus, demand->needs.gpus);
    return at_most(count, free.megabytes, demand->needs.megabytes);
}

/* Returns how many are left, after the nodes from `first` on have taken theirs. */
static int64_t place(struct layout *layout, size_t first, const struct demand *demand, int64_t left)
{
    for (size_t i = first; i < layout->node_count && left > 0; i++) {
        struct planned_node *node = &layout->nodes[i];
        int64_t taken = copies(demand, left, node->pool, node->free);

        node->free.cpus -= taken * demand->needs.cpus;
        node->free.gpus -= taken * demand->needs.gpus;
        node->free.megabytes -= taken * demand->needs.megabytes;
        left -= taken;
    }
    return left;
}

static void add_job(struct layout *layout, size_t pool)
{
    const struct supply *supply = &layout->supplies[pool];

    layout->jobs[pool]++;
    layout->nodes = reallocate(layout->nodes, layout->node_count + (size_t)supply->nodes,
                               sizeof(*layout->nodes));
    for (int64_t i = 0; i < supply->nodes; i++)
        layout->nodes[layout->node_count++] = (struct planned_node){pool, supply->node};
}

/* Sites charge most for GPUs, and then for CPUs. */
static bool is_cheaper(const struct supply *one, const struct supply *other)
{
    int64_t gpus = one->node.gpus * one->nodes - other->node.gpus * other->nodes;
    int64_t cpus = one->node.cpus * one->nodes - other->node.cpus * other->nodes;
    int64_t memory = one->node.megabytes * one->nodes - other->node.megabytes * other->nodes;

    return (gpus ? gpus : cpus ? cpus : memory) < 0;
}

static bool fits(const struct layout *layout, size_t pool, const struct demand *demand)
{
    return !layout->supplies[pool].is_closed &&
           copies(demand, 1, pool, layout->supplies[pool].node) > 0;
}

/* Work that can run without GPUs waits for a full pool, and does not take GPUs in its place. */
static const struct supply *cheapest_for(const struct layout *layout, const struct demand *demand)
{
    const struct supply *cheapest = NULL;
    bool can_do_without_gpus = false;

    for (size_t pool = 0; pool < layout->supply_count; pool++) {
        const struct supply *supply = &layout->supplies[pool];

        if (!fits(layout, pool, demand))
            continue;
        can_do_without_gpus |= supply->node.gpus == 0 && !demand->is_of_group;
        if (layout->jobs[pool] < supply->most && (!cheapest || is_cheaper(supply, cheapest)))
            cheapest = supply;
    }
    return cheapest && cheapest->node.gpus > 0 && can_do_without_gpus ? NULL : cheapest;
}

static void meet(struct layout *layout, const struct demand *demand)
{
    int64_t left = place(layout, 0, demand, demand->count);

    for (const struct supply *supply; left > 0 && (supply = cheapest_for(layout, demand));) {
        size_t first = layout->node_count;

        add_job(layout, (size_t)(supply - layout->supplies));
        left = place(layout, first, demand, left);
    }
}

void policy_count_jobs(const struct supply *supplies, size_t supply_count,
                       const struct demand *demands, size_t demand_count, int64_t *wanted)
{
    struct layout layout = {supplies, supply_count, .jobs = wanted};

    for (size_t pool = 0; pool < supply_count; pool++) {
        wanted[pool] = 0;
        while (wanted[pool] < supplies[pool].least && wanted[pool] < supplies[pool].most)
            add_job(&layout, pool);
    }
    /* Those with GPUs first, since the others can use the CPUs that come with them. */
    for (int with_gpus = 1; with_gpus >= 0; with_gpus--) {
        for (size_t i = 0; i < demand_count; i++) {
            if ((demands[i].needs.gpus > 0) == with_gpus)
                meet(&layout, &demands[i]);
        }
    }
    free(layout.nodes);
}

#include "cluster/resources.h"

#include "cluster/error.h"
#include "util/hash.h"

#include <math.h>
#include <string.h>

#define MAX_AMOUNT 9e14 /* its units fit in 63 bits */

const struct shape default_shape = {.needs = {.count = 1, .items = {{"CPU", UNITS}}}};

int resources_set(struct resources *resources, const char *name, double amount)
{
    int error = check_name(name, "resource");

    if (error)
        return error;
    if (!(amount == 0 || (amount >= 1.0 / UNITS && amount <= MAX_AMOUNT)))
        return fail(CLUSTER_EINVAL, "%g is not an amount of %s; give 0, or %g to %g", amount, name,
                    1.0 / UNITS, MAX_AMOUNT);

    struct resource *at = resources->items, *end = at + resources->count;
    while (at < end && strcmp(at->name, name) < 0)
        at++;
    if (at < end && strcmp(at->name, name) == 0) {
        memmove(at, at + 1, (size_t)(--end - at) * sizeof *at);
        resources->count--;
    }
    if (amount == 0)
        return 0;
    if (resources->count == MAX_RESOURCES)
        return fail(CLUSTER_ETOOBIG, "more than %d kinds of resource", MAX_RESOURCES);

    memmove(at + 1, at, (size_t)(end - at) * sizeof *at);
    resources->count++;
    *at = (struct resource){.units = llround(amount * UNITS)};
    memcpy(at->name, name, strlen(name) + 1);
    return 0;
}

int64_t resources_get(const struct resources *resources, const char *name)
{
    for (size_t i = 0; i < resources->count; i++) {
        if (strcmp(resources->items[i].name, name) == 0)
            return resources->items[i].units;
    }
    return 0;
}

size_t shape_size(const struct shape *shape)
{
    return offsetof(struct shape, needs.items) + shape->needs.count * sizeof(struct resource);
}

uint64_t shape_hash(const struct shape *shape)
{
    uint64_t hash = hash_bytes(HASH_SEED + shape->spread, shape->node, strlen(shape->node));

    for (size_t i = 0; i < shape->needs.count; i++) {
        const struct resource *need = &shape->needs.items[i];

        hash = hash_bytes(hash + (uint64_t)need->units, need->name, strlen(need->name));
    }
    return hash;
}

bool shape_equal(const struct shape *a, const struct shape *b)
{
    return a->needs.count == b->needs.count && memcmp(a, b, shape_size(a)) == 0;
}

bool shape_decode(struct shape *shape, const void *bytes, size_t size)
{
    if (size < offsetof(struct shape, needs.items) || size > sizeof *shape)
        return false;
    memcpy(shape, bytes, size);
    if (shape->needs.count > MAX_RESOURCES || shape_size(shape) != size ||
        shape->node[CLUSTER_MAX_NAME])
        return false;
    for (size_t i = 0; i < shape->needs.count; i++) {
        if (shape->needs.items[i].name[CLUSTER_MAX_NAME] || shape->needs.items[i].units <= 0)
            return false;
    }
    return true;
}

static bool node_is_eligible(const struct node *node, const struct shape *shape)
{
    return !shape->node[0] || strcmp(shape->node, node->name) == 0;
}

size_t node_slots(const struct node *node, const struct shape *shape)
{
    int64_t slots = INT64_MAX;

    if (!node_is_eligible(node, shape))
        return 0;
    /* Tasks that ask for no CPU must not each become a process. */
    if (resources_get(&shape->needs, "CPU") == 0)
        slots = resources_get(&node->resources, "CPU") / UNITS + 1;
    for (size_t i = 0; i < shape->needs.count; i++) {
        const struct resource *need = &shape->needs.items[i];
        int64_t have = resources_get(&node->resources, need->name);
        bool shares_a_gpu = need->units < UNITS && strcmp(need->name, "GPU") == 0;
        int64_t fit = shares_a_gpu ? have / UNITS * (UNITS / need->units) : have / need->units;

        if (fit < slots)
            slots = fit;
    }
    return (size_t)slots;
}

size_t nodes_slots(const struct node *nodes, size_t count, const struct shape *shape)
{
    size_t slots = 0;

    for (size_t i = 0; i < count; i++)
        slots += node_slots(&nodes[i], shape);
    return slots;
}

/* The most that any eligible node has, or -1 if no node is eligible. */
static int64_t largest(const struct shape *shape, const struct node *nodes, size_t count,
                       const char *resource)
{
    int64_t most = -1;

    for (size_t i = 0; i < count; i++) {
        int64_t have = resources_get(&nodes[i].resources, resource);

        if (node_is_eligible(&nodes[i], shape) && have > most)
            most = have;
    }
    return most;
}

int shape_refuse(const struct shape *shape, const struct node *nodes, size_t count)
{
    if (largest(shape, nodes, count, "CPU") < 0)
        return fail(CLUSTER_ERESOURCES, "no living node is named '%s'; cluster_nodes() lists them",
                    shape->node);
    for (size_t i = 0; i < shape->needs.count; i++) {
        const struct resource *need = &shape->needs.items[i];
        int64_t most = largest(shape, nodes, count, need->name);

        if (most < need->units)
            return fail(CLUSTER_ERESOURCES,
                        "the task needs %.15g %s, but %s has %.15g; ask for less, or allocate more",
                        (double)need->units / UNITS, need->name,
                        shape->node[0] ? shape->node : "the largest node", (double)most / UNITS);
    }
    return fail(CLUSTER_ERESOURCES,
                "no one node has all that the task needs; cluster_nodes() shows what each has");
}

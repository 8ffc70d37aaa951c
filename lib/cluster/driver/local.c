/* The provider for a program with no Ray: workers and the store are children of the driver. */
#include "cluster/driver/driver.h"
#include "cluster/driver/local_store.h"
#include "cluster/driver/machine.h"
#include "cluster/table.h"
#include "cluster/transport/spawn.h"
#include "util/io.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    REAP_MS = 50
};

/* A lease here, from its request until its processes have been reaped. */
struct slot {
    struct entry id;
    TAILQ_ENTRY(slot) link; /* in `pending` while it lacks a worker, and at last in `dying` */
    struct resources needs;
    bool for_actor, granted, lent;
    unsigned lacking;
    uint64_t gpus;
    pid_t pid; /* of its first worker's monitor, which forks any others and ends last */
    int requests;
};

struct local {
    struct machine machine;
    struct table slots;
    TAILQ_HEAD(, slot) pending, dying;
    int64_t actor_cpus; /* which no waiting will free */
    bool is_short_of_memory;
    struct local_store store;
    struct timer work;
};

static int64_t cpus_of(const struct slot *slot)
{
    return resources_get(&slot->needs, "CPU");
}

static void account(struct local *local, const struct slot *slot, int sign)
{
    machine_use(&local->machine, &slot->needs, slot->gpus, sign);
    if (slot->for_actor)
        local->actor_cpus += sign * cpus_of(slot);
}

static int start_first_worker(struct driver *driver, struct slot *slot, int *socket)
{
    struct local *local = driver->provider_state;
    long cpus = (long)(cpus_of(slot) / UNITS);
    char mask[GPU_MASK_SIZE], gpus[GPU_MASK_SIZE + 32], visible[GPU_MASK_SIZE + 32];
    char parent[64], node[NAME_SIZE + 32], threads[64], bind[64], offered[64];
    char *settings[] = {parent, node, gpus, visible, threads, bind, offered, NULL};

    machine_gpu_mask(&local->machine, slot->gpus, mask);
    (void)snprintf(parent, sizeof parent, ENV_WORKER "=%d", getpid());
    (void)snprintf(node, sizeof node, ENV_NODE "=%s", local->machine.node.name);
    (void)snprintf(gpus, sizeof gpus, ENV_GPUS "=%s", mask);
    (void)snprintf(visible, sizeof visible, "%s=%s", local->machine.gpu_variable, mask);
    (void)snprintf(threads, sizeof threads, "OMP_NUM_THREADS=%ld", cpus ? cpus : 1);
    (void)snprintf(bind, sizeof bind, ENV_BIND "=%ld", driver->bind ? cpus : 0);
    (void)snprintf(offered, sizeof offered, ENV_NODE_CPUS "=%ld",
                   (long)(resources_get(&local->machine.node.resources, "CPU") / UNITS));
    return launch_spawn(&driver->launch, settings, &slot->requests, &slot->pid, socket);
}

static int start_worker(struct driver *driver, struct slot *slot)
{
    const struct local *local = driver->provider_state;
    int socket, error = slot->pid ? spawn_beside(slot->requests, &socket)
                                  : start_first_worker(driver, slot, &socket);

    if (!error)
        driver_add_worker(driver, socket, slot->id.key, local->machine.node.name, NULL);
    return error;
}

static void end_lease(struct driver *driver, uint64_t id, const char *why)
{
    (void)driver_tell(
        driver, &(struct event){EVENT_LEASE_ENDED, .id = id, .text = why}); /* it cannot fail */
}

/* In order of asking, but a request that only lacks CPUs is not overtaken, lest it starve. */
static struct slot *next_to_start(struct local *local)
{
    int64_t all_cpus = resources_get(&local->machine.node.resources, "CPU");
    bool cpus_reserved = false;

    TAILQ_EACH (slot, slot, &local->pending, link) {
        int64_t cpus = cpus_of(slot);

        if (slot->granted)
            return slot;
        if (!machine_fits(&local->machine, &slot->needs, &slot->gpus))
            continue;
        if (!cpus || (!cpus_reserved && cpus <= machine_free_cpus(&local->machine)))
            return slot;
        cpus_reserved |= cpus <= all_cpus - local->actor_cpus;
    }
    return NULL;
}

static void reap_slots(struct local *local, bool wait)
{
    TAILQ_EACH (slot, slot, &local->dying, link) {
        if (slot->pid == 0 || reap(slot->pid, wait)) {
            TAILQ_REMOVE(&local->dying, slot, link);
            free(slot);
        }
    }
}

static void work(void *context)
{
    struct driver *driver = context;
    struct local *local = driver->provider_state;

    if (local->is_short_of_memory)
        driver_fail(driver, "the driver ran out of memory");
    for (struct slot *slot; (slot = next_to_start(local));) {
        if (--slot->lacking == 0)
            TAILQ_UNLINK(&local->pending, slot, link);
        if (!slot->granted)
            account(local, slot, 1);
        slot->granted = true;
        if (start_worker(driver, slot))
            end_lease(driver, slot->id.key, cluster_last_error());
    }
    reap_slots(local, false);
    if ((!local_store_work(&local->store, driver) || !TAILQ_EMPTY(&local->dying)) &&
        !local->work.deadline)
        event_loop_set_timer(&driver->transport.loop, &local->work,
                             driver->now / NS_PER_MS + REAP_MS);
}

static void acquire(struct local *local, const struct order *order)
{
    struct slot *slot = calloc(1, sizeof *slot);

    local->is_short_of_memory |= !slot;
    if (!slot)
        return;
    slot->id.key = order->id;
    slot->needs = order->shape->needs;
    slot->lacking = 1;
    slot->requests = -1;
    slot->for_actor = order->for_actor;
    table_insert(&local->slots, &slot->id);
    TAILQ_INSERT_TAIL(&local->pending, slot, link);
}

static void add_workers(struct local *local, struct slot *slot, unsigned count)
{
    slot->lacking += count;
    if (!TAILQ_LINKED(slot, link))
        TAILQ_INSERT_HEAD(&local->pending, slot, link);
}

static void lend(struct local *local, struct slot *slot, bool lent)
{
    if (slot->lent != lent)
        machine_use_cpus(&local->machine, lent ? -cpus_of(slot) : cpus_of(slot));
    slot->lent = lent;
}

static void release(struct local *local, struct slot *slot)
{
    lend(local, slot, false);
    close_fd(&slot->requests);
    if (slot->granted)
        account(local, slot, -1);
    table_remove(&local->slots, &slot->id);
    TAILQ_UNLINK(&local->pending, slot, link);
    TAILQ_INSERT_TAIL(&local->dying, slot, link);
}

static void take_order(struct driver *driver, const struct order *order)
{
    struct local *local = driver->provider_state;
    struct entry *entry = table_find(&local->slots, order->id);
    struct slot *slot = entry ? container_of(entry, struct slot, id) : NULL;

    if (order->kind == ORDER_ACQUIRE)
        acquire(local, order);
    else if (order->kind == ORDER_ADD_WORKER && slot)
        add_workers(local, slot, order->width);
    else if (order->kind == ORDER_LEND && slot)
        lend(local, slot, order->on);
    else if (order->kind == ORDER_RELEASE && slot)
        release(local, slot);
    else
        local_store_order(&local->store, order);
    event_loop_set_timer(&driver->transport.loop, &local->work, 1);
}

static void close_local(struct driver *driver)
{
    struct local *local = driver->provider_state;

    event_loop_set_timer(&driver->transport.loop, &local->work, 0);
    reap_slots(local, true);
    local_store_close(&local->store);
    table_free(&local->slots);
    free(local);
}

static const struct provider provider = {take_order, close_local};

int local_open(struct driver *driver, const cluster_config_t *config)
{
    struct local *local = calloc(1, sizeof *local);
    struct blob *nodes = NULL;

    if (!local)
        return fail_memory();
    TAILQ_INIT(&local->pending);
    TAILQ_INIT(&local->dying);
    local->work = (struct timer){.callback = work, .context = driver};
    driver->provider = &provider;
    driver->provider_state = local;

    int error = machine_detect(&local->machine, config);
    if (!error)
        error = blob_from_user(&local->machine.node, sizeof local->machine.node, &nodes);
    if (!error)
        driver_set_nodes(driver, nodes, &(struct outlook){0}, local->machine.node.name);
    blob_drop(nodes);
    return error;
}

/* Ray, or this machine: the list of nodes, and leases of their CPUs. */
#include "world.h"

#include <stdlib.h>

struct sim_node *node_named(const char *name)
{
    for (size_t i = 0; i < world.node_count; i++) {
        if (strcmp(world.nodes[i].name, name) == 0)
            return &world.nodes[i];
    }
    return NULL;
}

static struct blob *list_nodes(bool draining)
{
    static struct node nodes[MOST_NODES];
    struct blob *list;
    size_t count = 0;

    for (size_t i = 0; i < world.node_count; i++) {
        const struct sim_node *node = &world.nodes[i];

        if (!node->is_listed || node->is_draining != draining)
            continue;
        nodes[count].resources.count = 0;
        memcpy(nodes[count].name, node->name, NAME_SIZE);
        if (resources_set(&nodes[count].resources, "CPU", node->cpus) ||
            resources_set(&nodes[count++].resources, STORE_RESOURCE, (double)node->store_size))
            abort();
    }
    if (blob_from_user(nodes, count * sizeof *nodes, &list))
        abort();
    return list;
}

/* A cluster that can shrink has a group of nodes, though none is ever added here. */
void ray_announce_nodes(void *unused)
{
    static const struct node group = {"0", {1, {{"CPU", UNITS}}}};
    struct outlook outlook = {.draining = list_nodes(true)};
    struct event event = {EVENT_NODES, .text = world.nodes->name, .blob = list_nodes(false),
                          .outlook = &outlook};

    (void)unused;
    if (world.can_shrink &&
        (blob_from_user(&group, sizeof group, &outlook.groups) ||
         blob_from_user(&(struct group_size){0, 64}, sizeof(struct group_size), &outlook.sizes)))
        abort();
    note("the nodes are announced");
    if (!sched_is_closed(world.sched) && raise_event(&event))
        ray_fail(NULL);
    blob_drop(event.blob);
    outlook_free(&outlook);
}

void ray_fail(void *unused)
{
    (void)unused;
    note("Ray fails");
    (void)raise_event(&(struct event){EVENT_FAILED, .text = "it has gone"});
}

static void report_end(void *subject)
{
    const struct sim_lease *lease = subject;

    (void)raise_event(&(struct event){EVENT_LEASE_ENDED, .id = lease->id, .text = "it has ended"});
}

static bool fits(const struct sim_lease *lease, const struct sim_node *node)
{
    return node && !node->is_dead && !node->is_draining && node->cpus &&
           node->free_units >= lease->cpus * lease->width;
}

static struct sim_node *place(const struct sim_lease *lease)
{
    size_t first = draw(world.node_count);

    if (lease->pinned[0] || fits(lease, node_named(lease->best)))
        return node_named(lease->pinned[0] ? lease->pinned : lease->best);
    for (size_t i = 0; i < world.node_count; i++) {
        if (fits(lease, &world.nodes[(first + i) % world.node_count]))
            return &world.nodes[(first + i) % world.node_count];
    }
    return NULL;
}

static void start_worker(void *lease)
{
    worker_start(lease);
}

static void grant(void *unused)
{
    (void)unused;
    for (struct sim_lease *lease = world.leases; lease; lease = lease->next) {
        struct sim_node *node = lease->node || lease->is_over ? NULL : place(lease);

        if (node && lease->pinned[0] && (!node->is_listed || node->is_draining)) {
            lease->is_over = true;
            after(draw_ns(NS_PER_SECOND), report_end, lease);
        }
        if (!fits(lease, node))
            continue;
        lease->node = node;
        node->free_units -= lease->cpus * lease->width;
        for (; lease->living < lease->width; lease->living++)
            after(draw_ns(world.on_ray ? 2 * NS_PER_SECOND : 5 * NS_PER_MS), start_worker, lease);
    }
}

static void lend(struct sim_lease *lease, bool lent)
{
    if (lease->node && !lease->is_over && lease->is_lent != lent)
        lease->node->free_units += (lent ? 1 : -1) * lease->cpus * lease->width;
    lease->is_lent = lent;
    after(draw_ns(10 * NS_PER_MS), grant, NULL);
}

void ray_worker_ended(struct sim_lease *lease)
{
    if (--lease->living)
        return;
    lend(lease, true);
    lease->is_over = true;
    after(lease->node->is_dead ? 30 * NS_PER_SECOND : 100 * NS_PER_MS + draw_ns(NS_PER_SECOND),
          report_end, lease);
}

static void acquire(const struct order *order)
{
    struct sim_lease *lease = keep(sizeof *lease), **last = &world.leases;

    *lease = (struct sim_lease){
        .id = order->id, .cpus = resources_get(&order->shape->needs, "CPU"), .width = order->width};
    memcpy(lease->pinned, order->shape->node, NAME_SIZE);
    (void)snprintf(lease->best, NAME_SIZE, "%s", order->node ? order->node : "");
    while (*last) {
        if ((*last)->is_over && (*last)->is_released)
            *last = (*last)->next;
        else
            last = &(*last)->next;
    }
    *last = lease;
    after(draw_ns(10 * NS_PER_MS), grant, NULL);
}

/* On Ray, an order for a holder is lost with the worker that carries it. */
void ray_order(const struct order *order)
{
    const struct connection *messenger = order->connection;
    bool arrives = !world.on_ray || (messenger && !messenger->is_cut);
    struct sim_lease *lease = world.leases;

    if (order->kind == ORDER_ACQUIRE) {
        acquire(order);
        return;
    }
    while (lease && (lease->id != order->id || lease->is_released))
        lease = lease->next;
    require(lease, "an order names a lease that was released");
    if (!lease)
        return;
    if (order->kind == ORDER_RELEASE) {
        lease->is_released = true;
        lease->is_over |= !lease->node;
    } else if (order->kind == ORDER_LEND && arrives) {
        lend(lease, order->on);
    } else if (order->kind == ORDER_ADD_WORKER && arrives && !lease->is_over) {
        for (unsigned i = 0; i < order->width; i++, lease->living++)
            after(draw_ns(10 * NS_PER_MS), start_worker, lease);
    }
}

static void come_back(void *subject)
{
    struct sim_node *node = subject;

    note("%s is back", node->name);
    node->is_dead = false;
    node->is_listed = true;
    ray_announce_nodes(NULL);
    grant(NULL);
}

static void unlist(void *subject)
{
    if (!((struct sim_node *)subject)->is_draining && draw(2))
        after(30 * NS_PER_SECOND + draw_ns(60 * NS_PER_SECOND), come_back, subject);
    ((struct sim_node *)subject)->is_listed = false;
    ray_announce_nodes(NULL);
    grant(NULL);
}

void ray_lose_node(struct sim_node *node)
{
    note("%s is lost", node->name);
    node->is_dead = true;
    workers_end_on(node);
    stores_end_on(node);
    after(draw_ns(30 * NS_PER_SECOND), unlist, node);
}

/* As Ray's raylet, it goes once nothing of ours is left on it. */
static void leave_if_idle(void *subject)
{
    struct sim_node *node = subject;
    bool is_busy = stores_running_on(node) > 0 || python_uses(node);

    for (const struct sim_lease *lease = world.leases; lease; lease = lease->next)
        is_busy |= lease->node == node && !lease->is_over;
    if (is_busy && !node->is_dead)
        after(5 * NS_PER_SECOND, leave_if_idle, node);
    else if (!node->is_dead)
        ray_lose_node(node);
}

void ray_drain_node(struct sim_node *node)
{
    note("%s drains", node->name);
    node->is_draining = true;
    after(draw_ns(NS_PER_SECOND), ray_announce_nodes, NULL);
    after(NS_PER_SECOND, grant, NULL);
    after(2 * NS_PER_SECOND, leave_if_idle, node);
}

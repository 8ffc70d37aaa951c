/* Which task goes to which worker, and how many are sent ahead. */
#include "cluster/sched/actor.h"
#include "cluster/sched/peer.h"

#include "util/clock.h"

#include <stdlib.h>
#include <string.h>

#define PIPELINE_NS (2 * NS_PER_MS) /* the work sent ahead to a worker, to hide the network */

enum {
    TASK_OVERHEAD_NS = 500,
    PIPELINE_BYTES = 1 << 20
};

/* Pins a shape that asks to be spread to the next node that can run it. */
static void spread(struct driver *driver, struct shape *shape)
{
    size_t count;
    const struct node *nodes = driver_nodes(driver, &count);

    memset(shape->node, 0, sizeof shape->node);
    for (size_t tries = 0; tries < count && !shape->node[0]; tries++) {
        const struct node *node = &nodes[driver->spread_turn++ % count];

        if (node_slots(node, shape))
            memcpy(shape->node, node->name, sizeof shape->node);
    }
}

int shape_check(const struct driver *driver, const struct shape *shape)
{
    size_t count;
    const struct node *nodes = driver_nodes(driver, &count);

    /* A job that is about to be requeued must not fail because its nodes go first. */
    if (driver->outlook.ending ||
        outlook_slots(&driver->outlook, shape, nodes_slots(nodes, count, shape)))
        return 0;
    return outlook_refuse(&driver->outlook, shape, nodes, count);
}

static int measure(struct pool *pool)
{
    size_t count;
    const struct node *nodes = driver_nodes(pool->driver, &count);

    pool->capacity = pool->node_capacity = 0;
    for (size_t i = 0; i < count; i++) {
        size_t slots = node_slots(&nodes[i], &pool->shape);

        pool->capacity += slots;
        if (slots > pool->node_capacity)
            pool->node_capacity = slots;
    }
    pool->max_capacity = outlook_slots(&pool->driver->outlook, &pool->shape, pool->capacity);
    return pool->max_capacity ? 0 : shape_check(pool->driver, &pool->shape);
}

/* An actor serves its calls for as long as its node lasts, even if no other node would do. */
static bool is_actor_on_draining_node(const struct pool *pool)
{
    const struct lease *lease = pool->actor ? TAILQ_FIRST(&pool->leases) : NULL;
    const struct peer *peer = lease ? TAILQ_FIRST(&lease->peers) : NULL;

    return peer && peer->state != PEER_STOPPING && peer->leaving;
}

int pool_new(struct driver *driver, const struct shape *shape, struct pool **created)
{
    struct pool *pool = calloc(1, sizeof *pool);

    if (!pool)
        return fail_memory();
    pool->driver = driver;
    memcpy(&pool->shape, shape, shape_size(shape));
    if (shape->spread && !shape->node[0])
        spread(driver, &pool->shape);

    int error = measure(pool);
    if (error) {
        free(pool);
        return error;
    }
    TAILQ_INIT(&pool->queue);
    TAILQ_INIT(&pool->leases);
    TAILQ_INIT(&pool->idle);
    TAILQ_INSERT_TAIL(&driver->pools, pool, link);
    *created = pool;
    return 0;
}

int pool_for_shape(struct driver *driver, const struct shape *shape, struct pool **pool)
{
    struct shape pinned;

    if (shape->spread) {
        memcpy(&pinned, shape, shape_size(shape));
        spread(driver, &pinned);
        shape = &pinned;
    }

    uint64_t key = shape_hash(shape);
    for (struct entry *entry; (entry = table_find(&driver->shapes, key)); key++) {
        *pool = container_of(entry, struct pool, key);
        if (shape_equal(shape, &(*pool)->shape))
            return (*pool)->max_capacity ? 0 : measure(*pool);
    }

    int error = pool_new(driver, shape, pool);
    if (!error) {
        (*pool)->key.key = key;
        table_insert(&driver->shapes, &(*pool)->key);
    }
    return error;
}

void pool_free(struct pool *pool)
{
    if (pool->actor)
        actor_free(pool);
    else
        table_remove(&pool->driver->shapes, &pool->key);
    pool->driver->competing_pools -= pool->competing;
    TAILQ_UNLINK(&pool->driver->woken_pools, pool, woken);
    TAILQ_REMOVE(&pool->driver->pools, pool, link);
    free(pool);
}

void pool_wake(struct pool *pool)
{
    if (!TAILQ_LINKED(pool, woken))
        TAILQ_INSERT_TAIL(&pool->driver->woken_pools, pool, woken);
}

void pool_enqueue(struct pool *pool, struct task *task, bool first)
{
    if (pool->max_capacity == 0 && !is_actor_on_draining_node(pool) && measure(pool)) {
        task_finish(task, CLUSTER_ERESOURCES, blob_printf("%s", cluster_last_error()));
        return;
    }
    task->place = PLACE_QUEUED;
    task_count(task, 1);
    if (first)
        TAILQ_INSERT_HEAD(&pool->queue, task, link);
    else
        TAILQ_INSERT_TAIL(&pool->queue, task, link);
    pool->queued++;
    pool_wake(pool);
}

struct task *pool_next(const struct pool *pool)
{
    struct task *task = TAILQ_FIRST(&pool->queue);

    return task && task->unfinished_inputs == 0 ? task : NULL;
}

void pool_record_run(struct pool *pool, int64_t run_ns)
{
    run_ns += TASK_OVERHEAD_NS;
    pool->mean_ns = pool->mean_ns ? pool->mean_ns + (run_ns - pool->mean_ns) / 8 : run_ns;
    pool->failures = 0;
    pool->backlog.finished++;
}

/* How many tasks a worker may hold: one if they are long, and thousands if they are tiny. */
static size_t window(const struct pool *pool)
{
    return pool->mean_ns ? (size_t)(PIPELINE_NS / pool->mean_ns) + 1 : 1;
}

static bool can_take_another(const struct peer *peer)
{
    if (peer->sent_count == 0)
        return true;
    /* Nothing may follow a constructor, which could fail. */
    return !peer->stalled && peer->link.backlog < PIPELINE_BYTES &&
           TAILQ_FIRST(&peer->sent)->call.kind != CALL_CREATE;
}

static void feed(struct pool *pool, struct peer *peer)
{
    size_t limit = window(pool), workers = pool->working + !pool->working;
    size_t share = (pool->queued + workers - 1) / workers;
    struct task *task;

    /* Topping up a worker that is over half full would make many small writes. */
    if (peer->sent_count > limit / 2)
        return;
    while (share-- && peer->sent_count < limit && can_take_another(peer) &&
           (task = pool_next(pool)))
        peer_send_task(peer, task);
}

void pool_dispatch(struct pool *pool)
{
    for (struct peer *peer; pool_next(pool) && (peer = TAILQ_FIRST(&pool->idle));) {
        TAILQ_UNLINK(&pool->idle, peer, idle);
        feed(pool, peer);
    }
    pool_review(pool);
}

void pool_offer(struct pool *pool, struct peer *peer)
{
    int64_t now = clock_ns();

    if (pool_peer_is_spent(pool, peer, now)) {
        if (peer->sent_count == 0)
            peer_stop(peer);
    } else if (peer->sent_count) {
        feed(pool, peer);
    } else if (!TAILQ_LINKED(peer, idle)) {
        peer->idle_since = now;
        TAILQ_INSERT_HEAD(&pool->idle, peer, idle);
    }
    pool_wake(pool);
}

void pool_fail_queue(struct pool *pool, int code, const char *why)
{
    while (pool->queued) {
        struct task *task = TAILQ_FIRST(&pool->queue);

        task_finish(task, code, blob_printf("%s cannot run: %s", task_title(task), why));
    }
}

void pool_nodes_changed(struct pool *pool)
{
    TAILQ_EACH (lease, lease, &pool->leases, link) {
        TAILQ_EACH (peer, peer, &lease->peers, in_lease)
            peer_follow_node(peer);
    }

    int error = measure(pool);
    if (error && pool->shape.spread) {
        spread(pool->driver, &pool->shape);
        error = measure(pool);
    }
    if (error && !is_actor_on_draining_node(pool))
        pool_fail_queue(pool, error, cluster_last_error());
    pool_wake(pool);
}

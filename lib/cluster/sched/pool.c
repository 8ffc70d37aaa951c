/* Pools: one for each shape and each actor, and what the cluster's nodes can hold of it. */
#include "cluster/sched/parts.h"

#include <stdlib.h>

/* Pins a shape that asks to be spread to the next node that can run it. */
static void spread(struct sched *sched, struct shape *shape)
{
    size_t count;
    const struct node *nodes = sched_nodes(sched, &count);

    memset(shape->node, 0, sizeof shape->node);
    for (size_t tries = 0; tries < count && !shape->node[0]; tries++) {
        const struct node *node = &nodes[sched->spread_turn++ % count];

        if (node_slots(node, shape))
            memcpy(shape->node, node->name, sizeof shape->node);
    }
}

int shape_check(const struct sched *sched, const struct shape *shape)
{
    size_t count;
    const struct node *nodes = sched_nodes(sched, &count);

    /* A job that is about to be requeued must not fail because its nodes go first. */
    if (sched->outlook.ending ||
        outlook_slots(&sched->outlook, shape, nodes_slots(nodes, count, shape)) ||
        hosts_away_fit(sched, shape))
        return 0;
    return outlook_refuse(&sched->outlook, shape, nodes, count);
}

static int measure(struct pool *pool)
{
    size_t count;
    const struct node *nodes = sched_nodes(pool->sched, &count);

    pool->capacity = pool->node_capacity = 0;
    for (size_t i = 0; i < count; i++) {
        size_t slots = node_slots(&nodes[i], &pool->shape);

        pool->capacity += slots;
        if (slots > pool->node_capacity)
            pool->node_capacity = slots;
    }
    pool->max_capacity = outlook_slots(&pool->sched->outlook, &pool->shape, pool->capacity);
    return pool->max_capacity ? 0 : shape_check(pool->sched, &pool->shape);
}

/* An actor serves its calls for as long as its node lasts, even if no other node would do. */
static bool is_actor_on_draining_node(const struct pool *pool)
{
    const struct lease *lease = pool->actor ? TAILQ_FIRST(&pool->leases) : NULL;
    const struct peer *peer = lease ? TAILQ_FIRST(&lease->peers) : NULL;

    return peer && peer->state != PEER_STOPPING &&
           outlook_is_draining(&pool->sched->outlook, peer->lane->host->name);
}

int pool_new(struct sched *sched, const struct shape *shape, struct pool **created)
{
    struct pool *pool = calloc(1, sizeof *pool);

    if (!pool)
        return fail_memory();
    pool->sched = sched;
    memcpy(&pool->shape, shape, shape_size(shape));
    if (shape->spread && !shape->node[0])
        spread(sched, &pool->shape);

    int error = measure(pool);
    if (error) {
        free(pool);
        return error;
    }
    queue_init(&pool->queue);
    TAILQ_INIT(&pool->all_lanes);
    TAILQ_INIT(&pool->woken_lanes);
    TAILQ_INIT(&pool->loaded_lanes);
    TAILQ_INIT(&pool->spare_lanes);
    TAILQ_INIT(&pool->idle);
    TAILQ_INIT(&pool->hungry);
    TAILQ_INIT(&pool->leases);
    TAILQ_INIT(&pool->changed_leases);
    TAILQ_INIT(&pool->vacant_leases);
    TAILQ_INSERT_TAIL(&sched->pools, pool, link);
    *created = pool;
    return 0;
}

int pool_for_shape(struct sched *sched, const struct shape *shape, struct pool **pool)
{
    struct shape pinned;

    if (shape->spread) {
        memcpy(&pinned, shape, shape_size(shape));
        spread(sched, &pinned);
        shape = &pinned;
    }

    uint64_t key = shape_hash(shape);
    for (struct entry *entry; (entry = table_find(&sched->shapes, key)); key++) {
        *pool = container_of(entry, struct pool, key);
        if (shape_equal(shape, &(*pool)->shape))
            return (*pool)->max_capacity ? 0 : measure(*pool);
    }

    int error = pool_new(sched, shape, pool);
    if (!error) {
        (*pool)->key.key = key;
        table_insert(&sched->shapes, &(*pool)->key);
    }
    return error;
}

void pool_free(struct pool *pool)
{
    struct sched *sched = pool->sched;

    if (pool->actor)
        actor_free(pool);
    else
        table_remove(&sched->shapes, &pool->key);
    TAILQ_EACH (lane, lane, &pool->all_lanes, link)
        free(lane);
    table_free(&pool->lanes);
    sched->competing_pools -= pool->competing;
    TAILQ_UNLINK(&sched->woken_pools, pool, woken);
    TAILQ_REMOVE(&sched->pools, pool, link);
    free(pool);
}

void pool_wake(struct pool *pool)
{
    TAILQ_ENLIST(&pool->sched->woken_pools, pool, woken);
}

/* Going deep before wide keeps few results, and few waiting parents, alive at once. */
void pool_enqueue(struct pool *pool, struct task *task, struct lane *lane, bool first)
{
    struct sched *sched = pool->sched;

    if (pool->max_capacity == 0 && !is_actor_on_draining_node(pool) && measure(pool)) {
        task_finish(sched, task, CLUSTER_ERESOURCES, blob_printf("%s", cluster_last_error()));
        return;
    }
    sched->last_rank++;
    task->rank = first ? sched->last_rank : -sched->last_rank;
    task->lane = lane || pool->actor || !task->has_objects ? lane : lane_for_task(pool, task);
    task_put(sched, task,
             task->lane && inputs_lacking(task, task->lane->host) ? TASK_UNFETCHED : TASK_QUEUED);
    pool_wake(pool);
}

bool pool_has_work(const struct pool *pool)
{
    return pool->queued && (!pool->actor || !queue_first(&pool->queue)->missing);
}

struct task *pool_any_task(const struct pool *pool)
{
    const struct lane *lane = TAILQ_FIRST(&pool->loaded_lanes);

    if (!lane)
        return queue_late(&pool->queue);
    return queue_first(lane->ready.count ? &lane->ready : &lane->unfetched);
}

void pool_fail_queue(struct pool *pool, int code, const char *why)
{
    while (pool->queued) {
        /* A constructor first, whose failure is then the cause that the calls behind it give. */
        struct task *task = pool->queue.count ? queue_first(&pool->queue) : pool_any_task(pool);

        task_finish(pool->sched, task, code,
                    blob_printf("%s cannot run: %s", task_title(task), why));
    }
}

void pool_nodes_changed(struct pool *pool)
{
    TAILQ_EACH (lease, lease, &pool->leases, link) {
        if (lease->has_started &&
            outlook_is_draining(&pool->sched->outlook, lease->lane->host->name))
            lease_drain(lease);
        lease_changed(lease);
    }

    int error = measure(pool);
    if (!pool->max_capacity && pool->shape.spread) {
        spread(pool->sched, &pool->shape);
        error = measure(pool);
    }
    if (error && !is_actor_on_draining_node(pool))
        pool_fail_queue(pool, error, cluster_last_error());
    pool_wake(pool);
}

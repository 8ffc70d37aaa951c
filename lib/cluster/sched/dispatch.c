/* Which task goes to which worker, and how many are sent ahead. */
#include "cluster/sched/parts.h"

#define PIPELINE_NS (2 * NS_PER_MS) /* the work sent ahead to a worker, to hide the network */

enum {
    TASK_OVERHEAD_NS = 500,
    PIPELINE_BYTES = 1 << 20
};

static void average(int64_t *mean_ns, int64_t run_ns)
{
    *mean_ns = *mean_ns ? *mean_ns + (run_ns - *mean_ns) / 8 : run_ns;
}

void pool_record_run(struct pool *pool, const struct task *task, int64_t run_ns)
{
    average(&pool->mean_ns, run_ns + TASK_OVERHEAD_NS);
    average(&pool->sched->profiles[task->call.function].mean_ns, run_ns + TASK_OVERHEAD_NS);
    pool->failures = 0;
    pool->backlog.finished++;
}

int64_t task_expected_ns(const struct task *task)
{
    int64_t mean_ns = task->pool->sched->profiles[task->call.function].mean_ns;

    return mean_ns ? mean_ns : PIPELINE_NS;
}

void peer_set_idle(struct peer *peer, bool idle)
{
    struct lane *lane = peer->lane;

    if (idle == TAILQ_LINKED(peer, idle))
        return;
    if (idle) {
        peer->idle_since = lane->pool->sched->now;
        TAILQ_INSERT_HEAD(&lane->pool->idle, peer, idle);
        TAILQ_INSERT_HEAD(&lane->idle, peer, idle_in_lane);
        TAILQ_UNLINK(&lane->pool->spare_lanes, lane, spare); /* it comes back at the front */
        lane->idle_count++;
    } else {
        TAILQ_UNLINK(&lane->pool->idle, peer, idle);
        TAILQ_REMOVE(&lane->idle, peer, idle_in_lane);
        lane->idle_count--;
    }
    lane_changed(lane);
}

void peer_set_hungry(struct peer *peer)
{
    TAILQ_ENLIST(&peer->lease->pool->hungry, peer, hungry);
    pool_wake(peer->lease->pool);
}

/* How many tasks a worker may hold: one if they are long, and thousands if they are tiny. */
static size_t window(const struct pool *pool)
{
    return pool->mean_ns ? (size_t)(PIPELINE_NS / pool->mean_ns) + 1 : 1;
}

static bool has_room(struct peer *peer, size_t limit)
{
    /* Topping up a worker that is over half full would make many small writes. */
    peer->is_filling =
        peer->sent_count < limit && (peer->is_filling || peer->sent_count <= limit / 2);

    const struct task *task = TAILQ_BACK(task, &peer->sent, link);
    if (!task)
        return TAILQ_LINKED(peer, idle);

    /* Nothing may follow a constructor, which could fail, or a task that is likely to wait. */
    const struct call *last = &task->call;
    return peer->is_filling && peer->state == PEER_WORKING && !peer->is_spent && !peer->stalled &&
           peer->lease->running <= peer->lease->width && peer->sent_bytes < PIPELINE_BYTES &&
           last->kind != CALL_CREATE && !peer->lease->pool->sched->profiles[last->function].waits;
}

/*
 * An actor's next call stays in its queue while its inputs are fetched. A busy actor gets more only
 * when it `has_reported`, so that they go in one write.
 */
static void feed_actor(struct pool *pool, bool has_reported)
{
    const struct lease *lease = TAILQ_FIRST(&pool->leases);
    struct peer *peer = lease ? TAILQ_FIRST(&lease->peers) : NULL;
    size_t limit = window(pool);

    if (!peer || peer->state == PEER_STARTING || peer->state == PEER_STOPPING)
        return;
    has_reported |= peer->sent_count == 0;
    for (struct task *task; (task = queue_first(&pool->queue)) && !task->missing;) {
        bool must_wait = task->call.kind == CALL_DESTROY && !TAILQ_EMPTY(&pool->actor->ran);

        if (inputs_fetch(task, peer->lane->host))
            task_finish(pool->sched, task, CLUSTER_ENOMEM, NULL);
        else if (!task->missing && !must_wait && has_reported && has_room(peer, limit))
            peer_send_task(peer, task, pool->sched->now);
        else
            break;
    }
}

/* The best task that has its inputs here. A lane takes on others only as it can fetch for them. */
static struct task *next_task(struct lane *lane)
{
    struct pool *pool = lane->pool;

    for (;;) {
        struct task *own = queue_first(&lane->ready),
                    *task = task_sooner(own, queue_first(&pool->queue));

        if (!task)
            return lane->unfetched.count ? NULL : lane_borrow(lane);
        if (!inputs_lacking(task, lane->host))
            return task;
        if (task != own &&
            lane->unfetched.count + lane->fetching >= lane->working + lane->idle_count) {
            if (!own || !inputs_lacking(own, lane->host))
                return own;
            task = own;
        }
        task_take(pool->sched, task);
        pool_enqueue(pool, task, lane, true);
    }
}

static void feed(struct peer *peer)
{
    struct pool *pool = peer->lease->pool;
    int64_t now = pool->sched->now, start;
    size_t limit = window(pool), workers = pool->workers.working + !pool->workers.working;
    size_t share = (pool->queued + workers - 1) / workers;

    while (has_room(peer, limit)) {
        struct task *ready = next_task(peer->lane), *task = follow_next(peer, ready, &start);

        if (!task) {
            start = peer->sent_count ? later(peer->free_at, now) : now;
            if (!ready ||
                (peer->sent_count && (!share || !lane_keeps(peer->lane, ready, start - now))))
                break;
            if (start - now > HOP_NS)
                pool->crowded_at = now;
            share -= share > 0;
            task = ready;
        }
        peer_send_task(peer, task, start);
    }
    (void)next_task(peer->lane); /* which readies the one after, if its inputs are elsewhere */
}

static void feed_lane(struct lane *lane)
{
    for (struct peer *peer; (peer = TAILQ_FIRST(&lane->idle));) {
        feed(peer);
        if (TAILQ_LINKED(peer, idle))
            break;
    }
    lane_prefetch(lane);
}

/* Idle workers come first, so that no task waits behind another while a CPU is free. */
static bool dispatch_some(struct pool *pool)
{
    struct lane *lane = TAILQ_FIRST(&pool->woken_lanes);
    struct peer *peer = TAILQ_FIRST(&pool->hungry);

    if (!TAILQ_EMPTY(&pool->changed_leases)) {
        lease_refresh(TAILQ_FIRST(&pool->changed_leases));
    } else if (pool->actor) {
        if (peer)
            TAILQ_UNLINK(&pool->hungry, peer, hungry);
        feed_actor(pool, peer != NULL);
        return false;
    } else if (lane) {
        TAILQ_UNLINK(&pool->woken_lanes, lane, woken);
        feed_lane(lane);
    } else if ((pool->queue.count && (lane = TAILQ_FIRST(&pool->spare_lanes))) ||
               (lane = lanes_balance(pool))) {
        feed_lane(lane);
    } else if (peer) {
        TAILQ_UNLINK(&pool->hungry, peer, hungry);
        feed(peer);
    } else {
        return false;
    }
    return true;
}

/* Returns whether a call that had waited for its turn has finished. */
static bool finish_actors_call(struct pool *pool)
{
    struct task *task = pool->actor ? TAILQ_FIRST(&pool->actor->ran) : NULL;

    if (!task || task->missing)
        return false;
    task_ran(pool->sched, task);
    return true;
}

void pool_dispatch(struct pool *pool)
{
    while (finish_actors_call(pool) || dispatch_some(pool))
        continue;
    TAILQ_UNLINK(&pool->sched->woken_pools, pool, woken);
    if (!TAILQ_EMPTY(&pool->changed_leases))
        pool_wake(pool);
    vacancies_fill(pool);
    pool_review(pool);
}

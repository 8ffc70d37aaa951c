/*
 * Placement by locality. A task queues at the host that has most of its input bytes. It moves to
 * another only when a CPU there has been idle, or would be, for as long as the move takes.
 */
#include "cluster/sched/parts.h"

#include <stdlib.h>

enum {
    MANY_COPIES = 8,      /* an object that has more is taken to be everywhere */
    MOST_CANDIDATES = 16, /* hosts that are weighed for one task */
    MOST_TRIED = 8        /* lanes that one round of balancing looks at */
};

struct lane *lane_for_host(struct pool *pool, struct host *host)
{
    struct entry *entry = table_find(&pool->lanes, host->id.key);
    struct lane *lane = entry ? container_of(entry, struct lane, key) : calloc(1, sizeof *lane);

    if (entry || !lane)
        return lane;
    lane->key.key = host->id.key;
    lane->pool = pool;
    lane->host = host;
    queue_init(&lane->ready);
    queue_init(&lane->unfetched);
    TAILQ_INIT(&lane->idle);
    table_insert(&pool->lanes, &lane->key);
    TAILQ_INSERT_TAIL(&pool->all_lanes, lane, link);
    return lane;
}

static size_t queued_in(const struct lane *lane)
{
    return lane->ready.count + lane->unfetched.count;
}

static size_t slots_on(const struct pool *pool, const struct host *host)
{
    return host->node ? node_slots(host->node, &pool->shape) : 0;
}

struct candidates {
    struct {
        struct host *host;
        uint64_t bytes;
    } items[MOST_CANDIDATES];
    size_t count;
};

static void weigh(struct candidates *candidates, const struct copy *copy)
{
    size_t i = 0;

    while (i < candidates->count && candidates->items[i].host != copy->host)
        i++;
    if (i == MOST_CANDIDATES)
        return;
    candidates->count += i == candidates->count;
    candidates->items[i].host = copy->host;
    candidates->items[i].bytes += copy->object->size;
}

static bool is_less_busy(const struct lane *a, const struct lane *b)
{
    size_t a_load = queued_in(a) + a->fetching + a->working - a->idle_count + 1;
    size_t b_load = queued_in(b) + b->fetching + b->working - b->idle_count + 1;

    return a_load * b->working < b_load * a->working;
}

struct lane *lane_for_task(struct pool *pool, const struct task *task)
{
    struct candidates candidates = {0};
    struct lane *best = NULL;
    uint64_t most = 0;

    for (size_t i = 0; i < task->input_count; i++) {
        const struct object *object = task->inputs[i].value.object;

        if (!object || object->copy_count > MANY_COPIES)
            continue;
        TAILQ_EACH (copy, copy, &object->copies, link)
            weigh(&candidates, copy);
    }
    for (size_t i = 0; i < candidates.count; i++) {
        struct host *host = candidates.items[i].host;
        uint64_t bytes = candidates.items[i].bytes;
        struct lane *lane =
            bytes >= most && slots_on(pool, host) ? lane_for_host(pool, host) : NULL;

        if (lane && (!best || bytes > most || is_less_busy(lane, best))) {
            best = lane;
            most = bytes;
        }
    }
    return best;
}

/* How long the lane's present tasks have been waiting while that one had an idle CPU. */
static int64_t waited_ns(const struct lane *lane, const struct lane *spare)
{
    const struct peer *idle = TAILQ_BACK(peer, &spare->idle, idle_in_lane);

    return idle ? lane->pool->sched->now - later(lane->loaded_since, idle->idle_since) : 0;
}

void lane_changed(struct lane *lane)
{
    struct pool *pool = lane->pool;

    if (lane->idle_count <= queued_in(lane) + lane->fetching)
        TAILQ_UNLINK(&pool->spare_lanes, lane, spare);
    else if (!TAILQ_LINKED(lane, spare))
        TAILQ_INSERT_HEAD(&pool->spare_lanes, lane, spare);

    if (queued_in(lane) && !TAILQ_LINKED(lane, loaded)) {
        lane->loaded_since = pool->sched->now;
        TAILQ_INSERT_TAIL(&pool->loaded_lanes, lane, loaded);
    } else if (!queued_in(lane) && TAILQ_LINKED(lane, loaded)) {
        const struct lane *spare = TAILQ_BACK(lane, &pool->spare_lanes, spare);

        lane->delay_ns = spare ? lane->delay_ns + waited_ns(lane, spare) : 0;
        TAILQ_UNLINK(&pool->loaded_lanes, lane, loaded);
    }
    if (queued_in(lane))
        TAILQ_ENLIST(&pool->woken_lanes, lane, woken);
    pool_wake(pool);
}

/* Enough is fetched for each worker's next task, so that it need not wait when it ends this one. */
void lane_prefetch(struct lane *lane)
{
    struct sched *sched = lane->pool->sched;

    for (struct task *task; (task = queue_first(&lane->unfetched));) {
        bool is_next = task_sooner(task, queue_first(&lane->ready)) == task;

        if (lane->fetching >= lane->working + lane->idle_count ||
            (lane->ready.count >= 2 * lane->working && !is_next))
            return;
        task_take(sched, task);
        inputs_await_lost(task);
        if (task->missing) {
            task_put(sched, task, TASK_PARKED);
        } else if (inputs_fetch(task, lane->host)) {
            task_finish(sched, task, CLUSTER_ENOMEM, NULL);
        } else if (task->missing) {
            task->lane = lane;
            task_put(sched, task, TASK_FETCHING);
        } else {
            pool_enqueue(lane->pool, task, lane, true);
        }
    }
}

/* How much longer the task's inputs would take to reach that lane than its own. */
static int64_t move_ns(const struct task *task, const struct lane *from, const struct lane *to)
{
    uint64_t here = inputs_lacking(task, from->host), there = inputs_lacking(task, to->host);

    return there > here ? copy_ns(from->pool->sched, there - here) : 0;
}

bool lane_keeps(struct lane *lane, const struct task *task, int64_t wait_ns)
{
    const struct lane *spare = TAILQ_FIRST(&lane->pool->spare_lanes);

    if (!spare || wait_ns <= HOP_NS)
        return true;

    /* An input that is still being made will be about as large as the function's last. */
    uint64_t bytes = inputs_lacking(task, spare->host);
    for (size_t i = 0; task->missing && i < task->input_count; i++) {
        if (task->inputs[i].input)
            bytes += lane->pool->sched->profiles[task->inputs[i].input->call.function].stored_bytes;
    }
    lane->delay_ns += wait_ns;
    return bytes && lane->delay_ns < copy_ns(lane->pool->sched, bytes);
}

struct task *lane_borrow(struct lane *lane)
{
    const struct lane *other = TAILQ_FIRST(&lane->pool->loaded_lanes);
    struct task *task =
        other && other != lane && !other->idle_count ? queue_first(&other->ready) : NULL;

    return task && !inputs_lacking(task, lane->host) ? task : NULL;
}

/* When the task should move. Short waits add up, so that work which stays uneven moves at last. */
static int64_t move_time(const struct task *task, const struct lane *from, const struct lane *to)
{
    const struct pool *pool = from->pool;
    int64_t now = pool->sched->now, move = move_ns(task, from, to);

    if (!from->working && !from->asked && !slots_on(pool, from->host))
        return now;
    if (from->working && (int64_t)(queued_in(from) / from->working) * pool->mean_ns > move)
        return now;
    return now + move - from->delay_ns - waited_ns(from, to);
}

struct lane *lanes_balance(struct pool *pool)
{
    struct sched *sched = pool->sched;
    struct lane *to = TAILQ_BACK(lane, &pool->spare_lanes, spare), *first = NULL;

    for (int tries = 0; to && !TAILQ_EMPTY(&pool->loaded_lanes); tries++) {
        struct lane *from = TAILQ_FIRST(&pool->loaded_lanes);

        if (from == first)
            break;
        if (tries == MOST_TRIED) {
            sched_wake_by(sched, sched->now + NS_PER_MS);
            break;
        }
        first = first ? first : from;
        TAILQ_REMOVE(&pool->loaded_lanes, from, loaded);
        TAILQ_INSERT_TAIL(&pool->loaded_lanes, from, loaded);

        struct task *task = queue_late(from->unfetched.count ? &from->unfetched : &from->ready);
        int64_t time = from == to ? NEVER : move_time(task, from, to);
        if (time > sched->now) {
            sched_wake_by(sched, time);
            continue;
        }
        task_take(sched, task);
        from->delay_ns = 0;
        from->loaded_since = sched->now;
        pool_enqueue(pool, task, to, true);
        return to;
    }
    return NULL;
}

struct lane *lane_short_of_workers(struct pool *pool)
{
    TAILQ_EACH (lane, lane, &pool->loaded_lanes, loaded) {
        if (lane->asked < queued_in(lane) &&
            lane->working + lane->asked < slots_on(pool, lane->host))
            return lane;
    }
    return NULL;
}

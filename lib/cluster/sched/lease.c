/* When a pool asks for resources, and when it gives them back. */
#include "cluster/sched/actor.h"
#include "cluster/sched/peer.h"

#include "util/clock.h"

#include <stdlib.h>

#define IDLE_NS (500 * NS_PER_MS)       /* on Ray, an idle worker is kept this long */
#define WANTED_IDLE_NS (10 * NS_PER_MS) /* or this long, if other work is known to be waiting */
#define UNNEEDED_NS (50 * NS_PER_MS)    /* a request outlives the backlog by this long */
#define MIN_AGE_NS (2 * NS_PER_SECOND)
#define AGE_PER_LEASE_NS (10 * NS_PER_MS) /* so that the bridge renews 100 a second at most */
#define GATHER_NS (5 * NS_PER_MS)
#define RETRY_NS (100 * NS_PER_MS)
#define SHORT_TASK_NS (50 * NS_PER_MS)
#define WIDE_TIMEOUT_NS (3 * NS_PER_SECOND)
#define NARROW_NS (60 * NS_PER_SECOND)

enum {
    AGE_PER_STARTUP = 20, /* so that starting again costs a busy worker 5% at most */
    MAX_WIDTH = 8,
    FIRST_REQUESTS = 64, /* beyond these, the number of workers doubles at most */
    MAX_FAILURES = 3
};

struct lease *lease_find(struct driver *driver, uint64_t id)
{
    struct entry *entry = table_find(&driver->leases, id);

    return entry ? container_of(entry, struct lease, id) : NULL;
}

void lease_close_if_empty(struct lease *lease)
{
    struct pool *pool = lease->pool;

    if (lease->expected || !TAILQ_EMPTY(&lease->peers))
        return;
    pool->driver->provider->release(pool->driver, lease);
    table_remove(&pool->driver->leases, &lease->id);
    TAILQ_REMOVE(&pool->leases, lease, link);
    free(lease);
    driver_rebalance_by(pool->driver, 0);
}

/* Requests that the present nodes cannot meet are what makes an autoscaler add more. */
static size_t worker_limit(const struct pool *pool)
{
    if (pool->backlog.wants_nodes)
        return pool->max_capacity;
    /* One worker shows whether the tasks are worth more. */
    return pool->capacity ? pool->capacity : pool->max_capacity > 0;
}

/*
 * A Python holder is costly, so one serves several workers when many short tasks are queued. It
 * frees nothing until all of them have gone, which rules out long tasks and those that wait.
 * Nor can it ask for a new node, which may be too small for it.
 */
static bool suits_wide_leases(const struct pool *pool)
{
    const struct resources *needs = &pool->shape.needs;

    return pool->driver->provider->shared && !pool->actor && !pool->nests && needs->count == 1 &&
           resources_get(needs, "CPU") && pool->node_capacity >= 4 && pool->mean_ns &&
           pool->mean_ns < SHORT_TASK_NS && pool->queued >= 4 * pool->capacity &&
           worker_limit(pool) == pool->capacity && clock_ns() >= pool->narrow_until;
}

void lease_drain(struct lease *lease)
{
    if (lease->draining || lease->pool->actor)
        return;
    lease->draining = true;
    /* The others of this beat end within a task, and their successors are asked for together. */
    if (suits_wide_leases(lease->pool) && lease->pool->ask_at < clock_ns())
        lease->pool->ask_at = clock_ns() + lease->pool->mean_ns + GATHER_NS;
    TAILQ_EACH (peer, peer, &lease->peers, in_lease) {
        if (TAILQ_LINKED(peer, idle))
            peer_stop(peer);
    }
}

static void expect_no_more(struct lease *lease)
{
    lease->pool->starting -= lease->expected;
    lease->pool->unarrived -= lease->expected;
    lease->expected = 0;
    lease_close_if_empty(lease);
}

void pool_start_failed(struct pool *pool, const char *why)
{
    int64_t now = clock_ns();

    if (pool->driver->outlook.ending)
        return; /* Ray refused it for that reason, and no more are asked for */
    if (now < pool->ask_at)
        return; /* it was asked for together with one that has been counted */
    pool->failures += pool->failures < MAX_FAILURES;
    pool->ask_at = now + (RETRY_NS << pool->failures);
    if (pool->failures == MAX_FAILURES && pool->working == 0) {
        pool->failures = 0;
        pool_fail_queue(pool, CLUSTER_EWORKER, why);
    }
}

void lease_fail(struct lease *lease, const char *why)
{
    if (lease->expected)
        pool_start_failed(lease->pool, why);
    TAILQ_EACH (peer, peer, &lease->peers, in_lease)
        link_break(&peer->link, why);
    expect_no_more(lease);
}

static bool others_are_waiting(const struct pool *pool)
{
    return pool->driver->competing_pools > pool->competing || !TAILQ_EMPTY(&pool->driver->bridged);
}

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static bool is_old(const struct pool *pool, const struct peer *peer, int64_t now)
{
    int64_t all_leases = (int64_t)pool->driver->leases.count * AGE_PER_LEASE_NS;
    int64_t end = peer->ready_at + larger(MIN_AGE_NS, all_leases);

    if (now < end || (now - peer->ready_at) / AGE_PER_STARTUP < peer->startup_ns)
        return false;
    /* Ending on a common beat frees CPUs together, which a wide lease needs. */
    return now / MIN_AGE_NS > end / MIN_AGE_NS || !suits_wide_leases(pool);
}

bool pool_peer_is_spent(const struct pool *pool, const struct peer *peer, int64_t now)
{
    if (pool->actor)
        return pool->actor->dead;
    if (peer->lease->draining)
        return true;
    if (pool->driver->outlook.ending)
        return false; /* no lease would replace it */
    return (pool->driver->provider->shared || others_are_waiting(pool)) && is_old(pool, peer, now);
}

/* When the longest idle worker should go. */
static int64_t idle_deadline(const struct pool *pool)
{
    if (pool->actor || TAILQ_EMPTY(&pool->idle) || pool->driver->outlook.ending)
        return NEVER;

    /* A worker that was slow to start is worth keeping for longer. */
    const struct peer *peer = TAILQ_BACK(peer, &pool->idle, idle);
    int64_t since = peer->idle_since + peer->startup_ns;
    if (others_are_waiting(pool))
        return since + WANTED_IDLE_NS;
    return pool->driver->provider->shared ? since + IDLE_NS : NEVER;
}

static size_t smallest(size_t a, size_t b, size_t c)
{
    size_t less = a < b ? a : b;

    return less < c ? less : c;
}

static size_t minus(size_t a, size_t b)
{
    return a > b ? a - b : 0;
}

/* How many workers should be starting. */
static size_t workers_lacking(const struct pool *pool)
{
    return smallest(pool->queued, minus(worker_limit(pool), pool->working),
                    pool->working + FIRST_REQUESTS);
}

static size_t workers_wanted(const struct pool *pool)
{
    if (!pool_next(pool) || pool->driver->outlook.ending)
        return 0;
    if (pool->actor)
        return TAILQ_EMPTY(&pool->leases);
    return minus(workers_lacking(pool), pool->starting);
}

/* When the backlog is next looked at. On a fixed cluster it never is. */
static int64_t sample_deadline(const struct pool *pool)
{
    bool could_grow = !pool->actor && pool->queued && pool->max_capacity > pool->capacity;

    return could_grow || pool->backlog.score ? pool->sample_at : NEVER;
}

static bool is_unused(const struct pool *pool)
{
    return pool->tasks == 0 && TAILQ_EMPTY(&pool->leases) &&
           (!pool->actor || pool->actor->forgotten);
}

void pool_review(struct pool *pool)
{
    struct driver *driver = pool->driver;
    bool starved = pool->starting && pool_next(pool);
    bool awaits_nodes = pool->max_capacity > pool->capacity && pool->working >= pool->capacity;
    bool competing = starved && !awaits_nodes;

    if (starved != pool->starved) {
        pool->starved = starved;
        pool->backlog_at = clock_ns();
    }
    if (competing != pool->competing) {
        driver->competing_pools += competing ? 1 : (size_t)-1;
        pool->competing = competing;
        if (competing) /* other pools' idle workers may now be in the way */
            driver_rebalance_by(driver, clock_ns() + WANTED_IDLE_NS);
    }
    if (workers_wanted(pool) || is_unused(pool))
        driver_rebalance_by(driver, pool->ask_at);
    if (pool->unarrived && !starved)
        driver_rebalance_by(driver, pool->backlog_at + UNNEEDED_NS);
    driver_rebalance_by(driver, idle_deadline(pool));
    driver_rebalance_by(driver, sample_deadline(pool));
}

/* Wide requests may never fit among others' tasks, so they leave room for narrow ones. */
static unsigned choose_width(const struct pool *pool, size_t wanted)
{
    size_t width = smallest(wanted / 2, pool->node_capacity / 2, MAX_WIDTH);

    return width > 1 && suits_wide_leases(pool) ? (unsigned)width : 1;
}

static void request_leases(struct pool *pool)
{
    struct driver *driver = pool->driver;

    for (size_t wanted; pool->ask_at <= clock_ns() && (wanted = workers_wanted(pool));) {
        struct lease *lease = calloc(1, sizeof *lease);

        if (!lease) {
            pool_start_failed(pool, "the driver ran out of memory");
            return;
        }
        lease->id.key = ++driver->last_id;
        lease->pool = pool;
        lease->asked_at = clock_ns();
        lease->width = lease->expected = choose_width(pool, wanted);
        TAILQ_INIT(&lease->peers);
        TAILQ_INSERT_TAIL(&pool->leases, lease, link);
        table_insert(&driver->leases, &lease->id);
        pool->starting += lease->width;
        pool->unarrived += lease->width;
        if (lease->width > 1)
            driver_rebalance_by(driver, lease->asked_at + WIDE_TIMEOUT_NS);
        driver->provider->acquire(driver, lease);
    }
}

static void withdraw_requests(struct pool *pool, int64_t now)
{
    bool unneeded = !pool->starved && !pool_next(pool) && now >= pool->backlog_at + UNNEEDED_NS;

    TAILQ_EACH (lease, lease, &pool->leases, link) {
        int64_t deadline =
            lease->width > 1 && !lease->has_started ? lease->asked_at + WIDE_TIMEOUT_NS : NEVER;

        /* Where no node has that many CPUs free together, narrow leases must do for a while. */
        if (now >= deadline)
            pool->narrow_until = now + NARROW_NS;
        if (unneeded || now >= deadline)
            expect_no_more(lease);
        else
            driver_rebalance_by(pool->driver, deadline);
    }
}

static void sample_backlog(struct pool *pool, int64_t now)
{
    size_t queued = pool->max_capacity > pool->capacity ? pool->queued : 0;

    pool->sample_at = now + BACKLOG_SAMPLE_NS;
    backlog_sample(&pool->backlog, queued, pool->working, pool->mean_ns);

    /* A request too many could cost a node. The oldest are kept, which Ray grants first. */
    size_t kept = pool->starting - pool->unarrived, lacking = workers_lacking(pool);
    TAILQ_EACH (lease, lease, &pool->leases, link) {
        if (kept >= lacking && !lease->has_started)
            expect_no_more(lease);
        else
            kept += lease->expected;
    }
}

/* Workers may finish a destructor, until the time for closing is over. */
static void stop_workers(struct pool *pool, int64_t now)
{
    struct driver *driver = pool->driver;

    TAILQ_EACH (lease, lease, &pool->leases, link) {
        TAILQ_EACH (peer, peer, &lease->peers, in_lease) {
            if (now >= driver->close_by || peer->state == PEER_STARTING || peer->sent_count)
                link_break(&peer->link, NULL);
            else
                peer_stop(peer);
        }
        expect_no_more(lease);
    }
    if (now < driver->close_by)
        driver_rebalance_by(driver, driver->close_by);
}

void pool_rebalance(struct pool *pool, int64_t now)
{
    if (pool->driver->cluster.closed || pool->driver->failed) {
        stop_workers(pool, now);
        return;
    }
    while (idle_deadline(pool) <= now)
        peer_stop(TAILQ_BACK(peer, &pool->idle, idle));
    if (sample_deadline(pool) <= now)
        sample_backlog(pool, now);
    if (pool->unarrived)
        withdraw_requests(pool, now);
    request_leases(pool);
    if (is_unused(pool))
        pool_free(pool);
    else
        pool_review(pool);
}

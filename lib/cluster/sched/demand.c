/* When a pool asks for resources, and when it gives them back. */
#include "cluster/sched/parts.h"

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
    LONGER_LIFE = 5,      /* for a lease that nobody is known to want, or that is costly to end */
    MAX_WIDTH = 8,
    FIRST_REQUESTS = 64, /* beyond these, the number of workers doubles at most */
    MAX_FAILURES = 3
};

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

    return pool->sched->config.on_ray && !pool->actor && !pool->nests && needs->count == 1 &&
           resources_get(needs, "CPU") && pool->node_capacity >= 4 && pool->mean_ns &&
           pool->mean_ns < SHORT_TASK_NS && pool->queued >= 4 * pool->capacity &&
           worker_limit(pool) == pool->capacity && pool->sched->now >= pool->narrow_until;
}

/* The others of this beat end within a task, and their successors are asked for together. */
void pool_lease_drains(struct pool *pool)
{
    if (suits_wide_leases(pool) && pool->ask_at < pool->sched->now)
        pool->ask_at = pool->sched->now + pool->mean_ns + GATHER_NS;
}

void pool_start_failed(struct pool *pool, const char *why)
{
    int64_t now = pool->sched->now;

    if (pool->sched->outlook.ending)
        return; /* Ray refused it for that reason, and no more are asked for */
    if (!pool->max_capacity && hosts_away_fit(pool->sched, &pool->shape))
        return; /* nor until its node is back */
    if (now < pool->ask_at)
        return; /* it was asked for together with one that has been counted */
    pool->failures += pool->failures < MAX_FAILURES;
    pool->ask_at = now + (RETRY_NS << pool->failures);
    if (pool->failures == MAX_FAILURES && pool->workers.working == 0) {
        pool->failures = 0;
        pool_fail_queue(pool, CLUSTER_EWORKER, why);
    }
}

bool pool_others_wait(const struct pool *pool)
{
    return pool->sched->competing_pools > pool->competing || !TAILQ_EMPTY(&pool->sched->bridged);
}

static bool is_old(const struct pool *pool, const struct peer *peer)
{
    const struct sched *sched = pool->sched;
    const struct lease *lease = peer->lease;
    int64_t life = later(MIN_AGE_NS, (int64_t)sched->leases.count * AGE_PER_LEASE_NS);

    if (!pool_others_wait(pool) && (sched->outlook.alone || lease->waiting))
        life *= LONGER_LIFE;

    int64_t end = lease->ready_at + life;
    if (sched->now < end || (sched->now - lease->ready_at) / AGE_PER_STARTUP < peer->startup_ns)
        return false;
    /* Ending on a common beat frees CPUs together, which a wide lease needs. */
    return sched->now / MIN_AGE_NS > end / MIN_AGE_NS || !suits_wide_leases(pool);
}

bool pool_peer_is_spent(const struct pool *pool, const struct peer *peer)
{
    if (pool->actor)
        return pool->actor->dead;
    if (peer->lease->draining)
        return true;
    if (pool->sched->outlook.ending)
        return false; /* no lease would replace it */
    return (pool->sched->config.on_ray || pool_others_wait(pool)) && is_old(pool, peer);
}

int64_t pool_patience_ns(const struct pool *pool)
{
    if (pool_others_wait(pool))
        return WANTED_IDLE_NS;
    return pool->sched->config.on_ray ? IDLE_NS : NEVER;
}

/* When the longest idle worker should go. One that was slow to start is worth keeping for longer.
 */
static int64_t idle_deadline(const struct pool *pool)
{
    const struct peer *peer = TAILQ_BACK(peer, &pool->idle, idle);

    if (pool->actor || !peer || pool->sched->outlook.ending || pool_patience_ns(pool) == NEVER)
        return NEVER;
    return peer->idle_since + peer->startup_ns + pool_patience_ns(pool);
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

/* Tasks that are sent ahead wait too, though in no queue. They are worth one more worker. */
static bool is_crowded(const struct pool *pool)
{
    return pool->crowded_at && pool->sched->now - pool->crowded_at < UNNEEDED_NS &&
           pool->workers.working < pool->capacity && !pool->actor;
}

static bool wants_workers(const struct pool *pool)
{
    return pool_has_work(pool) || is_crowded(pool);
}

/* How many workers should be starting. */
static size_t workers_lacking(const struct pool *pool)
{
    return smallest(pool->queued ? pool->queued : is_crowded(pool),
                    minus(worker_limit(pool), pool->workers.working),
                    pool->workers.working + FIRST_REQUESTS);
}

static size_t workers_wanted(const struct pool *pool)
{
    if (!wants_workers(pool) || pool->sched->outlook.ending)
        return 0;
    if (pool->actor)
        return TAILQ_EMPTY(&pool->leases);
    return minus(workers_lacking(pool), pool->workers.starting);
}

/* When the backlog is next looked at. On a fixed cluster it never is. */
static int64_t sample_deadline(const struct pool *pool)
{
    bool could_grow = !pool->actor && pool->queued && pool->max_capacity > pool->capacity;

    return could_grow || pool->backlog.score ? pool->sample_at : NEVER;
}

static bool is_unused(const struct pool *pool)
{
    return pool->references == 0 && TAILQ_EMPTY(&pool->leases) &&
           (!pool->actor || pool->actor->forgotten);
}

static bool is_stopping(const struct pool *pool)
{
    const struct sched *sched = pool->sched;

    return sched->failed || sched->phase == PHASE_CLOSING ||
           (pool->actor && sched->phase != PHASE_RUNNING);
}

void pool_review(struct pool *pool)
{
    struct sched *sched = pool->sched;
    bool starved = pool->workers.starting && wants_workers(pool);
    bool awaits_nodes =
        pool->max_capacity > pool->capacity && pool->workers.working >= pool->capacity;
    bool competing = starved && pool_has_work(pool) && !awaits_nodes;

    if (starved != pool->starved) {
        pool->starved = starved;
        pool->backlog_at = sched->now;
    }
    if (competing != pool->competing) {
        sched->competing_pools += competing ? 1 : (size_t)-1;
        pool->competing = competing;
        if (competing) /* other pools' idle workers may now be in the way */
            sched_wake_by(sched, sched->now + WANTED_IDLE_NS);
    }
    if (is_stopping(pool))
        return;
    if (workers_wanted(pool) || is_unused(pool))
        sched_wake_by(sched, pool->ask_at);
    if (pool->workers.unarrived && !pool_has_work(pool))
        sched_wake_by(sched, (starved ? pool->crowded_at : pool->backlog_at) + UNNEEDED_NS);
    sched_wake_by(sched, idle_deadline(pool));
    sched_wake_by(sched, sample_deadline(pool));
}

/* Wide requests may never fit among others' tasks, so they leave room for narrow ones. */
static unsigned choose_width(const struct pool *pool, size_t wanted)
{
    size_t width = smallest(wanted / 2, pool->node_capacity / 2, MAX_WIDTH);

    return width > 1 && suits_wide_leases(pool) ? (unsigned)width : 1;
}

static void request_leases(struct pool *pool)
{
    struct sched *sched = pool->sched;

    for (size_t wanted; pool->ask_at <= sched->now && (wanted = workers_wanted(pool));) {
        unsigned width = choose_width(pool, wanted);

        if (!lease_request(pool, width)) {
            pool_start_failed(pool, "the driver ran out of memory");
            return;
        }
        if (width > 1)
            sched_wake_by(sched, sched->now + WIDE_TIMEOUT_NS);
    }
}

static void withdraw_requests(struct pool *pool)
{
    int64_t now = pool->sched->now;
    bool unneeded = !pool->starved && !wants_workers(pool) && now >= pool->backlog_at + UNNEEDED_NS;

    TAILQ_EACH (lease, lease, &pool->leases, link) {
        int64_t deadline =
            lease->width > 1 && !lease->has_started ? lease->asked_at + WIDE_TIMEOUT_NS : NEVER;

        /* Where no node has that many CPUs free together, narrow leases must do for a while. */
        if (now >= deadline)
            pool->narrow_until = now + NARROW_NS;
        if ((unneeded && lease->counted.unarrived) || now >= deadline)
            lease_expect_no_more(lease);
        else
            sched_wake_by(pool->sched, deadline);
    }
}

static void sample_backlog(struct pool *pool)
{
    size_t queued = pool->max_capacity > pool->capacity ? pool->queued : 0;

    pool->sample_at = pool->sched->now + BACKLOG_SAMPLE_NS;
    backlog_sample(&pool->backlog, queued, pool->workers.working, pool->mean_ns);

    /* A request too many could cost a node. The oldest are kept, which Ray grants first. */
    size_t kept = pool->workers.starting - pool->workers.unarrived, lacking = workers_lacking(pool);
    TAILQ_EACH (lease, lease, &pool->leases, link) {
        if (kept >= lacking && !lease->has_started)
            lease_expect_no_more(lease);
        else
            kept += lease->counted.unarrived;
    }
}

/* Workers may finish a destructor, until the time for closing is over. */
static void stop_workers(struct pool *pool)
{
    struct sched *sched = pool->sched;
    bool is_late = sched->failed || sched->now >= sched->phase_ends_by;

    TAILQ_EACH (lease, lease, &pool->leases, link) {
        TAILQ_EACH (peer, peer, &lease->peers, in_lease) {
            if (is_late || peer->state == PEER_STARTING || peer->sent_count)
                peer_hang_up(peer, NULL);
            else
                peer_stop(peer);
        }
        lease_expect_no_more(lease);
    }
    if (!is_late)
        sched_wake_by(sched, sched->phase_ends_by);
}

static void stop_idle_workers(struct pool *pool)
{
    while (idle_deadline(pool) <= pool->sched->now) {
        struct peer *peer = TAILQ_BACK(peer, &pool->idle, idle);

        peer_set_idle(peer, false);
        if (peer->lane->fetching && !pool_others_wait(pool))
            peer_set_idle(peer, true); /* a task's inputs are on their way to it */
        else
            peer_stop(peer);
    }
}

void pool_rebalance(struct pool *pool)
{
    if (is_stopping(pool)) {
        stop_workers(pool);
        return;
    }
    stop_idle_workers(pool);
    if (sample_deadline(pool) <= pool->sched->now)
        sample_backlog(pool);
    if (pool->workers.unarrived)
        withdraw_requests(pool);
    request_leases(pool);
    if (is_unused(pool))
        pool_free(pool);
    else
        pool_wake(pool);
}

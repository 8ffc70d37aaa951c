/*
 * What becomes of a lease's CPUs while its task waits for others. They go to another worker in the
 * same lease, which takes milliseconds to start and is then used again and again. Only if the pool
 * has nothing to run are they lent to the rest of the cluster.
 */
#include "cluster/sched/parts.h"

#define LEND_NS (2 * NS_PER_MS) /* a wait that is shorter is worth no process */
#define SPARE_TIMEOUT_NS (10 * NS_PER_SECOND)

enum {
    MOST_ADDED = 4,
    MOST_DOUBLINGS = 7,
    MOST_DOUBLINGS_UNNESTED = 3, /* no recursion is queued that could use up the processes */
    MOST_TRIED = 64              /* vacant leases, between two ticks */
};

/* A waiting task keeps its other resources, so only CPUs can be shared. */
bool lease_shares(const struct lease *lease)
{
    const struct resources *needs = &lease->pool->shape.needs;

    return lease->width == 1 && !lease->pool->actor && !lease->draining &&
           needs->count == (resources_get(needs, "CPU") != 0);
}

/* Only a worker can reach its lease's holder. One whose task waits is sure to be listening. */
static void *messenger(const struct lease *lease)
{
    const struct peer *best = NULL;

    TAILQ_EACH (peer, peer, &lease->peers, in_lease) {
        if (peer->state == PEER_WAITING || (!best && peer->state == PEER_WORKING))
            best = peer;
    }
    return best ? best->connection : NULL;
}

void lease_repeat_lending(const struct lease *lease)
{
    sched_order(lease->pool->sched,
                (struct order){ORDER_LEND, lease->id.key, .connection = messenger(lease),
                               .on = lease->lent});
}

static void lend(struct lease *lease, bool lent)
{
    lease->pool->sched->lent_leases += lent ? 1 : (size_t)-1;
    lease->lent = lent;
    lease_repeat_lending(lease);
}

/*
 * A task that resumes does not wait for its CPU, which its own actors may hold by then. Its lease
 * is instead given up when it finishes, so the CPU is shared only until then.
 */
void vacancy_update(struct lease *lease)
{
    struct pool *pool = lease->pool;

    if (lease->lent && (lease->running || !lease->waiting))
        lend(lease, false);
    if (!lease->waiting || lease->lent || lease->running >= (lease->draining ? 1 : lease->width)) {
        TAILQ_UNLINK(&pool->vacant_leases, lease, vacant);
    } else if (!TAILQ_LINKED(lease, vacant)) {
        lease->vacant_since = pool->sched->now;
        TAILQ_INSERT_TAIL(&pool->vacant_leases, lease, vacant);
    }
}

static unsigned next_depth(const struct lease *lease)
{
    const struct task *next =
        task_sooner(queue_first(&lease->lane->ready), queue_first(&lease->pool->queue));

    return next ? next->depth : 0;
}

/* How many more tasks wait here than the next one has ancestors. */
static unsigned excess(const struct lease *lease)
{
    unsigned depth = next_depth(lease);

    return lease->waiting > depth ? lease->waiting - depth : 0;
}

/*
 * A recursion gets a process for each of its levels at once. Beyond that, the next task may only
 * come to wait as well, so each further process takes twice as long to be granted.
 */
static int64_t spare_time(const struct lease *lease)
{
    unsigned doublings = excess(lease);
    unsigned most = next_depth(lease) ? MOST_DOUBLINGS : MOST_DOUBLINGS_UNNESTED;

    TAILQ_EACH (peer, peer, &lease->peers, in_lease) {
        if (peer->state == PEER_WORKING)
            return NEVER; /* it is idle, and waits only for inputs to be fetched */
    }
    return lease->vacant_since + (doublings ? LEND_NS << (doublings < most ? doublings : most) : 0);
}

static int64_t lend_time(const struct lease *lease)
{
    const struct pool *pool = lease->pool;

    if (!lease_shares(lease))
        return lease->vacant_since + (lease->draining ? 0 : LEND_NS);
    if (lease->counted.spares)
        return lease->expected ? lease->vacant_since + SPARE_TIMEOUT_NS : NEVER;
    if (pool->sched->outlook.ending || pool_patience_ns(pool) == NEVER)
        return NEVER;
    return lease->vacant_since + pool_patience_ns(pool);
}

/* A recursion that has gone deep is likely to go on, and processes start faster side by side. */
static void add_workers(struct lease *lease, unsigned count)
{
    struct sched *sched = lease->pool->sched;

    lease->expected = count < MOST_ADDED ? count : MOST_ADDED;
    lease->vacant_since = sched->now;
    sched_order(sched, (struct order){ORDER_ADD_WORKER, lease->id.key,
                                      .connection = messenger(lease), .width = lease->expected});
    lease_changed(lease);
}

static void fill(struct lease *lease)
{
    struct pool *pool = lease->pool;
    struct sched *sched = pool->sched;
    bool has_use =
        lease_shares(lease) && !lease->counted.spares && pool->queued > pool->workers.spares;
    int64_t spare_at = has_use ? spare_time(lease) : NEVER, lend_at = lend_time(lease);

    if (spare_at <= sched->now) {
        add_workers(lease, excess(lease) ? 1 : 1 + lease->waiting / 2);
    } else if (lend_at <= sched->now) {
        lease->expected = lease->width == 1 ? 0 : lease->expected;
        lease_drain(lease);
        if (!lease->running)
            lend(lease, true);
        lease_changed(lease);
    } else {
        sched_wake_by(sched, sooner(spare_at, lend_at));
    }
}

void vacancies_fill(struct pool *pool)
{
    int tries = 0;

    if (pool->sched->phase == PHASE_CLOSING || pool->sched->failed)
        return;
    TAILQ_EACH (lease, lease, &pool->vacant_leases, vacant) {
        if (++tries > MOST_TRIED) { /* the list then starts with those that were left out */
            while (TAILQ_FIRST(&pool->vacant_leases) != lease) {
                struct lease *tried = TAILQ_FIRST(&pool->vacant_leases);

                TAILQ_REMOVE(&pool->vacant_leases, tried, vacant);
                TAILQ_INSERT_TAIL(&pool->vacant_leases, tried, vacant);
            }
            sched_wake_by(pool->sched, pool->sched->now + LEND_NS);
            return;
        }
        fill(lease);
    }
}

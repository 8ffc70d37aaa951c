/*
 * Actors whose maker died before anyone else had called them. Their ids may have gone with it, and
 * each retry makes more. They are left alone until their resources are all that could help.
 */
#include "cluster/sched/parts.h"

#define LOOK_NS (NS_PER_SECOND / 4)
#define STUCK_NS NS_PER_SECOND
#define STUCK_ON_RAY_NS (5 * NS_PER_SECOND) /* where even a free CPU takes a while to come */

static void set_orphan(struct pool *pool, bool is_orphan)
{
    pool->sched->orphans += (size_t)is_orphan - (size_t)pool->actor->is_orphan;
    pool->actor->is_orphan = is_orphan;
}

void orphans_note_caller(struct pool *pool, uint64_t attempt)
{
    if (attempt != pool->actor->maker)
        pool->actor->maker = 0;
    set_orphan(pool, false);
}

void orphans_note_death(struct sched *sched, uint64_t attempt)
{
    TAILQ_EACH (pool, pool, &sched->pools, link) {
        if (pool->actor && !pool->actor->dead && pool->actor->maker == attempt)
            set_orphan(pool, true);
    }
    sched_wake_by(sched, sched->orphans ? sched->now + LOOK_NS : NEVER);
}

static bool is_computing(const struct pool *pool)
{
    TAILQ_EACH (lease, lease, &pool->leases, link) {
        TAILQ_EACH (peer, peer, &lease->peers, in_lease) {
            if (peer->state == PEER_STARTING || (peer->state == PEER_WORKING && peer->sent_count))
                return true;
        }
    }
    return false;
}

static bool nothing_can_run(const struct sched *sched)
{
    int64_t since = sched->now - (sched->config.on_ray ? STUCK_ON_RAY_NS : STUCK_NS);
    bool is_stuck = false;

    TAILQ_EACH (pool, pool, &sched->pools, link) {
        if (!(pool->actor && pool->actor->is_orphan) && is_computing(pool))
            return false;
        is_stuck |= pool->competing && pool->backlog_at <= since;
    }
    return is_stuck;
}

void orphans_tick(struct sched *sched)
{
    if (!sched->orphans || !sched->competing_pools)
        return;
    sched_wake_by(sched, sched->now + LOOK_NS);
    if (!nothing_can_run(sched))
        return;
    TAILQ_EACH (pool, pool, &sched->pools, link) {
        if (pool->actor && pool->actor->is_orphan)
            actor_die(pool, "the task that made it died, and other work needed its resources");
    }
}

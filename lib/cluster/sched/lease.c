/* A lease's life, and which of its workers may take a task. */
#include "cluster/sched/parts.h"

#include <stdlib.h>

struct lease *lease_find(const struct sched *sched, uint64_t id)
{
    struct entry *entry = table_find(&sched->leases, id);

    return entry ? container_of(entry, struct lease, id) : NULL;
}

static struct headcount count_heads(struct lease *lease)
{
    size_t starting = 0, idle = 0;
    bool is_first = !lease->ready_at || lease->width > 1;

    lease->running = lease->waiting = 0;
    TAILQ_EACH (peer, peer, &lease->peers, in_lease) {
        starting += peer->state == PEER_STARTING;
        idle += peer->state == PEER_WORKING && !peer->sent_count;
        lease->running += peer->state == PEER_WORKING && peer->sent_count;
        lease->waiting += peer->state == PEER_WAITING;
    }

    /* A waiting task's place counts until its lease is being given up. */
    size_t working = idle + lease->running + (lease->draining || lease->lent ? 0 : lease->waiting);
    if (lease->has_started && lease->draining && host_is_leaving(lease->lane->host))
        working = 0;
    return (struct headcount){
        .starting = is_first ? starting + lease->expected : 0,
        .unarrived = is_first ? lease->expected : 0,
        .working = working < lease->width ? working : lease->width,
        .spares = is_first ? 0 : starting + lease->expected,
    };
}

static void recount(struct lease *lease)
{
    struct headcount *all = &lease->pool->workers, old = lease->counted;

    lease->counted = count_heads(lease);
    all->starting += lease->counted.starting - old.starting;
    all->unarrived += lease->counted.unarrived - old.unarrived;
    all->working += lease->counted.working - old.working;
    all->spares += lease->counted.spares - old.spares;
    if (lease->lane && lease->counted.working != old.working) {
        lease->lane->working += lease->counted.working - old.working;
        lane_changed(lease->lane);
    }
    if (lease->lane)
        lease->lane->asked += lease->counted.starting - old.starting;
}

void lease_changed(struct lease *lease)
{
    recount(lease);
    TAILQ_ENLIST(&lease->pool->changed_leases, lease, changed);
    pool_wake(lease->pool);
}

bool lease_request(struct pool *pool, unsigned width)
{
    struct sched *sched = pool->sched;
    struct lease *lease = calloc(1, sizeof *lease);

    if (!lease)
        return false;
    lease->id.key = ++sched->last_id;
    lease->pool = pool;
    lease->lane = pool->shape.node[0] ? NULL : lane_short_of_workers(pool);
    lease->asked_at = sched->now;
    lease->width = lease->expected = width;
    TAILQ_INIT(&lease->peers);
    TAILQ_INSERT_TAIL(&pool->leases, lease, link);
    table_insert(&sched->leases, &lease->id);
    recount(lease);
    sched_order(sched, (struct order){ORDER_ACQUIRE, lease->id.key, .shape = &pool->shape,
                                      .node = lease->lane ? lease->lane->host->name : NULL,
                                      .width = width, .lent_leases = sched->lent_leases,
                                      .for_actor = pool->actor != NULL});
    return true;
}

/* The first worker that is idle gets the free CPUs. Taking the oldest keeps the others unused. */
void lease_refresh(struct lease *lease)
{
    struct pool *pool = lease->pool;

    recount(lease);

    unsigned free = lease->width > lease->running ? lease->width - lease->running : 0;
    TAILQ_EACH (peer, peer, &lease->peers, in_lease) {
        if (peer->state != PEER_WORKING)
            continue;
        peer->is_spent = pool_peer_is_spent(pool, peer);
        if (peer->is_spent)
            follow_release(peer);
        if (peer->is_spent && !peer->sent_count) {
            peer_stop(peer);
        } else if (!peer->sent_count) {
            peer_set_idle(peer, free > 0);
            free -= free > 0;
        }
        if (!peer->is_spent && (peer->sent_count || !TAILQ_EMPTY(&peer->followers)))
            peer_set_hungry(peer);
    }
    vacancy_update(lease);
    TAILQ_UNLINK(&pool->changed_leases, lease, changed);
}

void lease_drain(struct lease *lease)
{
    if (lease->draining || lease->pool->actor)
        return;
    lease->draining = true;
    pool_lease_drains(lease->pool);
    TAILQ_EACH (peer, peer, &lease->peers, in_lease) {
        peer->is_spent = true;
        if (peer->state == PEER_WORKING && !peer->sent_count)
            peer_stop(peer);
    }
    lease_changed(lease);
}

void lease_close_if_empty(struct lease *lease)
{
    struct pool *pool = lease->pool;
    struct sched *sched = pool->sched;

    lease_changed(lease);
    if (lease->expected || !TAILQ_EMPTY(&lease->peers))
        return;
    sched_order(sched, (struct order){ORDER_RELEASE, lease->id.key, .on = lease->has_started});
    sched->lent_leases -= lease->lent;
    table_remove(&sched->leases, &lease->id);
    TAILQ_UNLINK(&pool->changed_leases, lease, changed);
    TAILQ_UNLINK(&pool->vacant_leases, lease, vacant);
    TAILQ_REMOVE(&pool->leases, lease, link);
    free(lease);
    sched_wake_by(sched, sched->now);
}

void lease_expect_no_more(struct lease *lease)
{
    lease->expected = 0;
    lease_close_if_empty(lease);
}

void lease_fail(struct lease *lease, const char *why)
{
    if (lease->counted.unarrived)
        pool_start_failed(lease->pool, why);
    TAILQ_EACH (peer, peer, &lease->peers, in_lease)
        peer_hang_up(peer, why);
    lease_expect_no_more(lease);
}

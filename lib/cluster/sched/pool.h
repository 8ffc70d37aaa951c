/* A queue of tasks of one shape, or of one actor's calls, and the workers that serve it. */
#ifndef CLUSTER_POOL_H
#define CLUSTER_POOL_H

#include "cluster/sched/task.h"

/* Resources for `width` workers on one node. It lasts until the last of them has gone. */
struct lease {
    struct entry id;
    TAILQ_ENTRY(lease) link; /* in pool->leases */
    struct pool *pool;
    TAILQ_HEAD(, peer) peers;
    int64_t asked_at;
    unsigned width;
    unsigned expected; /* workers that have yet to connect */
    bool has_started;
    bool draining; /* its workers take no more tasks */
    bool lent;     /* a task is waiting, so others may use the CPUs */
    void *provider_state;
};

struct pool {
    struct driver *driver;
    TAILQ_ENTRY(pool) link;  /* in driver->pools */
    TAILQ_ENTRY(pool) woken; /* in driver->woken_pools */
    struct entry key;        /* in driver->shapes or driver->actors */
    struct actor *actor;

    struct task_queue queue;
    size_t queued;
    size_t tasks;    /* that point here, wherever they are */
    int64_t mean_ns; /* of recent tasks; 0 until one has run */
    bool nests;      /* one of its tasks has waited for others */

    TAILQ_HEAD(, lease) leases;
    TAILQ_HEAD(, peer) idle; /* the longest idle last */
    size_t capacity;         /* how many workers the present nodes could hold */
    size_t node_capacity;    /* and the largest of them */
    size_t max_capacity;     /* and the cluster, if it grew as far as it may */
    size_t starting;         /* workers asked for, and not yet ready */
    size_t unarrived;        /* those of them that have not even connected */
    size_t working;          /* workers that are ready, and not stopping, waiting or leaving */
    bool starved;            /* it has tasks, and is waiting for resources */
    bool competing;          /* and the present nodes could give them */
    int64_t backlog_at;      /* when `starved` last changed */
    int64_t narrow_until;
    struct backlog backlog; /* kept only where the cluster can grow */
    int64_t sample_at;

    unsigned failures; /* rounds of workers that died before any task had run */
    int64_t ask_at;    /* no lease is asked for before then */

    struct shape shape;
};

/* pool.c. Fails, saying why, if the shape fits no node that the cluster has or could add. */
int shape_check(const struct driver *driver, const struct shape *shape);
/* A new pool is in no table. Each fails as shape_check() does. */
int pool_new(struct driver *driver, const struct shape *shape, struct pool **pool);
int pool_for_shape(struct driver *driver, const struct shape *shape, struct pool **pool);
void pool_free(struct pool *pool);

void pool_enqueue(struct pool *pool, struct task *task, bool first);
/* The task at the head of the queue, if it can run now. */
struct task *pool_next(const struct pool *pool);
void pool_wake(struct pool *pool);
void pool_dispatch(struct pool *pool);
/* The peer may have room for more. */
void pool_offer(struct pool *pool, struct peer *peer);
void pool_record_run(struct pool *pool, int64_t run_ns);
void pool_fail_queue(struct pool *pool, int code, const char *why);
void pool_nodes_changed(struct pool *pool);

/* lease.c */
/* Has pool_rebalance() run soon, if the pool's needs call for it. */
void pool_review(struct pool *pool);
/* Takes and returns leases. It may free the pool. */
void pool_rebalance(struct pool *pool, int64_t now);
/* Whether the peer should give its resources back instead of taking another task. */
bool pool_peer_is_spent(const struct pool *pool, const struct peer *peer, int64_t now);
void pool_start_failed(struct pool *pool, const char *why);

struct lease *lease_find(struct driver *driver, uint64_t id);
/* The lease is over, whatever its workers are doing. It may be freed. */
void lease_fail(struct lease *lease, const char *why);
/* A lease frees nothing until all of its workers have gone, so they follow the first. */
void lease_drain(struct lease *lease);
/* Frees the lease if it has no workers, and expects none. */
void lease_close_if_empty(struct lease *lease);

#endif

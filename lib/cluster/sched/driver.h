/*
 * The driver keeps every task, and sends each to a worker of its shape.
 *
 *   task --queued in--> pool --asks the provider for--> lease --runs--> peers (workers)
 *
 * One lock guards it all. Any thread may change its state and write to a link; only the loop
 * thread reads from links, frees peers, leases and pools, and starts processes. Changes are noted
 * as they happen, and driver_flush() then acts on them together, which is what batches writes.
 */
#ifndef CLUSTER_DRIVER_H
#define CLUSTER_DRIVER_H

#include "cluster/api/client.h"
#include "cluster/sched/growth.h"
#include "cluster/table.h"
#include "cluster/transport/link.h"

struct driver;
struct lease;
struct task;

TAILQ_HEAD(task_queue, task);
TAILQ_HEAD(edge_queue, edge);

/* Where resources come from: Ray, or this machine. */
struct provider {
    bool shared; /* with others, whose needs the driver cannot see */

    /* The lease's workers come to peer_open(); a failure goes to lease_fail(). */
    void (*acquire)(struct driver *driver, struct lease *lease);
    void (*release)(struct driver *driver, struct lease *lease);
    /* Optional: lease->lent has changed. */
    void (*lend)(struct driver *driver, struct lease *lease);
    /* Optional: runs after each round of pool_rebalance(). */
    void (*rebalance)(struct driver *driver);

    /* Each ends in task_finish() or task_stored(), now or later. */
    void (*store)(struct driver *driver, struct task *object);
    void (*fetch)(struct driver *driver, struct task *object);
    void (*call_python)(struct driver *driver, struct task *task); /* NULL without Ray */
    /* The task was cancelled, or the object is no longer needed. */
    void (*forget)(struct driver *driver, struct task *task);

    /* Waits for its processes and frees itself, once the loop has ended. */
    void (*close)(struct driver *driver);
};

struct driver {
    cluster_t cluster;
    const struct provider *provider;
    void *provider_state;
    bool bind;

    pthread_t thread;
    struct transport transport;
    struct timer rebalance;
    int64_t close_by; /* when cluster_finalize() stops waiting for destructors */

    struct blob *nodes; /* an array of struct node, without those in outlook.draining */
    struct outlook outlook;
    size_t spread_turn;
    bool started, failed;
    struct blob *failure;

    uint64_t last_id;
    TAILQ_HEAD(, pool) pools;
    struct table shapes, actors; /* of pools */
    struct table leases;
    struct table awaited; /* tasks that the provider has yet to answer */
    struct task_queue parked, bridged;
    size_t competing_pools, waiting_peers;

    /* What driver_flush() has to do. */
    struct edge_queue finished_inputs;
    TAILQ_HEAD(, pool) woken_pools;
};

static inline struct driver *driver_of(cluster_t *cluster)
{
    return container_of(cluster, struct driver, cluster);
}

static inline const struct node *driver_nodes(const struct driver *driver, size_t *count)
{
    *count = blob_size(driver->nodes) / sizeof(struct node);
    return (const void *)blob_bytes(driver->nodes);
}

/* Even on failure, it may have set the provider, which must then be closed. */
int local_open(struct driver *driver, const cluster_config_t *config);

/* events.c */
int driver_open_loop(struct driver *driver);
/* Waits once, and handles what came. Returns false when the driver has closed. */
bool driver_step(struct driver *driver, int timeout_ms);
int driver_start_thread(struct driver *driver);
/* Has the loop rebalance the pools at that time, or earlier. */
void driver_rebalance_by(struct driver *driver, int64_t time);
void driver_flush(struct driver *driver);

/* driver.c */
int driver_new(struct driver **driver);
/* Cancels everything. The loop then ends, once the workers have. */
void driver_close(struct driver *driver);
/* With the loop ended, or never started. */
void driver_teardown(struct driver *driver);
/* Both take over their blob. */
void driver_set_nodes(struct driver *driver, struct blob *nodes);
void driver_fail(struct driver *driver, struct blob *message);

#endif

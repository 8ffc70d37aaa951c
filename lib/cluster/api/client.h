/*
 * What the public calls stand on. They turn their arguments into a request and give it to a
 * backend: the driver itself or, inside a task, the worker's line to the driver.
 */
#ifndef CLUSTER_CLIENT_H
#define CLUSTER_CLIENT_H

#include "cluster/store/blob.h"
#include "cluster/transport/protocol.h"

#include <pthread.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND (1000 * NS_PER_MS)
#define NEVER INT64_MAX

struct request {
    struct call call;
    const struct shape *shape;
    const char *target; /* of a Python call */
    struct blob *arg;   /* the backend holds it if it needs it */
    cluster_future_t *const *inputs;
    size_t input_count;
};

/* All but `destroy` are called with the lock held. */
struct backend {
    int (*submit)(cluster_t *cluster, const struct request *request, cluster_future_t **future);
    void (*cancel)(cluster_future_t *future);
    void (*release)(cluster_future_t *future);
    /* Starts to bring back an object's bytes; the future is unfinished until they come. */
    void (*fetch)(cluster_future_t *future);
    /* A thread starts or stops waiting. May be NULL. */
    void (*waiting)(cluster_t *cluster, bool waiting);
    void (*destroy)(cluster_t *cluster);
};

struct cluster {
    pthread_mutex_t lock; /* guards the backend and every future */
    pthread_cond_t changed;
    const struct backend *backend;
    struct waiter *waiters;
    size_t references; /* the owner's, and one for each unreleased future */
    unsigned forks;    /* that had led to this process when the cluster was made */
    bool closed;
    bool wake_waiters;
};

struct cluster_future {
    cluster_t *cluster;
    struct blob *value; /* the result or, after a failure, the message */
    int64_t run_ns;
    int32_t code, task_code;
    uint32_t watchers;
    bool finished;
    bool evicted; /* an object whose bytes are only in the store */
    bool marked;  /* while cluster_wait() looks for repeats */
};

struct cluster_nodes {
    size_t count;
    struct node items[];
};

int client_init(cluster_t *cluster, const struct backend *backend);
void client_destroy(cluster_t *cluster);

/* Takes the lock, unless the cluster belongs to a parent process. */
int client_lock(cluster_t *cluster);
/* Lets go of the lock, and wakes the threads whose futures have finished. */
void client_unlock(cluster_t *cluster);
/* As client_unlock(), and gives up a reference. The last one destroys the cluster. */
void client_unlock_and_drop(cluster_t *cluster);

/* Fills in what `opts`, which may be NULL, says. */
struct request request_new(enum call_kind kind, const cluster_opts_t *opts);
/* Copies the argument, and submits. */
int request_submit(cluster_t *cluster, struct request *request, const void *arg, size_t size,
                   cluster_future_t **future);

/* Takes over `value`. */
void future_finish(cluster_future_t *future, int code, struct blob *value);
/* For a future that has failed. */
const char *future_message(const cluster_future_t *future);

#endif

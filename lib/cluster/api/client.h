/*
 * What the public calls stand on. They turn their arguments into a request and give it to a
 * backend: the driver itself or, inside a task, the worker's line to the driver.
 */
#ifndef CLUSTER_CLIENT_H
#define CLUSTER_CLIENT_H

#include "cluster/api/progress.h"
#include "cluster/api/request.h"
#include "cluster/table.h"

#include <pthread.h>

/* All but `put` and `destroy` are called with the lock held. */
struct backend {
    int (*submit)(cluster_t *cluster, const struct request *request, cluster_future_t **future);
    void (*cancel)(cluster_future_t *future);
    void (*release)(cluster_future_t *future);
    /* The result of a future that has succeeded. Its bytes are there unless it is stored. */
    const char *(*bytes)(cluster_future_t *future);
    size_t (*size)(cluster_future_t *future);
    /* As client_sleep(). */
    bool (*sleep)(cluster_t *cluster, int64_t deadline);
    void (*destroy)(cluster_t *cluster);

    /* These are for a worker, and may be NULL. `put` makes an object of large data. */
    int (*put)(cluster_t *cluster, const void *data, size_t size, cluster_future_t **object);
    /* Before a wait for them all with no time-out: may run some of the tasks by itself. */
    void (*help)(cluster_future_t *const *futures, size_t count);
    /* A thread starts or stops waiting. */
    void (*waiting)(cluster_t *cluster, bool waiting);
};

struct cluster {
    pthread_mutex_t lock; /* guards the backend and every future */
    pthread_cond_t changed;
    const struct backend *backend;
    struct waiter *waiters;
    struct table members; /* of completion queues */
    struct progress progress;
    size_t references; /* the owner's, and one for each unreleased future and each queue */
    unsigned forks;    /* that had led to this process when the cluster was made */
    bool closed;
    bool wake_waiters;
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
/* Lets go of the lock until something may have changed. Returns false at the deadline. */
bool client_sleep(cluster_t *cluster, int64_t deadline);
/* Around a wait for futures. */
void client_set_waiting(cluster_t *cluster, bool waiting);

int deadline_after(double seconds, int64_t *deadline);
bool deadline_has_passed(int64_t deadline);

/* Fills in what `opts`, which may be NULL, says. */
struct request request_new(enum call_kind kind, const cluster_opts_t *opts);
/* Copies the argument, and submits. */
int request_submit(cluster_t *cluster, struct request *request, const void *arg, size_t size,
                   cluster_future_t **future);
/* Submits a request that has its argument, which this drops. */
int request_post(cluster_t *cluster, const struct request *request, cluster_future_t **future);

/* Counts a future that has just finished toward the threads that wait for it. */
void future_announce(const cluster_future_t *future);

/* queue.c. The first returns whether the future is in a queue. The second is for its release. */
bool queue_announce(const cluster_future_t *future);
void queue_forget(const cluster_future_t *future);

#endif

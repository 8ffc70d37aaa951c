/* A cluster's lock and lifetime, and the way in for every request. */
#include "cluster/api/client.h"

#include "cluster/api/options.h"

#include <errno.h>

enum {
    DEFAULT_RETRIES = 3
};

/* Cheaper to consult than getpid(). Only a new child, which has one thread, changes it. */
static unsigned forks;
static int atfork_error;

static void count_fork(void)
{
    forks++;
}

static void watch_forks(void)
{
    atfork_error = pthread_atfork(NULL, NULL, count_fork);
}

static int init_monotonic_condition(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    int error = pthread_condattr_init(&attributes);

    if (error)
        return error;
    error = pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    if (!error)
        error = pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
    return error;
}

int client_init(cluster_t *cluster, const struct backend *backend)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    *cluster = (cluster_t){
        .lock = PTHREAD_MUTEX_INITIALIZER, .backend = backend, .references = 1, .forks = forks};
    if ((errno = pthread_once(&once, watch_forks)) || (errno = atfork_error) ||
        (errno = init_monotonic_condition(&cluster->changed)))
        return fail_system("set up locking");
    return 0;
}

void client_destroy(cluster_t *cluster)
{
    pthread_cond_destroy(&cluster->changed);
    pthread_mutex_destroy(&cluster->lock);
}

int client_lock(cluster_t *cluster)
{
    if (cluster->forks != forks)
        return fail(CLUSTER_ESTATE, "the child of a fork cannot use its parent's cluster");
    pthread_mutex_lock(&cluster->lock);
    return 0;
}

void client_unlock(cluster_t *cluster)
{
    bool wake = cluster->wake_waiters;

    cluster->wake_waiters = false;
    pthread_mutex_unlock(&cluster->lock);
    if (wake)
        pthread_cond_broadcast(&cluster->changed);
}

void client_unlock_and_drop(cluster_t *cluster)
{
    bool last = --cluster->references == 0;

    /* Wake first: without the lock or a reference, the cluster may go at any moment. */
    if (cluster->wake_waiters)
        pthread_cond_broadcast(&cluster->changed);
    cluster->wake_waiters = false;
    pthread_mutex_unlock(&cluster->lock);
    if (last)
        cluster->backend->destroy(cluster);
}

struct request request_new(enum call_kind kind, const cluster_opts_t *opts)
{
    struct request request = {
        .call = {.kind = kind, .retries = kind == CALL_METHOD ? 0 : DEFAULT_RETRIES},
        .shape = &default_shape,
    };

    if (opts) {
        if (opts->retries != RETRIES_UNSET)
            request.call.retries = (uint32_t)opts->retries;
        request.call.restarts = (uint32_t)opts->restarts;
        request.shape = &opts->shape;
        request.inputs = opts->inputs;
        request.input_count = opts->input_count;
    }
    return request;
}

int request_submit(cluster_t *cluster, struct request *request, const void *arg, size_t size,
                   cluster_future_t **future)
{
    for (size_t i = 0; i < request->input_count; i++) {
        if (request->inputs[i]->cluster != cluster)
            return fail(CLUSTER_EINVAL, "input %zu belongs to another cluster", i);
    }

    int error = blob_from_user(arg, size, &request->arg);
    if (!error)
        error = client_lock(cluster);
    if (error) {
        blob_drop(request->arg);
        return error;
    }
    if (cluster->closed)
        error = fail(CLUSTER_ESTATE, "the cluster is being finalized");
    else
        error = cluster->backend->submit(cluster, request, future);
    if (!error)
        cluster->references++;
    blob_drop(request->arg);
    client_unlock(cluster);
    return error;
}

/* A cluster's lock and lifetime, and the way in for every request. */
#include "cluster/api/client.h"

#include "cluster/api/options.h"
#include "util/clock.h"

#include <errno.h>
#include <math.h>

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
    table_free(&cluster->members);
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

bool client_sleep(cluster_t *cluster, int64_t deadline)
{
    struct timespec until = {deadline / NS_PER_SECOND, deadline % NS_PER_SECOND};

    if (cluster->wake_waiters)
        pthread_cond_broadcast(&cluster->changed);
    cluster->wake_waiters = false;
    return (deadline == NEVER
                ? pthread_cond_wait(&cluster->changed, &cluster->lock)
                : pthread_cond_timedwait(&cluster->changed, &cluster->lock, &until)) == 0;
}

int deadline_after(double seconds, int64_t *deadline)
{
    if (isnan(seconds))
        return fail(CLUSTER_EINVAL, "the time-out is NaN; give seconds, or CLUSTER_FOREVER");
    if (seconds < 0 || seconds > LONGEST_TIMEOUT)
        *deadline = NEVER;
    else
        *deadline = clock_ns() + (int64_t)(seconds * (double)NS_PER_SECOND);
    return 0;
}

bool deadline_has_passed(int64_t deadline)
{
    return deadline != NEVER && deadline <= clock_ns();
}

void client_set_waiting(cluster_t *cluster, bool waiting)
{
    if (cluster->backend->waiting)
        cluster->backend->waiting(cluster, waiting);
}

struct request request_new(enum call_kind kind, const cluster_opts_t *opts)
{
    struct request request = {
        .call = {.kind = kind, .retries = kind == CALL_METHOD ? 0 : DEFAULT_RETRIES, .outputs = 1},
        .shape = &default_shape,
    };

    if (opts) {
        if (opts->retries != RETRIES_UNSET)
            request.call.retries = (uint32_t)opts->retries;
        request.call.restarts = (uint32_t)opts->restarts;
        request.call.timeout = opts->timeout;
        request.shape = &opts->shape;
        request.inputs = opts->inputs;
        request.input_count = opts->input_count;
    }
    if (opts && kind == CALL_TASK) {
        request.call.flags = opts->flags;
        request.call.priority = opts->priority;
    }
    if (opts && (kind == CALL_TASK || kind == CALL_METHOD))
        request.call.outputs = opts->outputs;
    if (opts && (opts->timeout > 0 || opts->statuses || opts->journal))
        request.call.flags |= CALL_FLUSHES;
    return request;
}

int request_post(cluster_t *cluster, const struct request *request, cluster_future_t **future)
{
    int error = client_lock(cluster);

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

/* The argument becomes an object, which need not pass through the driver. */
static int submit_large(cluster_t *cluster, struct request *request, const void *arg, size_t size,
                        cluster_future_t **future)
{
    int error = check_size(size);

    if (error || request->call.kind == CALL_PUT)
        return error ? error : cluster->backend->put(cluster, arg, size, future);
    if ((error = cluster->backend->put(cluster, arg, size, &request->stored_arg)))
        return error;
    request->call.flags |= CALL_STORED_ARG;
    error = request_post(cluster, request, future);
    cluster_release(request->stored_arg);
    return error;
}

int request_submit(cluster_t *cluster, struct request *request, const void *arg, size_t size,
                   cluster_future_t **future)
{
    for (size_t i = 0; i < request->input_count; i++) {
        if (request->inputs[i]->cluster != cluster)
            return fail(CLUSTER_EINVAL, "input %zu belongs to another cluster", i);
    }
    if (size >= LARGE_VALUE && arg && cluster->backend->put)
        return submit_large(cluster, request, arg, size, future);

    int error = blob_from_user(arg, size, &request->arg);
    return error ? error : request_post(cluster, request, future);
}

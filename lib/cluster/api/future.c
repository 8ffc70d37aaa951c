/* Waiting for futures, reading them and letting them go. */
#include "cluster/api/client.h"

#include "util/clock.h"

#include <errno.h>

enum {
    LONG_ARRAY = 256,
    NS_PER_FUTURE = 200 /* several times what it costs to look at one */
};

/*
 * A thread in await_futures(). It is not woken until as many watched futures have finished as it
 * lacks. They may be another thread's, so it then counts its own again.
 */
struct waiter {
    struct waiter *next;
    size_t lacking;
};

void future_announce(const cluster_future_t *future)
{
    cluster_t *cluster = future->cluster;

    if (!future->watchers || (queue_announce(future) && future->watchers == 1))
        return;
    for (struct waiter *waiter = cluster->waiters; waiter; waiter = waiter->next) {
        if (waiter->lacking && --waiter->lacking == 0)
            cluster->wake_waiters = true;
    }
}

/* Returns false if the deadline came first. */
static bool sleep_until_woken(cluster_t *cluster, size_t lacking, int64_t deadline)
{
    struct waiter self = {cluster->waiters, lacking}, **at = &cluster->waiters;
    bool in_time = true;

    cluster->waiters = &self;
    while (self.lacking && in_time)
        in_time = cluster->backend->sleep(cluster, deadline);
    while (*at != &self)
        at = &(*at)->next;
    *at = self.next;
    return in_time;
}

static size_t count_finished(cluster_future_t *const *futures, size_t count)
{
    size_t finished = 0;

    for (size_t i = 0; i < count; i++)
        finished += futures[i]->finished;
    return finished;
}

/* Returns how many have finished. */
static size_t await_futures(cluster_future_t *const *futures, size_t count, size_t needed,
                            int64_t deadline)
{
    cluster_t *cluster = futures[0]->cluster;
    size_t finished = count_finished(futures, count);

    if (finished >= needed)
        return finished;
    if (deadline == NEVER && needed == count && cluster->backend->help) {
        cluster->backend->help(futures, count);
        finished = count_finished(futures, count);
    }
    if (finished < needed && !deadline_has_passed(deadline)) {
        for (size_t i = 0; i < count; i++)
            futures[i]->watchers++;
        client_set_waiting(cluster, true);
        for (bool in_time = true; in_time && finished < needed;) {
            in_time = sleep_until_woken(cluster, needed - finished, deadline);
            finished = count_finished(futures, count);
        }
        client_set_waiting(cluster, false);
        for (size_t i = 0; i < count; i++)
            futures[i]->watchers--;
    }
    return finished;
}

static int wait_for(cluster_future_t *const *futures, size_t count, size_t needed, int64_t deadline)
{
    size_t finished = await_futures(futures, count, needed, deadline);

    if (finished < needed)
        return fail(CLUSTER_ETIMEDOUT, "timed out with %zu of %zu finished", finished, needed);
    return 0;
}

/* Brings a stored result here. The task has finished, so no time-out applies. */
static int fetch(cluster_future_t *future)
{
    cluster_t *cluster = future->cluster;
    struct request request = request_new(CALL_FETCH, NULL);

    request.inputs = &future;
    request.input_count = 1;
    if (!future->fetched && cluster->closed)
        return fail(CLUSTER_ESTATE, "the object went with the cluster; read it earlier");

    int error = future->fetched ? 0 : cluster->backend->submit(cluster, &request, &future->fetched);
    return error ? error : wait_for(&future->fetched, 1, 1, NEVER);
}

/* The future itself, or the one that could not fetch its result; NULL if neither has failed. */
static const cluster_future_t *failed_part(const cluster_future_t *future)
{
    const cluster_future_t *part = future->fetched ? future->fetched : future;

    return part->finished && part->code ? part : NULL;
}

static int read_value(cluster_future_t *future, int64_t deadline, const void **data)
{
    future->is_wanted |= data != NULL;

    int error = wait_for(&future, 1, 1, deadline);
    if (!error && data && future->is_stored)
        error = fetch(future);
    if (error)
        return error;

    const cluster_future_t *failed = failed_part(future);
    if (failed)
        return fail(failed->code, "%s", future_message(failed));
    if (data)
        *data = future->cluster->backend->bytes(future->fetched ? future->fetched : future);
    return 0;
}

int cluster_get_timed(cluster_future_t *future, double seconds, const void **data, size_t *size)
{
    int64_t deadline;

    if (data)
        *data = NULL;
    if (size)
        *size = 0;
    if (!future)
        return fail(CLUSTER_EINVAL, "the future is NULL");

    int error = deadline_after(seconds, &deadline);
    if (error || (error = client_lock(future->cluster)))
        return error;
    error = read_value(future, deadline, data);
    if (!error && size)
        *size = future->cluster->backend->size(future);
    client_unlock(future->cluster);
    return error;
}

int cluster_get(cluster_future_t *future, const void **data, size_t *size)
{
    return cluster_get_timed(future, CLUSTER_FOREVER, data, size);
}

static int check_distinct(cluster_future_t *const *futures, size_t count)
{
    size_t distinct = 0;

    while (distinct < count && !futures[distinct]->marked)
        futures[distinct++]->marked = true;
    for (size_t i = 0; i < distinct; i++)
        futures[i]->marked = false;
    if (distinct < count)
        return fail(CLUSTER_EINVAL, "future %zu is in the array twice", distinct);
    return 0;
}

static size_t move_finished_to_front(cluster_future_t **futures, size_t count)
{
    size_t finished = 0;

    for (size_t i = 0; i < count; i++) {
        cluster_future_t *future = futures[i];

        if (future->finished) {
            futures[i] = futures[finished];
            futures[finished++] = future;
        }
    }
    return finished;
}

static int check_same_cluster(cluster_future_t *const *futures, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!futures[i] || futures[i]->cluster != futures[0]->cluster)
            return fail(CLUSTER_EINVAL, "future %zu is NULL, or belongs to another cluster", i);
    }
    return 0;
}

/* Whether this thread's last wait was for the same array, which has since lost its front. */
static bool is_rest_of_last(cluster_future_t *const *futures, size_t count)
{
    static _Thread_local uintptr_t last_start, last_end;
    uintptr_t start = (uintptr_t)futures, end = (uintptr_t)(futures + count);
    bool is_rest = end == last_end && start > last_start;

    last_start = start;
    last_end = end;
    return is_rest;
}

/*
 * A loop that takes one future at a time from a long array would be quadratic if each call looked
 * at them all. So the front gets a while to finish, which pays for the look if it does not.
 */
static bool front_finishes(cluster_future_t *const *futures, size_t count, size_t needed,
                           int64_t deadline)
{
    if (count < LONG_ARRAY || !is_rest_of_last(futures, count) || !needed ||
        needed > count / LONG_ARRAY || check_same_cluster(futures, needed) ||
        client_lock(futures[0]->cluster))
        return false;

    int64_t soon = clock_ns() + (int64_t)count * NS_PER_FUTURE;
    bool has_finished =
        check_distinct(futures, needed) == 0 &&
        await_futures(futures, needed, needed, soon < deadline ? soon : deadline) == needed;
    client_unlock(futures[0]->cluster);
    return has_finished;
}

int cluster_wait(cluster_future_t **futures, size_t count, size_t needed, double seconds,
                 size_t *finished)
{
    int64_t deadline;

    if (finished)
        *finished = 0;
    if (count && !futures)
        return fail_null("futures");
    if (needed > count)
        return fail(CLUSTER_EINVAL, "cannot wait for %zu of %zu futures", needed, count);

    int error = deadline_after(seconds, &deadline);
    if (error || count == 0 || (!finished && front_finishes(futures, count, needed, deadline)))
        return error;
    if ((error = check_same_cluster(futures, count)) || (error = client_lock(futures[0]->cluster)))
        return error;
    error = check_distinct(futures, count);
    if (!error) {
        error = wait_for(futures, count, needed, deadline);

        size_t moved = move_finished_to_front(futures, count);
        if (finished)
            *finished = moved;
    }
    client_unlock(futures[0]->cluster);
    return error;
}

int cluster_cancel(cluster_future_t *future)
{
    if (!future)
        return fail_null("future");

    int error = client_lock(future->cluster);
    if (error)
        return error;
    if (!future->finished)
        future->cluster->backend->cancel(future);
    client_unlock(future->cluster);
    return 0;
}

void cluster_release(cluster_future_t *future)
{
    if (!future)
        return;

    cluster_t *cluster = future->cluster;
    int saved_errno = errno;

    if (client_lock(cluster) == 0) {
        queue_forget(future);
        if (future->fetched)
            cluster->backend->release(future->fetched);
        future->fetched = NULL;
        cluster->backend->release(future);
        client_unlock_and_drop(cluster);
    }
    errno = saved_errno;
}

const char *cluster_error(const cluster_future_t *future)
{
    if (!future || client_lock(future->cluster))
        return "";

    const cluster_future_t *failed = failed_part(future);
    const char *message = failed ? future_message(failed) : "";
    client_unlock(future->cluster);
    return message;
}

int cluster_error_code(const cluster_future_t *future)
{
    if (!future || client_lock(future->cluster))
        return 0;

    int code = future->finished && future->code == CLUSTER_ETASK ? future->task_code : 0;
    client_unlock(future->cluster);
    return code;
}

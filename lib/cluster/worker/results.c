/* A task's results. A large one is written straight into the node's store, and never copied. */
#include "cluster/registry.h"
#include "cluster/worker/worker.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MOST_RESERVED_AHEAD = 32 << 20 /* for results that a task has yet to give */
};

const char *datum_bytes(const struct datum *datum)
{
    return datum->view.bytes ? datum->view.bytes : blob_bytes(datum->blob);
}

size_t datum_size(const struct datum *datum)
{
    return datum->place.size ? datum->place.size : blob_size(datum->blob);
}

int datum_open(struct worker *worker, struct datum *datum, enum access access)
{
    int error =
        datum->place.size ? view_open(&worker->mappings, &datum->place, access, &datum->view) : 0;

    if (error == CLUSTER_ECRASHED) /* so that the task is tried again */
        worker_abort(cluster_last_error());
    if (datum->place.size)
        watcher_wake(worker);
    return error;
}

void datum_clear(struct worker *worker, struct datum *datum)
{
    blob_drop(datum->blob);
    view_close(&worker->mappings, &datum->view);
    *datum = (struct datum){0};
}

int datum_reserve(struct worker *worker, uint64_t task, size_t size, size_t count,
                  struct place *room, struct datum *datum)
{
    uint64_t needed = footprint(size), ahead = (count - 1) * needed;
    struct reservation wanted = {
        task, needed, needed + (ahead < MOST_RESERVED_AHEAD ? ahead : MOST_RESERVED_AHEAD)};
    int error =
        room->size >= needed ? 0 : worker_ask(worker, FRAME_RESERVE, &wanted, sizeof wanted, room);

    if (error || room->size < needed)
        return error;
    datum->place = (struct place){room->segment, room->offset, size};
    room->offset += needed;
    room->size -= needed;
    if ((error = datum_open(worker, datum, ACCESS_WRITE)))
        datum->place.size = 0;
    else if (datum->view.bytes)
        memcpy(datum->view.bytes + size, VALUE_TRAILER, TRAILER_SIZE);
    return error;
}

static struct datum *result_at(cluster_task_t *task, size_t index)
{
    return index ? &task->more[index - 1] : &task->first;
}

static size_t result_count(const cluster_task_t *task)
{
    return task->more ? task->job->run.outputs : 1;
}

static bool belongs_in_store(const cluster_task_t *task, size_t size)
{
    return !task->is_storeless && size >= (size_t)task->job->run.large_kib << 10;
}

/* Leaves `datum` empty if the result is to go with the reply after all. */
static int reserve(cluster_task_t *task, size_t index, size_t size, struct datum *datum)
{
    const struct run *run = &task->job->run;
    cluster_t *cluster = &task->worker->cluster;

    pthread_mutex_lock(&cluster->lock);

    int error =
        datum_reserve(task->worker, run->id, size, run->outputs - index, &task->room, datum);
    client_unlock(cluster);
    task->is_storeless = !error && !datum->place.size;
    return error;
}

static void clear(cluster_task_t *task, struct datum *datum)
{
    if (!datum->blob && !datum->place.size)
        return;
    pthread_mutex_lock(&task->worker->cluster.lock);
    datum_clear(task->worker, datum);
    client_unlock(&task->worker->cluster);
}

static void forget_future(cluster_task_t *task)
{
    if (!task->result_of)
        return;
    pthread_mutex_lock(&task->worker->cluster.lock);
    remote_drop(task->result_of);
    client_unlock(&task->worker->cluster);
    task->result_of = NULL;
}

/* Room in the store is not given back until the task ends, so only a first result gets any now. */
static int replace(cluster_task_t *task, size_t index, const void *data, size_t size, char **bytes)
{
    struct datum *old = result_at(task, index), fresh = {0};
    int error = check_size(size);

    if (!error && belongs_in_store(task, size) && !datum_size(old))
        error = reserve(task, index, size, &fresh);
    if (!error && !fresh.place.size && !(fresh.blob = blob_new(size)))
        error = fail_memory();
    if (error)
        return error;
    *bytes = (char *)datum_bytes(&fresh);
    if (data) /* first, since it may point into the old one */
        memcpy(*bytes, data, size);
    clear(task, old);
    *old = fresh;
    if (index == 0)
        forget_future(task);
    return 0;
}

static int fill_slot(cluster_task_t *task, const void *data, size_t size, char **bytes)
{
    if (size != task->job->run.result_size)
        return fail(CLUSTER_EINVAL, "its result has %zu bytes, but cluster_map() expects %zu", size,
                    (size_t)task->job->run.result_size);
    if (data)
        memmove(task->slot, data, size);
    task->filled_slot = true;
    *bytes = task->slot;
    return 0;
}

/* Several threads may each fill an output. */
static bool has_room_for_outputs(cluster_task_t *task)
{
    pthread_mutex_lock(&task->worker->cluster.lock);
    if (!task->more)
        task->more = calloc(task->job->run.outputs - 1, sizeof *task->more);

    bool has_room = task->more != NULL;
    client_unlock(&task->worker->cluster);
    return has_room;
}

/* A task that ignores a failure here must still not seem to have succeeded. */
static void *give(cluster_task_t *task, size_t index, const void *data, size_t size)
{
    uint32_t outputs = task->job->run.outputs;
    char *bytes = NULL;
    int error;

    if (index >= outputs)
        error =
            fail(CLUSTER_EINVAL, "there is no output %zu; cluster_opts_outputs() gave the task %u",
                 index, outputs);
    else if (task->slot)
        error = fill_slot(task, data, size, &bytes);
    else if (index && !has_room_for_outputs(task))
        error = fail_memory();
    else
        error = replace(task, index, data, size, &bytes);
    if (error)
        task_set_error(task, error, 0, cluster_last_error());
    return error ? NULL : bytes;
}

void *cluster_output_buffer(cluster_task_t *task, size_t index, size_t size)
{
    if (task)
        return give(task, index, NULL, size);
    (void)fail_null("task");
    return NULL;
}

void *cluster_result_buffer(cluster_task_t *task, size_t size)
{
    if (task)
        return give(task, 0, NULL, size);
    (void)fail_null("task");
    return NULL;
}

int cluster_set_result(cluster_task_t *task, const void *data, size_t size)
{
    if (!task)
        return fail_null("task");
    if (size && !data)
        return task_set_error(task, fail_null("data"), 0, "cluster_set_result: data is NULL");
    return give(task, 0, data, size) ? 0 : task->error;
}

/* An item of a map has a slot to fill, and a constructor must know now whether it has failed. */
static int copy_result(cluster_task_t *task, cluster_future_t *future)
{
    const void *data;
    size_t size;
    int error = cluster_get(future, &data, &size);

    return error ? task_set_error(task, error, cluster_error_code(future), cluster_last_error())
                 : cluster_set_result(task, data, size);
}

int cluster_set_result_future(cluster_task_t *task, cluster_future_t *future)
{
    if (!task)
        return fail_null("task");
    if (!future || future->cluster != &task->worker->cluster) {
        error_set("cluster_set_result_future: the future is NULL, or was not made by a task of "
                  "this worker");
        return task_set_error(task, CLUSTER_EINVAL, 0, cluster_last_error());
    }
    if (task->slot || task->function->role == ROLE_CONSTRUCTOR)
        return copy_result(task, future);

    int error = client_lock(future->cluster);
    if (error)
        return error;
    remote_of(future)->holds++;
    client_unlock(future->cluster);
    clear(task, &task->first);
    forget_future(task);
    task->result_of = remote_of(future);
    return 0;
}

static int store(cluster_task_t *task, size_t index)
{
    struct datum *result = result_at(task, index), stored = {0};
    size_t size = datum_size(result);

    if (result->place.size && memcmp(result->view.bytes + size, VALUE_TRAILER, TRAILER_SIZE) != 0)
        return fail(CLUSTER_EINVAL, "it wrote past the end of a result of %zu bytes", size);
    if (result->place.size || !belongs_in_store(task, size))
        return 0;

    int error = reserve(task, index, size, &stored);
    if (stored.view.bytes) {
        memcpy(stored.view.bytes, blob_bytes(result->blob), size);
        clear(task, result);
        *result = stored;
    }
    return error;
}

void results_store(cluster_task_t *task)
{
    for (size_t i = 0; i < result_count(task) && !task->error; i++) {
        int error = store(task, i);

        if (error)
            task_set_error(task, error, 0, cluster_last_error());
    }
}

struct blob *results_post(cluster_task_t *task)
{
    if (task->error)
        return task->message;
    for (size_t i = 0; i < result_count(task); i++) {
        const struct datum *result = result_at(task, i);
        struct input output = {i, result->place};

        if (result->place.size || (i && datum_size(result)))
            worker_post(FRAME_OUTPUT, &output, PLACED_SIZE(output), result->blob);
    }
    if (task->result_of)
        remote_post(FRAME_RESULT_OF, task->result_of);
    return task->first.blob;
}

void results_clear(cluster_task_t *task)
{
    for (size_t i = 0; i < result_count(task); i++)
        datum_clear(task->worker, result_at(task, i));
    free(task->more);
    blob_drop(task->message);
    if (task->result_of)
        remote_drop(task->result_of);
}

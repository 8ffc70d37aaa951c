/* The cluster that a task sees: each request goes to the driver, which sends back one answer. */
#include "cluster/worker/worker.h"

#include "util/clock.h"

#include <stdlib.h>
#include <string.h>

struct remote {
    cluster_future_t future;
    uint64_t handle;
    bool is_object, released;
};

static struct worker *worker_of(cluster_t *cluster)
{
    return container_of(cluster, struct worker, cluster);
}

static struct remote *remote_of(cluster_future_t *future)
{
    return container_of(future, struct remote, future);
}

static bool assign_handle(struct handles *handles, struct remote *remote)
{
    if (handles->first_free) {
        remote->handle = handles->first_free - 1;
        handles->first_free = handles->items[remote->handle].next_free;
    } else {
        if (handles->count == handles->capacity) {
            size_t capacity = handles->capacity * 2 + 16;
            struct handle *grown = realloc(handles->items, capacity * sizeof *grown);

            if (!grown)
                return false;
            handles->items = grown;
            handles->capacity = capacity;
        }
        remote->handle = handles->count++;
    }
    handles->items[remote->handle].remote = remote;
    return true;
}

/* The watcher writes it within a tick, with whatever follows. */
static void post(struct worker *worker, enum frame_kind kind, const void *body, size_t size,
                 const struct blob *payload)
{
    worker_stall(worker);
    worker_post(kind, body, size, payload);
    watcher_wake(worker);
}

static void post_handle(enum frame_kind kind, cluster_future_t *future)
{
    post(worker_of(future->cluster), kind, &remote_of(future)->handle, sizeof(uint64_t), NULL);
}

/* Only after its answer, which could otherwise be taken for the handle's next owner's. */
static void free_if_done(struct remote *remote)
{
    struct handles *handles = &worker_of(remote->future.cluster)->handles;

    if (!remote->released || !remote->future.finished)
        return;
    post_handle(FRAME_RELEASE, &remote->future);
    handles->items[remote->handle] = (struct handle){.next_free = handles->first_free};
    handles->first_free = remote->handle + 1;
    blob_drop(remote->future.value);
    free(remote);
}

static int submit(cluster_t *cluster, const struct request *request, cluster_future_t **future)
{
    struct worker *worker = worker_of(cluster);
    struct remote *remote = calloc(1, sizeof *remote);
    struct {
        struct nested_call nested;
        struct shape shape;
    } body;

    if (!remote || !assign_handle(&worker->handles, remote)) {
        free(remote);
        return fail_memory();
    }
    remote->future.cluster = cluster;
    remote->is_object = request->call.kind == CALL_PUT;
    if (remote->is_object)
        remote->future.value = blob_hold(request->arg);

    body.nested = (struct nested_call){.handle = remote->handle, .call = request->call};
    if (request->target)
        memcpy(body.nested.target, request->target, strlen(request->target) + 1);
    memcpy(&body.shape, request->shape, shape_size(request->shape));
    for (size_t i = 0; i < request->input_count; i++)
        post_handle(FRAME_USE, request->inputs[i]);
    post(worker, FRAME_REQUEST, &body, sizeof body.nested + shape_size(request->shape),
         request->arg);
    *future = &remote->future;
    return 0;
}

bool remote_answer(struct worker *worker, const struct frame *frame)
{
    struct outcome outcome;

    if (!frame_body(frame, &outcome, sizeof outcome) || outcome.id >= worker->handles.count)
        return false;

    struct remote *remote = worker->handles.items[outcome.id].remote;
    if (!remote || remote->future.finished)
        return false;

    /* An object keeps the bytes that it was made from, so they never have to come back. */
    struct blob *value = remote->is_object && !outcome.code ? remote->future.value : frame->payload;
    remote->future.run_ns = outcome.run_ns;
    remote->future.task_code = outcome.task_code;
    future_finish(&remote->future, outcome.code, blob_hold(value));
    free_if_done(remote);
    return true;
}

static void cancel(cluster_future_t *future)
{
    post_handle(FRAME_ABORT, future);
    worker_flush();
}

static void release(cluster_future_t *future)
{
    remote_of(future)->released = true;
    free_if_done(remote_of(future));
}

static void waiting(cluster_t *cluster, bool starts)
{
    struct worker *worker = worker_of(cluster);

    if (!starts) {
        if (--worker->waiters == 0)
            worker_lend_cpus(worker, false);
        return;
    }
    if (worker->waiters++ == 0)
        worker->waiting_since = clock_ns();
    worker_stall(worker);
    worker_flush();
    watcher_wake(worker);
}

/* Nothing is ever evicted here, and the worker's own reference is never given up. */
const struct backend remote_backend = {
    .submit = submit, .cancel = cancel, .release = release, .waiting = waiting};

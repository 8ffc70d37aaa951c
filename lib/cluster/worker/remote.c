/* The cluster that a task sees: each request goes to the driver, which sends back one answer. */
#include "cluster/worker/worker.h"

#include <stdlib.h>

static bool make_room(struct handles *handles)
{
    size_t capacity = handles->capacity * 2 + 16;

    if (handles->first_free || handles->count < handles->capacity)
        return true;

    struct handle *grown = realloc(handles->items, capacity * sizeof *grown);
    if (grown) {
        handles->items = grown;
        handles->capacity = capacity;
    }
    return grown != NULL;
}

static void assign_handle(struct handles *handles, struct remote *remote)
{
    if (!make_room(handles))
        worker_abort("out of memory");
    if (handles->first_free) {
        remote->handle = handles->first_free - 1;
        handles->first_free = handles->items[remote->handle].next_free;
    } else {
        remote->handle = handles->count++;
    }
    handles->items[remote->handle].remote = remote;
}

void remote_forget_handle(struct remote *remote)
{
    struct handles *handles = &worker_of(remote->future.cluster)->handles;

    handles->items[remote->handle] = (struct handle){.next_free = handles->first_free};
    handles->first_free = remote->handle + 1;
}

/* The watcher writes it within a tick or two, with whatever follows. */
void remote_post(enum frame_kind kind, struct remote *remote)
{
    inline_publish(remote);
    worker_post(kind, &remote->handle, sizeof remote->handle, NULL);
    watcher_wake(worker_of(remote->future.cluster));
}

/* Only after its answer, which could otherwise be taken for the handle's next owner's. */
static void free_if_done(struct remote *remote)
{
    if (remote->holds || (remote->state != REMOTE_ANSWERED && remote->state != REMOTE_RAN))
        return;
    view_close(&worker_of(remote->future.cluster)->mappings, &remote->view);
    if (remote->state == REMOTE_ANSWERED) {
        remote_post(FRAME_RELEASE, remote);
        remote_forget_handle(remote);
    }
    blob_drop(remote->future.value);
    blob_drop(remote->arg);
    free(remote);
}

void remote_drop(struct remote *remote)
{
    remote->holds--;
    free_if_done(remote);
}

void remote_send(struct remote *remote, const struct request *request,
                 const struct nested_call *put)
{
    struct worker *worker = worker_of(remote->future.cluster);
    struct {
        struct nested_call nested;
        struct shape shape;
    } body;

    /* These are requests of their own, which must not come between this one and its inputs. */
    for (size_t i = 0; i < request->input_count; i++)
        inline_publish(remote_of(request->inputs[i]));
    assign_handle(&worker->handles, remote);
    remote->state = REMOTE_SENT;
    body.nested = put ? *put : (struct nested_call){0};
    body.nested.handle = remote->handle;
    body.nested.call = request->call;
    if (request->target)
        memcpy(body.nested.target, request->target, strlen(request->target) + 1);
    memcpy(&body.shape, request->shape, shape_size(request->shape));
    for (size_t i = 0; i < request->input_count; i++)
        remote_post(FRAME_USE, remote_of(request->inputs[i]));
    if (request->stored_arg)
        remote_post(FRAME_USE, remote_of(request->stored_arg));
    worker_post(FRAME_REQUEST, &body, sizeof body.nested + shape_size(request->shape),
                request->arg);
    watcher_wake(worker);
}

static struct remote *remote_new(cluster_t *cluster, uint32_t outputs)
{
    struct remote *remote = make_room(&worker_of(cluster)->handles) ? malloc(sizeof *remote) : NULL;

    if (remote)
        *remote = (struct remote){.future = {.cluster = cluster, .outputs = outputs}, .holds = 1};
    return remote;
}

static int submit(cluster_t *cluster, const struct request *request, cluster_future_t **future)
{
    struct remote *remote = remote_new(cluster, request->call.outputs);

    if (!remote)
        return fail_memory();
    remote->call = request->call;
    if (!inline_defer(remote, request))
        remote_send(remote, request, NULL);
    *future = &remote->future;
    return 0;
}

/* Where the node has no store, the object goes to the driver, as a small one does. */
static int write_object(struct worker *worker, const void *data, size_t size, struct datum *datum)
{
    struct place room = {0};
    int error = datum_reserve(worker, 0, size, 1, &room, datum);

    if (error)
        return error;
    client_unlock(&worker->cluster);
    if (datum->place.size)
        memcpy(datum->view.bytes, data, size);
    else
        error = blob_from_user(data, size, &datum->blob);
    pthread_mutex_lock(&worker->cluster.lock);
    return error;
}

static int put(cluster_t *cluster, const void *data, size_t size, cluster_future_t **object)
{
    struct request request = request_new(CALL_PUT, NULL);
    struct datum datum = {0};
    int error = client_lock(cluster);

    if (error)
        return error;

    struct remote *remote = cluster->closed ? NULL : remote_new(cluster, 1);
    if (!remote)
        error = cluster->closed ? fail(CLUSTER_ESTATE, "the cluster is being finalized")
                                : fail_memory();
    else if ((error = write_object(worker_of(cluster), data, size, &datum)))
        free(remote);
    if (!error) {
        request.arg = datum.blob;
        remote_send(remote, &request, &(struct nested_call){.place = datum.place});
        remote->is_unsafe_put = datum.place.size != 0;
        worker_of(cluster)->unsafe_puts += remote->is_unsafe_put;
        cluster->references++;
        *object = &remote->future;
    }
    datum_clear(worker_of(cluster), &datum);
    client_unlock(cluster);
    return error;
}

/* Only a fetch's answer says where a stored result is. It is mapped until the future's release. */
static void take_answer(struct worker *worker, struct remote *remote, const struct answer *answer,
                        struct blob *payload)
{
    cluster_future_t *future = &remote->future;

    future->run_ns = answer->outcome.run_ns;
    future->code = answer->outcome.code;
    future->task_code = answer->outcome.task_code;
    future->value = blob_hold(payload);
    future->is_stored = answer->place.size != 0;
    remote->stored_size = answer->place.size;
    if (remote->call.kind == CALL_FETCH && future->is_stored) {
        struct datum datum = {.place = answer->place};

        if ((future->code = datum_open(worker, &datum, ACCESS_READ)))
            future->value = blob_printf("%s", cluster_last_error());
        remote->view = datum.view;
    }
    future->finished = true;
    future_announce(future);
}

bool remote_answer(struct worker *worker, const struct frame *frame)
{
    struct answer answer;

    if (!frame_placed_body(frame, answer) || answer.outcome.id >= worker->handles.count)
        return false;

    struct remote *remote = worker->handles.items[answer.outcome.id].remote;
    if (!remote || remote->state != REMOTE_SENT)
        return false;
    remote->state = REMOTE_ANSWERED;
    worker->unsafe_puts -= remote->is_unsafe_put;
    worker->reclaimable -= remote->may_reclaim;
    remote->may_reclaim = false;
    if (!remote->future.finished) /* it has, if this worker ran it */
        take_answer(worker, remote, &answer, frame->payload);
    free_if_done(remote);
    return true;
}

static void cancel(cluster_future_t *future)
{
    if (remote_of(future)->state != REMOTE_SENT) {
        inline_cancel(remote_of(future));
        return;
    }
    remote_post(FRAME_ABORT, remote_of(future));
    worker_flush();
}

static void release(cluster_future_t *future)
{
    remote_drop(remote_of(future));
}

static const char *bytes(cluster_future_t *future)
{
    return remote_of(future)->view.bytes ? remote_of(future)->view.bytes
                                         : blob_bytes(future->value);
}

static size_t size(cluster_future_t *future)
{
    return future->is_stored ? remote_of(future)->stored_size : blob_size(future->value);
}

static void waiting(cluster_t *cluster, bool starts)
{
    struct worker *worker = worker_of(cluster);

    if (starts)
        inline_publish_older(worker, NEVER);
    worker->waiters += starts ? 1 : (size_t)-1;
    worker_say_waiting(worker, worker->waiters > 0);
}

/* The worker's own reference is never given up. */
const struct backend remote_backend = {.submit = submit,
                                       .cancel = cancel,
                                       .release = release,
                                       .bytes = bytes,
                                       .size = size,
                                       .sleep = worker_sleep,
                                       .put = put,
                                       .help = inline_help,
                                       .waiting = waiting};

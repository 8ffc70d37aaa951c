/* Requests from tasks. Their workers name futures by handles, which index an array here. */
#include "cluster/registry.h"
#include "cluster/sched/peer.h"

#include <stdlib.h>
#include <string.h>

static void answer(struct peer *peer, struct outcome outcome, struct blob *value)
{
    link_send(&peer->link, FRAME_ANSWER, &outcome, sizeof outcome, value);
}

void nested_answer(const struct task *task)
{
    const cluster_future_t *future = &task->future;

    answer(task->parent,
           (struct outcome){task->handle, future->run_ns, future->code, future->task_code},
           future->value);
}

static void forget_inputs(struct children *children)
{
    while (children->input_count)
        task_drop(task_of(children->inputs[--children->input_count]));
    children->input_is_missing = false;
}

/* Returns the array with room for one more item, or NULL after breaking the link. */
static void *with_room(struct peer *peer, void *array, size_t count, size_t *capacity,
                       size_t item_size)
{
    if (count < *capacity)
        return array;
    array = realloc(array, (count * 2 + 16) * item_size);
    if (array)
        *capacity = count * 2 + 16;
    else
        link_break(&peer->link, "the driver ran out of memory");
    return array;
}

static bool on_use(struct peer *peer, struct task *input)
{
    struct children *children = &peer->children;

    if (!input) {
        children->input_is_missing = true;
        return true;
    }

    cluster_future_t **inputs = with_room(peer, children->inputs, children->input_count,
                                          &children->input_capacity, sizeof(cluster_future_t *));
    if (!inputs)
        return false;
    children->inputs = inputs;
    inputs[children->input_count++] = &task_hold(input)->future;
    return children->input_count <= CLUSTER_MAX_INPUTS;
}

static bool call_is_valid(const struct call *call, size_t arg_size)
{
    const struct function *function = registry_at(call->function);
    const struct function *type = registry_at(call->actor % MAX_FUNCTIONS);

    if (call->items && (call->kind != CALL_TASK || arg_size % call->items))
        return false;
    switch (call->kind) {
    case CALL_TASK:
        return function && function->role == ROLE_TASK;
    case CALL_CREATE:
        return function && function->role == ROLE_CONSTRUCTOR && function == type;
    case CALL_METHOD:
        return function && type && strcmp(function->type, type->name) == 0;
    case CALL_DESTROY:
    case CALL_KILL:
        return function == type;
    default:
        return call->kind < CALL_KINDS;
    }
}

/* A handle is one that was released, or the next new one. */
static bool claim_handle(struct peer *peer, uint64_t handle)
{
    struct children *children = &peer->children;

    if (handle != children->count)
        return handle < children->count && !children->items[handle].task;

    struct child *items =
        with_room(peer, children->items, children->count, &children->capacity, sizeof *items);
    if (!items)
        return false;
    children->items = items;
    items[children->count++] = (struct child){0};
    return true;
}

static uint64_t running_id(const struct peer *peer)
{
    return peer->sent_count ? TAILQ_FIRST(&peer->sent)->id.key : 0;
}

static bool on_request(struct peer *peer, const struct frame *frame)
{
    struct driver *driver = peer->lease->pool->driver;
    struct children *children = &peer->children;
    struct nested_call nested;
    struct shape shape;
    int error;

    if (frame->body_size < sizeof nested)
        return false;
    memcpy(&nested, frame->body, sizeof nested);
    if (!shape_decode(&shape, frame->body + sizeof nested, frame->body_size - sizeof nested) ||
        nested.target[TARGET_SIZE - 1] || !call_is_valid(&nested.call, blob_size(frame->payload)) ||
        !claim_handle(peer, nested.handle))
        return false;

    struct child *child = &children->items[nested.handle];
    child->submitter = running_id(peer);

    struct request request = {nested.call,    &shape,           nested.target,
                              frame->payload, children->inputs, children->input_count};
    if (driver->cluster.closed)
        error = fail(CLUSTER_ECANCELED, "the cluster is being finalized");
    else if (children->input_is_missing)
        error = fail(CLUSTER_EINPUT, "an input failed: it was refused when it was submitted");
    else
        error = task_admit(driver, &request, peer, (uint32_t)nested.handle, &child->task);
    if (error) {
        struct blob *message = blob_printf("%s", cluster_last_error());

        answer(peer, (struct outcome){.id = nested.handle, .code = error}, message);
        blob_drop(message);
    }
    forget_inputs(children);
    return true;
}

static void release(struct task **child)
{
    if (*child) {
        (*child)->parent = NULL;
        task_drop(*child);
    }
    *child = NULL;
}

bool nested_handle(struct peer *peer, const struct frame *frame)
{
    uint64_t handle;

    if (frame->kind == FRAME_REQUEST)
        return on_request(peer, frame);
    if (!frame_body(frame, &handle, sizeof handle) || handle >= peer->children.count)
        return false;

    struct task **child = &peer->children.items[handle].task;
    switch (frame->kind) {
    case FRAME_USE:
        return on_use(peer, *child);
    case FRAME_ABORT:
        if (*child)
            task_cancel(*child);
        return true;
    case FRAME_RELEASE:
        release(child);
        return true;
    default:
        return false;
    }
}

void nested_close(struct peer *peer)
{
    struct children *children = &peer->children;

    forget_inputs(children);
    for (size_t i = 0; i < children->count; i++) {
        struct child *child = &children->items[i];

        /* A task that was cut short will not read its children, and a retry makes new ones. */
        if (child->task && peer->sent_count && child->submitter == running_id(peer))
            task_cancel(child->task);
        release(&child->task);
    }
    free(children->items);
    free(children->inputs);
}

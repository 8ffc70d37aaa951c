/* Requests from tasks. Their workers name futures by handles, which index an array here. */
#include "cluster/registry.h"
#include "cluster/sched/parts.h"

#include <stdlib.h>

static struct sched *sched_of(const struct peer *peer)
{
    return peer->lease->pool->sched;
}

void nested_answer(const struct task *task)
{
    const cluster_future_t *future = &task->future;
    struct answer answer = {
        .outcome = {task->handle, future->run_ns, future->code, future->task_code, 0}};
    struct blob *bytes = peer_locate(task->parent, task_result(task, 0), &answer.place);

    /* A large result is not moved until the task asks for its bytes. */
    if (task->object && task->call.kind != CALL_FETCH) {
        answer.place = (struct place){.size = task->object->size};
        bytes = NULL;
    }
    peer_send(task->parent, FRAME_ANSWER, &answer, PLACED_SIZE(answer), bytes);
}

static void forget_inputs(struct peer *peer)
{
    struct children *children = &peer->children;

    while (children->input_count)
        task_drop(sched_of(peer), task_of(children->inputs[--children->input_count]));
    children->input_is_missing = false;
}

/* Returns the array with room for one more item, or NULL after hanging up. */
static void *with_room(struct peer *peer, void *array, size_t count, size_t *capacity,
                       size_t item_size)
{
    if (count < *capacity)
        return array;
    array = realloc(array, (count * 2 + 16) * item_size);
    if (array)
        *capacity = count * 2 + 16;
    else
        peer_hang_up(peer, "the driver ran out of memory");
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
    return children->input_count <= CLUSTER_MAX_INPUTS + 1; /* and a stored argument */
}

static bool names_a_function(const struct call *call)
{
    const struct function *function = registry_at(call->function);
    const struct function *type = registry_at(call->actor % MAX_FUNCTIONS);

    switch (call->kind) {
    case CALL_TASK:
        return function && function->role == ROLE_TASK;
    case CALL_CREATE:
        return function && function->role == ROLE_CONSTRUCTOR && function == type;
    case CALL_METHOD:
        return function && type && strcmp(function->type, type->name) == 0;
    case CALL_DESTROY:
    case CALL_KILL:
        return function && function == type;
    default:
        return call->kind < CALL_KINDS;
    }
}

static bool call_is_valid(const struct call *call, size_t arg_size, const struct children *children)
{
    bool is_task = call->kind == CALL_TASK,
         reads_one = call->kind == CALL_OUTPUT || call->kind == CALL_FETCH;

    if (!names_a_function(call) || (call->items && (!is_task || arg_size % call->items)) ||
        (call->items > 1 && call->result_size > BATCH_BYTES / call->items) ||
        (call->priority && !is_task) || call->outputs == 0 ||
        call->outputs > (is_task || call->kind == CALL_METHOD ? CLUSTER_MAX_OUTPUTS : 1))
        return false;
    if (children->input_is_missing)
        return true; /* it is refused for that */
    if (reads_one && children->input_count != 1)
        return false;
    if (call->kind == CALL_OUTPUT && call->output >= children->inputs[0]->outputs)
        return false;
    return call->kind == CALL_PUT ? !children->input_count
                                  : children->input_count || !(call->flags & CALL_STORED_ARG);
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

/* A put may also be the outcome of a task that the worker has run by itself. */
static void start(struct peer *peer, struct task *task, const struct nested_call *nested)
{
    struct sched *sched = sched_of(peer);
    struct task *running = TAILQ_FIRST(&peer->sent);
    bool is_put = task->call.kind == CALL_PUT;

    task->handle = (uint32_t)nested->handle;
    task->depth = running && running->depth < UINT16_MAX ? running->depth + 1 : 1;
    if (is_put && nested->code) {
        task->future.task_code = nested->task_code;
        task_finish(sched, task, nested->code, blob_hold(task->arg));
    } else if (is_put && nested->place.size &&
               !task_set_stored(task, 0, peer->lane->host, &peer->grants, &nested->place)) {
        task_charge(sched, task, "it was lost with its node's store");
    } else {
        task_start(sched, task,
                   !task->pool || !task->pool->actor); /* an actor's keep their order */
    }
}

static bool on_request(struct peer *peer, const struct frame *frame)
{
    struct sched *sched = sched_of(peer);
    struct children *children = &peer->children;
    struct nested_call nested;
    struct shape shape;
    int error;

    if (frame->body_size < sizeof nested)
        return false;
    memcpy(&nested, frame->body, sizeof nested);
    if (!shape_decode(&shape, frame->body + sizeof nested, frame->body_size - sizeof nested) ||
        nested.target[TARGET_SIZE - 1] || nested.code > 0 ||
        !call_is_valid(&nested.call, blob_size(frame->payload), children) ||
        !claim_handle(peer, nested.handle))
        return false;

    struct child *child = &children->items[nested.handle];
    child->submitter = peer_attempt(peer);

    struct request request = {nested.call, &shape,           nested.target,        frame->payload,
                              NULL,        children->inputs, children->input_count};
    if (sched->phase == PHASE_CLOSING)
        error = fail(CLUSTER_ECANCELED, "the cluster is being finalized");
    else if (children->input_is_missing)
        error = fail(CLUSTER_EINPUT, "an input failed: it was refused when it was submitted");
    else
        error = task_admit(sched, &request, peer, &child->task);
    if (error) {
        struct answer answer = {.outcome = {.id = nested.handle, .code = error}};
        struct blob *message = blob_printf("%s", cluster_last_error());
        struct extent *unused =
            nested.place.size ? grants_take(&peer->grants, &nested.place) : NULL;

        if (unused)
            room_free(peer->lane->host, unused, false);
        peer_send(peer, FRAME_ANSWER, &answer, PLACED_SIZE(answer), message);
        blob_drop(message);
    } else {
        start(peer, child->task, &nested);
    }
    forget_inputs(peer);
    return true;
}

static void release(struct sched *sched, struct task **child)
{
    struct task *task = *child;

    *child = NULL;
    if (!task)
        return;
    task->parent = NULL;
    task->is_held = false;
    if (task->call.kind == CALL_FETCH)
        task_cancel(sched, task);
    task_drop(sched, task);
}

/* `source` is NULL if it was refused, which the worker may not have heard yet. */
static bool on_result_of(struct peer *peer, struct task *source)
{
    struct task *task = TAILQ_FIRST(&peer->sent);

    if (!task || task->call.kind > CALL_METHOD || task->call.kind == CALL_CREATE)
        return false;
    if (task->is_rebuild || task->future.finished)
        return true;
    if (task->result_of)
        return false;
    if (source && source != task)
        task->result_of = task_hold(source);
    else
        task_fail(sched_of(peer), task, CLUSTER_EINPUT,
                  source ? "gave its own future as its result"
                         : "gave as its result a task that was refused when it was submitted");
    return true;
}

/* A task that is given back leaves no trace here, so it must be nobody's input. */
static void on_reclaim(struct peer *peer, struct task **child)
{
    struct task *task = *child;
    bool is_free =
        task && task->state == TASK_QUEUED && task->references == 2 && task->call.kind == CALL_TASK;
    struct answer answer = {.outcome.code = is_free ? 0 : CLUSTER_ESTATE};

    if (is_free) {
        release(sched_of(peer), child);
        observe_finished(sched_of(peer), task, 0);
        task->is_observed = false;
        task_finish(sched_of(peer), task, CLUSTER_ECANCELED, NULL);
    }
    peer_send(peer, FRAME_REPLY, &answer, PLACED_SIZE(answer), NULL);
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
        task_cancel(sched_of(peer), *child);
        return true;
    case FRAME_RELEASE:
        release(sched_of(peer), child);
        return true;
    case FRAME_RESULT_OF:
        return on_result_of(peer, *child);
    case FRAME_RECLAIM:
        on_reclaim(peer, child);
        return true;
    default:
        return false;
    }
}

void nested_close(struct peer *peer)
{
    struct children *children = &peer->children;
    uint64_t running = peer_attempt(peer);

    if (running)
        orphans_note_death(sched_of(peer), running);
    forget_inputs(peer);
    for (size_t i = 0; i < children->count; i++) {
        struct child *child = &children->items[i];

        /* A task that was cut short will not read its children, and a retry makes new ones. */
        if (running && child->submitter == running)
            task_cancel(sched_of(peer), child->task);
        release(sched_of(peer), &child->task);
    }
    free(children->items);
    free(children->inputs);
}

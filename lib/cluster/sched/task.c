/* A task's record: which list it is on, and how it ends. */
#include "cluster/registry.h"
#include "cluster/sched/parts.h"

#include <stdio.h>
#include <stdlib.h>

_Static_assert(sizeof(struct task) <= 248, "with its argument's header, under 300 bytes of heap");

struct task *task_new(struct sched *sched, const struct request *request, struct pool *pool)
{
    struct task *task = malloc(sizeof *task);
    struct edge *inputs = NULL;

    if (task && request->input_count)
        inputs = malloc(request->input_count * sizeof *inputs);
    if (!task || (request->input_count && !inputs)) {
        free(task);
        return NULL;
    }
    *task = (struct task){
        .future = {.cluster = sched->config.cluster, .outputs = request->call.outputs},
        .id = ++sched->last_id,
        .call = request->call,
        .arg = blob_hold(request->arg),
        .pool = pool,
        .inputs = inputs,
        .input_count = (uint32_t)request->input_count,
        .references = 1,
        .is_alias = request->call.kind == CALL_OUTPUT,
    };
    TAILQ_INIT(&task->dependents);
    for (size_t i = 0; i < request->input_count; i++)
        edge_link(sched, &inputs[i], task, request->inputs ? task_of(request->inputs[i]) : NULL);
    if (pool)
        pool->references++;
    sched->fetches += request->call.kind == CALL_FETCH;
    return task;
}

struct task *task_hold(struct task *task)
{
    task->references++;
    return task;
}

void task_drop(struct sched *sched, struct task *task)
{
    if (--task->references)
        return;
    task_drop_results(sched, task);
    free(task);
}

/* Shows that a task starts (1) or stops (-1) waiting in its state. */
static void count(const struct sched *sched, const struct task *task, int change)
{
    bool is_parked = task->state == TASK_PARKED || task->state == TASK_FOLLOWING;

    if (task->call.kind <= CALL_METHOD && !task->is_alias && task->state <= TASK_FETCHING)
        sched->config.effects->count(task->call.function,
                                     is_parked ? ACTIVITY_PARKED : ACTIVITY_QUEUED,
                                     change * (task->call.items ? (int64_t)task->call.items : 1));
}

static struct queue *queue_of(const struct task *task)
{
    if (task->state == TASK_UNFETCHED)
        return &task->lane->unfetched;
    return task->lane ? &task->lane->ready : &task->pool->queue;
}

static struct task_list *list_of(struct sched *sched, const struct task *task)
{
    switch (task->state) {
    case TASK_FOLLOWING:
        return &task->runner->followers;
    case TASK_SENT:
        return &task->runner->sent;
    case TASK_BRIDGED:
        return &sched->bridged;
    case TASK_RAN:
        return task->pool && task->pool->actor ? &task->pool->actor->ran : &sched->parked;
    default:
        return &sched->parked;
    }
}

static bool is_queued(const struct task *task)
{
    return task->state == TASK_QUEUED || task->state == TASK_UNFETCHED;
}

/* `change` is 1 or -1, which unsigned arithmetic adds just the same. */
static void tally(const struct sched *sched, const struct task *task, int change)
{
    count(sched, task, change);
    if (task->state == TASK_SENT)
        task->runner->sent_count += (size_t)change;
    else if (task->state == TASK_FETCHING)
        task->lane->fetching += (size_t)change;
    else if (is_queued(task))
        task->pool->queued += (size_t)change;
    if ((is_queued(task) || task->state == TASK_FETCHING) && task->lane)
        lane_changed(task->lane);
}

void task_put(struct sched *sched, struct task *task, enum task_state state)
{
    task->state = (uint8_t)state;
    if (is_queued(task))
        queue_add(queue_of(task), task);
    else
        TAILQ_INSERT_TAIL(list_of(sched, task), task, link);
    tally(sched, task, 1);
}

void task_take(struct sched *sched, struct task *task)
{
    if (task->state == TASK_HELD)
        return;
    if (is_queued(task))
        queue_remove(queue_of(task), task);
    else
        TAILQ_REMOVE(list_of(sched, task), task, link);
    tally(sched, task, -1);
    if (task->state == TASK_BRIDGED)
        python_leave(sched, task);
    task->link.tqe_prev = NULL;
    task->lane = NULL;
    task->state = TASK_HELD;
}

void task_unload(struct sched *sched, struct task *task)
{
    struct pool *pool = task->pool;

    for (size_t i = 0; i < task->input_count; i++)
        edge_unlink(sched, &task->inputs[i]);
    free(task->inputs);
    blob_drop(task->arg);
    task->inputs = NULL;
    task->input_count = 0;
    task->arg = NULL;
    task->pool = NULL;
    if (pool) {
        pool->references--;
        pool_wake(pool);
        if (pool->actor)
            actor_task_retired(pool, task);
    }
}

/* Frees all that the task needed in order to run, and gives up the scheduler's reference. */
static void retire(struct sched *sched, struct task *task)
{
    task_take(sched, task);
    task->state = TASK_DONE;
    task_unload(sched, task);
    if (task->is_rebuild)
        recipe_done(sched, task);
    else if (call_is_python(&task->call))
        free(task->python);
    else if (task->result_of)
        task_drop(sched, task->result_of);
    task->result_of = NULL;
    if (task->future.is_stored && task->is_held && !task->parent && task->call.kind != CALL_PUT)
        unread_add(sched, task);
    if (task->call.kind == CALL_FETCH && --sched->fetches == 0 && sched->phase == PHASE_FETCHING)
        sched_wake_by(sched, sched->now);
    task_drop(sched, task);
}

static void disown(struct object *object)
{
    if (!object)
        return;
    object->owner = NULL;
    object->is_awaited = false;
    object_changed(object);
}

void task_publish(struct sched *sched, struct task *task)
{
    cluster_future_t *future = &task->future;
    struct object *object = task->object;

    if (!future->finished) {
        for (size_t i = task->is_alias; i < future->outputs; i++)
            disown(task_result(task, i).object);
        /* One that was read ahead is still fetched, which shows that the guess was right. */
        if (object && object->bytes && object->wants_bytes && !object->is_ahead)
            future->value = blob_hold(object->bytes);
        future->is_stored = object && !future->value;
        future->finished = true;
        observe_finished(sched, task, future->code);
        if (future->watchers)
            sched->config.effects->finished(future);
        if (task->parent)
            nested_answer(task);
        edges_wake(sched, &task->dependents);
    }
    if (task->state != TASK_SENT)
        retire(sched, task);
}

void task_finish(struct sched *sched, struct task *task, int code, struct blob *value)
{
    if (task->future.finished) {
        blob_drop(value);
    } else {
        task_drop_results(sched, task);
        task->future.code = code;
        task->future.value = value;
        if (task->state == TASK_SENT)
            peer_send(task->runner, FRAME_CANCEL, &task->id, sizeof task->id, NULL);
    }
    task_publish(sched, task);
}

void task_fail(struct sched *sched, struct task *task, int code, const char *what)
{
    task_finish(sched, task, code, blob_printf("%s %s", task_title(task), what));
}

/* The task that an alias stands for, if that is of no use to anyone else. */
static struct task *sole_source(const struct task *task)
{
    struct task *source =
        task->is_alias && task->call.kind != CALL_OUTPUT ? task->inputs->input : NULL;
    const struct edge *first = source ? TAILQ_FIRST(&source->dependents) : NULL;

    return first && !TAILQ_NEXT(first, link) ? source : NULL;
}

void task_cancel(struct sched *sched, struct task *task)
{
    for (struct task *source; task && !task->future.finished; task = source) {
        source = sole_source(task);
        if (task->state == TASK_BRIDGED)
            python_cancel(sched, task);
        task_fail(sched, task, CLUSTER_ECANCELED, "was cancelled");
    }
}

const char *call_title(const struct call *call, const char *target)
{
    static _Thread_local char title[2 * NAME_SIZE + 32];
    const struct function *function = registry_at(call->function);

    if (target)
        (void)snprintf(title, sizeof title, "Python call '%s'", target);
    else if (call->kind == CALL_TASK)
        (void)snprintf(title, sizeof title, "task '%s'", function->name);
    else if (call->kind == CALL_METHOD)
        (void)snprintf(title, sizeof title, "method '%s.%s'", function->type, function->name);
    else if (call->kind == CALL_CREATE || call->kind == CALL_DESTROY)
        (void)snprintf(title, sizeof title, "the %s of '%s'",
                       call->kind == CALL_CREATE ? "constructor" : "destructor", function->name);
    else
        return call->kind == CALL_PUT ? "the object" : "the result";
    return title;
}

const char *task_title(const struct task *task)
{
    return call_title(&task->call, python_target(task));
}

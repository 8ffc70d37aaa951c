#include "cluster/sched/task.h"

#include "cluster/activity.h"
#include "cluster/registry.h"
#include "cluster/sched/actor.h"
#include "cluster/sched/peer.h"

#include <stdio.h>
#include <stdlib.h>

_Static_assert(sizeof(struct task) <= 224, "with its argument's header, under 300 bytes of heap");

static struct driver *driver_for(const struct task *task)
{
    return driver_of(task->future.cluster);
}

/* `queue` may be NULL. */
static void move_edge(struct edge *edge, struct edge_queue *queue)
{
    if (edge->queue)
        TAILQ_REMOVE(edge->queue, edge, link);
    if (queue)
        TAILQ_INSERT_TAIL(queue, edge, link);
    edge->queue = queue;
}

static void link_input(struct task *task, struct edge *edge, struct task *input)
{
    *edge = (struct edge){.task = task, .input = task_hold(input)};
    if (input->future.finished && !input->future.code)
        return;
    task->unfinished_inputs++;
    move_edge(edge,
              input->future.finished ? &driver_for(task)->finished_inputs : &input->dependents);
}

struct task *task_new(struct driver *driver, const struct request *request, struct pool *pool)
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
        .future.cluster = &driver->cluster,
        .id.key = ++driver->last_id,
        .call = request->call,
        .arg = blob_hold(request->arg),
        .pool = pool,
        .inputs = inputs,
        .input_count = (uint32_t)request->input_count,
        .references = 1,
        .stored_fd = -1,
    };
    TAILQ_INIT(&task->dependents);
    for (size_t i = 0; i < request->input_count; i++)
        link_input(task, &inputs[i], task_of(request->inputs[i]));
    if (pool)
        pool->tasks++;
    return task;
}

struct task *task_hold(struct task *task)
{
    task->references++;
    return task;
}

void task_drop(struct task *task)
{
    if (--task->references)
        return;

    struct driver *driver = driver_for(task);
    if (task->stored_size)
        driver->provider->forget(driver, task);
    blob_drop(task->future.value);
    free(task);
}

void task_count(const struct task *task, int change)
{
    if (task->call.kind <= CALL_METHOD &&
        (task->place == PLACE_QUEUED || task->place == PLACE_PARKED))
        activity_add(task->call.function,
                     task->place == PLACE_QUEUED ? ACTIVITY_QUEUED : ACTIVITY_PARKED,
                     change * (task->call.items ? (int64_t)task->call.items : 1));
}

void task_take(struct task *task)
{
    task_count(task, -1);
    if (task->place == PLACE_QUEUED) {
        TAILQ_REMOVE(&task->pool->queue, task, link);
        task->pool->queued--;
    } else if (task->place == PLACE_SENT) {
        TAILQ_REMOVE(&task->runner->sent, task, link);
        task->runner->sent_count--;
    } else if (task->place == PLACE_BRIDGED) {
        TAILQ_REMOVE(&driver_for(task)->bridged, task, link);
        table_remove(&driver_for(task)->awaited, &task->id);
    } else if (task->place == PLACE_PARKED) {
        TAILQ_REMOVE(&driver_for(task)->parked, task, link);
    }
    task->place = PLACE_HELD;
}

void task_await_provider(struct task *task)
{
    struct driver *driver = driver_for(task);

    task->place = PLACE_BRIDGED;
    TAILQ_INSERT_TAIL(&driver->bridged, task, link);
    table_insert(&driver->awaited, &task->id);
}

/* Frees all that the task needed in order to run, and gives up the scheduler's reference. */
static void retire(struct task *task)
{
    struct pool *pool = task->pool;

    task_take(task);
    task->place = PLACE_DONE;
    for (size_t i = 0; i < task->input_count; i++) {
        move_edge(&task->inputs[i], NULL);
        task_drop(task->inputs[i].input);
    }
    free(task->inputs);
    free(task->python);
    blob_drop(task->arg);
    task->inputs = NULL;
    task->input_count = 0;
    task->python = NULL;
    task->arg = NULL;
    task->pool = NULL;
    if (pool) {
        pool->tasks--;
        pool_wake(pool);
        if (pool->actor)
            actor_task_retired(pool, task);
    }
    task_drop(task);
}

void task_finish(struct task *task, int code, struct blob *value)
{
    if (task->future.finished) {
        blob_drop(value);
    } else {
        future_finish(&task->future, code, value);
        if (task->parent)
            nested_answer(task);
        TAILQ_EACH (edge, edge, &task->dependents, link)
            move_edge(edge, &driver_for(task)->finished_inputs);
    }
    if (task->place != PLACE_SENT)
        retire(task);
}

void task_fail(struct task *task, int code, const char *what)
{
    task_finish(task, code, blob_printf("%s %s", task_title(task), what));
}

void task_stored(struct task *object)
{
    object->stored_size = blob_size(object->arg);
    object->future.evicted = true;
    task_finish(object, 0, NULL);
}

void task_input_finished(struct edge *edge)
{
    struct task *task = edge->task;
    const cluster_future_t *input = &edge->input->future;

    move_edge(edge, NULL);
    if (input->code == CLUSTER_EINPUT) {
        /* Down a chain, every task gives the first cause, and the message does not grow. */
        task_finish(task, CLUSTER_EINPUT, blob_hold(input->value));
    } else if (input->code) {
        task_finish(task, CLUSTER_EINPUT,
                    blob_printf("an input failed: %s", future_message(input)));
    } else if (--task->unfinished_inputs == 0 && task->place == PLACE_QUEUED) {
        pool_wake(task->pool); /* an actor's call keeps its place in the queue while it waits */
    } else if (task->unfinished_inputs == 0) {
        task_take(task);
        task_start(task);
    }
}

void task_cancel(struct task *task)
{
    struct driver *driver = driver_for(task);

    if (task->future.finished || task->stored_size)
        return;
    if (task->place == PLACE_SENT)
        link_send(&task->runner->link, FRAME_CANCEL, &task->id.key, sizeof task->id.key, NULL);
    else if (task->place == PLACE_BRIDGED)
        driver->provider->forget(driver, task);
    task_fail(task, CLUSTER_ECANCELED, "was cancelled");
}

const char *task_title(const struct task *task)
{
    static _Thread_local char title[2 * NAME_SIZE + 32];
    const struct function *function = registry_at(task->call.function);

    if (task->python)
        (void)snprintf(title, sizeof title, "Python call '%s'", task->python->target);
    else if (task->call.kind == CALL_TASK)
        (void)snprintf(title, sizeof title, "task '%s'", function->name);
    else if (task->call.kind == CALL_METHOD)
        (void)snprintf(title, sizeof title, "method '%s.%s'", function->type, function->name);
    else if (task->call.kind == CALL_CREATE || task->call.kind == CALL_DESTROY)
        (void)snprintf(title, sizeof title, "the %s of '%s'",
                       task->call.kind == CALL_CREATE ? "constructor" : "destructor",
                       function->name);
    else
        return "the object";
    return title;
}

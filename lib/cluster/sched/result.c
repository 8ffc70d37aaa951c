/*
 * From a task's having run to its future's finishing. An outcome is shown only once it is sure to
 * last: its inputs have finished with the values that it had, and its large results would outlive
 * their node. So no finished task is ever taken back.
 */
#include "cluster/sched/parts.h"

#include <stdlib.h>

struct value value_hold(struct value value)
{
    blob_hold(value.bytes);
    if (value.object && value.object->users++ == 0)
        object_changed(value.object);
    return value;
}

void value_drop(struct value value)
{
    blob_drop(value.bytes);
    if (value.object && --value.object->users == 0)
        object_changed(value.object);
}

struct value task_result(const struct task *task, size_t index)
{
    if (index)
        return task->more ? task->more[index - 1] : (struct value){0};
    return (struct value){task->object ? NULL : task->future.value, task->object};
}

static void discard(const struct task *task, struct value value)
{
    if (value.object && value.object->owner == task) {
        value.object->owner = NULL;
        value.object->is_awaited = false;
        value.object->lingers = task->is_followed;
    }
    value_drop(value);
}

bool task_set_result(struct task *task, size_t index, struct value value)
{
    if (index && !task->more && !(task->more = calloc(task->future.outputs - 1, sizeof value))) {
        value_drop(value);
        return false;
    }
    discard(task, index ? task->more[index - 1] : (struct value){task->future.value, task->object});
    if (value.object)
        value.object->owner = task;
    if (index) {
        task->more[index - 1] = value;
    } else {
        task->future.value = value.bytes;
        task->object = value.object;
    }
    return true;
}

bool task_set_bytes(struct sched *sched, struct task *task, size_t index, struct blob *bytes)
{
    if (blob_size(bytes) < LARGE_VALUE)
        return task_set_result(task, index, (struct value){blob_hold(bytes), NULL});

    struct object *object = object_new(sched, 0, bytes->size);
    if (!object)
        return false;
    object->bytes = blob_hold(bytes);
    object->wants_bytes = true;
    return task_set_result(task, index, (struct value){NULL, object});
}

bool task_set_stored(struct task *task, size_t index, struct host *host, struct extent **grants,
                     const struct place *place)
{
    struct extent *extent = grants_take(grants, place);
    struct object *object = extent ? object_new(host->sched, 0, place->size) : NULL;

    if (object && copy_new(object, host, extent))
        return task_set_result(task, index, (struct value){NULL, object});
    if (extent)
        room_free(host, extent, true);
    value_drop((struct value){NULL, object});
    return false;
}

void task_drop_results(struct sched *sched, struct task *task)
{
    (void)task_set_result(task, 0, (struct value){0}); /* the first needs no memory */
    for (size_t i = 1; task->more && i < task->future.outputs; i++)
        discard(task, task->more[i - 1]);
    free(task->more);
    task->more = NULL;
    if (task->is_securing)
        task->missing = 0;
    task->is_securing = false;
    if (task->call.kind <= CALL_METHOD && !task->is_rebuild && task->result_of) {
        task_drop(sched, task->result_of);
        task->result_of = NULL;
    }
}

void task_charge(struct sched *sched, struct task *task, const char *cause)
{
    if (task->future.finished)
        return;
    /* An object cannot be put again, but the task that put it waits for it, and can run again. */
    if (task->call.kind == CALL_PUT && task->parent && task->parent->sent_count)
        TAILQ_FIRST(&task->parent->sent)->is_spoiled = true;
    if (!task->call.retries || task->call.kind == CALL_PUT) {
        task_finish(sched, task, CLUSTER_ECRASHED,
                    blob_printf("%s did not finish: %s", task_title(task), cause));
        return;
    }
    task->call.retries--;
    task->id = ++sched->last_id;
    task_drop_results(sched, task);
    task->future.code = task->future.task_code = 0;
    task->is_spoiled = false;
    if (task->state == TASK_SENT)
        return; /* its worker has gone, and all its tasks are about to be taken back */
    for (size_t i = 0; i < task->input_count; i++)
        task->inputs[i].awaited = 0;
    task_take(sched, task);
    task_start(sched, task, true);
}

/* A parent that gives it as its result, and an actor that may restart, hold it otherwise. */
static bool is_known_only_as_input(const struct task *task)
{
    uint32_t references = 1;

    TAILQ_EACH (edge, edge, &task->dependents, link)
        references++;
    return references == task->references;
}

/* Nobody can ask for more of its results, so those that no task has asked for need no copy. */
static void drop_unused_results(struct task *task)
{
    struct value *kept = task->more ? calloc(task->future.outputs - 1, sizeof *kept) : NULL;
    bool needs_first = false;

    TAILQ_EACH (edge, edge, &task->dependents, link) {
        const struct task *user = edge->task;
        size_t index = user->call.kind == CALL_OUTPUT ? user->call.output : 0;

        if (user->call.kind == CALL_OUTPUT && user->references == 1)
            continue; /* it was released, and is no task's input */
        needs_first |= index == 0;
        if (kept && index && !kept[index - 1].bytes && !kept[index - 1].object) {
            kept[index - 1] = task->more[index - 1];
            task->more[index - 1] = (struct value){0};
        }
    }
    if (!needs_first)
        (void)task_set_result(task, 0, (struct value){0}); /* the first needs no memory */
    if (!kept)
        return;
    for (size_t i = 1; i < task->future.outputs; i++)
        discard(task, task->more[i - 1]);
    free(task->more);
    task->more = kept;
}

static void await_copies(struct sched *sched, struct task *task)
{
    task->is_securing = true;
    if (!task->object && !task->more)
        return;
    if (!task->is_held && is_known_only_as_input(task))
        drop_unused_results(task);
    recipe_record(sched, task);
    for (size_t i = 0; i < task->future.outputs; i++) {
        struct object *object = task_result(task, i).object;

        if (object && !object_is_safe(object)) {
            object->is_awaited = true;
            task->missing++;
            object_changed(object);
        }
    }
}

/* The task has nothing more to do, and its first result is to be another task's. */
static void become_alias(struct sched *sched, struct task *task)
{
    struct task *source = task->result_of;
    struct edge *edge = malloc(sizeof *edge);

    if (!edge) {
        task_finish(sched, task, CLUSTER_ENOMEM, NULL);
        return;
    }
    sched->profiles[task->call.function].hands_over = true;
    follow_give_up(task);
    task_take(sched, task);
    task_unload(sched, task);
    (void)task_set_result(task, 0, (struct value){0}); /* the first needs no memory */
    for (size_t i = 1; i < task->future.outputs; i++) {
        if (task_result(task, i).object)
            task_result(task, i).object->owner = NULL;
    }
    task->id = ++sched->last_id; /* whatever was sent ahead of it has nothing to wait for */
    task->result_of = NULL;
    task->is_securing = false;
    task->is_alias = true;
    task->inputs = edge;
    task->input_count = 1;
    edge_link(sched, edge, task, source);
    task_drop(sched, source);
    task_start(sched, task, true);
}

static void conclude(struct sched *sched, struct task *task)
{
    if (task->call.kind <= CALL_METHOD && !task->is_rebuild && task->result_of &&
        !task->future.code)
        become_alias(sched, task);
    else
        task_publish(sched, task);
}

void task_ran(struct sched *sched, struct task *task)
{
    const struct actor *actor = task->pool ? task->pool->actor : NULL;

    if (!task->missing && task->is_spoiled) {
        task_charge(sched, task, "a worker or a store that it depended on was lost");
        return;
    }
    if (!task->missing && !task->is_securing && !task->is_rebuild)
        await_copies(sched, task);

    const struct task *ahead = actor ? TAILQ_FIRST(&actor->ran) : NULL;
    if (!task->missing && (!ahead || ahead == task))
        conclude(sched, task);
    else if (task->state == TASK_HELD)
        task_put(sched, task, TASK_RAN);
}

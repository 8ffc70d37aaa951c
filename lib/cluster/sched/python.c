/* Calls of Python functions, which Ray schedules by itself. */
#include "cluster/sched/parts.h"

#include <stdlib.h>

struct python_call {
    struct entry id; /* of this attempt, and of its result if that is large */
    struct task *task;
    int64_t sent_at;
    bool wants_bytes; /* Ray could not get an input from a store, so the driver sends them all */
    char target[TARGET_SIZE];
    struct shape shape; /* only its first shape_size() bytes exist */
};

int python_remember(struct task *task, const struct request *request)
{
    task->python = calloc(1, offsetof(struct python_call, shape) + shape_size(request->shape));
    if (!task->python)
        return fail_memory();
    task->python->task = task;
    memcpy(task->python->target, request->target, strlen(request->target) + 1);
    memcpy(&task->python->shape, request->shape, shape_size(request->shape));
    return 0;
}

const char *python_target(const struct task *task)
{
    return call_is_python(&task->call) && task->python ? task->python->target : NULL;
}

static void refuse(struct sched *sched, struct task *task)
{
    task_finish(sched, task, CLUSTER_ERESOURCES,
                blob_printf("%s cannot run: %s", task_title(task), cluster_last_error()));
}

static void pass_input(struct sched *sched, const struct task *task, struct value value)
{
    struct object *object = value.object;
    struct copy *copy = object && !task->python->wants_bytes ? copy_source(object, false) : NULL;
    struct order order = {ORDER_PYTHON_INPUT, .blob = object ? object->bytes : value.bytes};

    if (object && (copy || !object->bytes)) { /* with neither, it is a result that Ray still has */
        order = (struct order){ORDER_PYTHON_INPUT, .object = object->id.key};
        object->is_exported = true;
    }
    if (copy) {
        order.id = copy->host->key.key;
        order.place = extent_place(copy->extent, object->size);
    }
    sched_order(sched, order);
}

void python_start(struct sched *sched, struct task *task)
{
    struct python_call *python = task->python;

    /* The nodes may have changed while it waited for its inputs. */
    if (shape_check(sched, &python->shape) || (python->wants_bytes && inputs_fetch(task, NULL))) {
        refuse(sched, task);
        return;
    }
    if (task->missing) {
        task_put(sched, task, TASK_PARKED);
        return;
    }
    python->id.key = ++sched->last_id;
    python->sent_at = sched->now;
    table_insert(&sched->python_calls, &python->id);
    task_put(sched, task, TASK_BRIDGED);
    sched_wake_by(sched, sched->now); /* idle workers may be in its way */
    for (size_t i = 0; i < task->input_count; i++)
        pass_input(sched, task, task->inputs[i].value);
    sched_order(sched,
                (struct order){ORDER_PYTHON_CALL, python->id.key, .shape = &python->shape,
                               .target = python->target, .call = &task->call, .blob = task->arg});
}

void python_leave(struct sched *sched, struct task *task)
{
    table_remove(&sched->python_calls, &task->python->id);
}

void python_cancel(struct sched *sched, const struct task *task)
{
    sched_order(sched, (struct order){ORDER_PYTHON_CANCEL, .id = task->python->id.key});
}

/* It moves from Ray's hands to the store of the node that has it. */
static bool take_large_result(struct sched *sched, struct task *task, const struct event *event)
{
    struct host *host = host_named(sched, event->text);
    struct object *object = host ? object_new(sched, event->id, event->size) : NULL;

    if (!object) {
        sched_order(sched, (struct order){ORDER_PYTHON_FORGET, .object = event->id});
        return false;
    }
    object->in_ray = true;
    (void)task_set_result(task, 0, (struct value){NULL, object}); /* the first needs no memory */
    object->wants_bytes = task->future.is_wanted || !host_can_store(host);
    return object->wants_bytes || copy_new(object, host, NULL);
}

void python_done(struct sched *sched, const struct event *event)
{
    struct entry *entry = table_find(&sched->python_calls, event->id);
    struct task *task = entry ? container_of(entry, struct python_call, id)->task : NULL;

    if (!task) { /* it was cancelled */
        if (event->size)
            sched_order(sched, (struct order){ORDER_PYTHON_FORGET, .object = event->id});
        return;
    }
    observe_python_run(sched, task, task->python->sent_at, event->code);
    task_take(sched, task);
    task->future.task_code = event->code == CLUSTER_ETASK;
    if (event->code == PYTHON_LACKS_INPUT && !task->python->wants_bytes) {
        task->python->wants_bytes = true;
        task_start(sched, task, true);
    } else if (event->code) {
        task_fail(sched, task, event->code, blob_bytes(event->blob));
    } else if (event->size ? take_large_result(sched, task, event)
                           : task_set_bytes(sched, task, 0, event->blob)) {
        task_ran(sched, task);
    } else {
        task_finish(sched, task, CLUSTER_ENOMEM, NULL);
    }
}

/* Ray would keep them for ever, if no node is left or can come. */
void python_nodes_changed(struct sched *sched)
{
    TAILQ_EACH (task, task, &sched->bridged, link) {
        const struct shape *shape = &task->python->shape;

        /* Ray itself fails one that is pinned, and one may be running on a draining node. */
        if (shape->node[0] || outlook_draining_fit(&sched->outlook, shape) ||
            !shape_check(sched, shape))
            continue;
        python_cancel(sched, task);
        refuse(sched, task);
    }
}

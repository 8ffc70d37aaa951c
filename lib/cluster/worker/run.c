/* Calls the program's function for a job, and is what that function calls back. */
#include "cluster/worker/worker.h"

#include "cluster/activity.h"
#include "cluster/registry.h"

#include <stdlib.h>
#include <string.h>

struct cluster_task {
    struct worker *worker;
    const struct job *job;
    const struct function *function;
    struct blob *result;
    char *slot; /* in a batch, where this item's result goes */
    bool filled_slot;
    int error, code;
    struct blob *message;
};

static int fail_task(cluster_task_t *task, int error, int code, const char *message)
{
    struct blob *copy = blob_printf("%s", message); /* first: it may be the old one's text */

    blob_drop(task->message);
    task->message = copy;
    task->error = error;
    task->code = code;
    return error;
}

static void call(cluster_task_t *task, const char *arg, size_t size)
{
    int returned = task->function->run(task, arg, size);

    if (returned && !task->error) {
        task->error = CLUSTER_ETASK;
        task->code = returned;
        task->message = blob_printf("it returned %d", returned);
    }
}

static void call_batch(cluster_task_t *task)
{
    const struct run *run = &task->job->run;
    size_t item_size = blob_size(task->job->arg) / run->items;

    task->result = blob_new(run->items * run->result_size);
    if (!task->result)
        fail_task(task, CLUSTER_ENOMEM, 0, "out of memory");
    for (size_t i = 0; i < run->items && !task->error; i++) {
        task->slot = task->result->bytes + i * run->result_size;
        task->filled_slot = run->result_size == 0;
        call(task, blob_bytes(task->job->arg) + i * item_size, item_size);
        if (!task->error && !task->filled_slot)
            fail_task(task, CLUSTER_EINVAL, 0, "it gave no result, and cluster_map() needs one");
    }
}

void actor_end(struct worker *worker)
{
    if (worker->actor_destroy)
        worker->actor_destroy(worker->actor_state);
    worker->actor_destroy = NULL;
}

struct blob *job_run(struct worker *worker, struct job *job, struct outcome *outcome)
{
    cluster_task_t task = {
        .worker = worker, .job = job, .function = registry_at(job->run.function)};
    int error = mappings_attach(&worker->mappings, &job->inputs, worker->started_at);

    activity_add(job->run.function, ACTIVITY_RUNNING, 1);
    if (error)
        fail_task(&task, error, 0, cluster_last_error());
    else if (job->run.kind == CALL_DESTROY)
        actor_end(worker);
    else if (job->run.items)
        call_batch(&task);
    else
        call(&task, blob_bytes(job->arg), blob_size(job->arg));
    activity_add(job->run.function, ACTIVITY_RUNNING, -1);

    if (job->run.kind == CALL_CREATE && !task.error) {
        worker->actor_destroy = task.function->destroy;
        activity_add(job->run.function, ACTIVITY_ACTORS, 1);
    }
    outcome->code = task.error;
    outcome->task_code = task.code;
    blob_drop(task.error ? task.result : task.message);
    return task.error ? task.message : task.result;
}

/* A task that ignores a failure here must still not seem to have succeeded. */
static void *refuse_result(cluster_task_t *task, int error)
{
    fail_task(task, error, 0, cluster_last_error());
    return NULL;
}

void *cluster_result_buffer(cluster_task_t *task, size_t size)
{
    if (!task) {
        (void)fail_null("task");
        return NULL;
    }
    if (task->slot && size != task->job->run.result_size)
        return refuse_result(task, fail(CLUSTER_EINVAL,
                                        "its result has %zu bytes, but cluster_map() expects %zu",
                                        size, (size_t)task->job->run.result_size));
    if (task->slot) {
        task->filled_slot = true;
        return task->slot;
    }
    if (check_size(size))
        return refuse_result(task, CLUSTER_ETOOBIG);

    struct blob *result = blob_new(size);
    if (!result)
        return refuse_result(task, fail_memory());
    blob_drop(task->result);
    task->result = result;
    return result->bytes;
}

int cluster_set_result(cluster_task_t *task, const void *data, size_t size)
{
    if (!task)
        return fail_null("task");
    if (size && !data) {
        refuse_result(task, fail_null("data"));
        return CLUSTER_EINVAL;
    }

    struct blob *previous = blob_hold(task->result); /* `data` may point into it */
    void *buffer = cluster_result_buffer(task, size);
    if (buffer && size)
        memmove(buffer, data, size);
    blob_drop(previous);
    return buffer ? 0 : task->error;
}

int cluster_fail(cluster_task_t *task, int code, const char *message)
{
    if (!task)
        return fail_null("task");
    return fail_task(task, CLUSTER_ETASK, code, message ? message : "it gave no reason");
}

void *cluster_task_user(cluster_task_t *task)
{
    return task ? task->function->user : NULL;
}

cluster_t *cluster_task_cluster(cluster_task_t *task)
{
    return task ? &task->worker->cluster : NULL;
}

const char *cluster_task_node(cluster_task_t *task)
{
    return task ? this_worker.node : NULL;
}

const char *cluster_task_gpus(cluster_task_t *task)
{
    return task ? this_worker.gpus : NULL;
}

size_t cluster_task_inputs(cluster_task_t *task)
{
    return task ? task->job->inputs.count : 0;
}

int cluster_task_input(cluster_task_t *task, size_t index, const void **data, size_t *size)
{
    if (data)
        *data = NULL;
    if (size)
        *size = 0;
    if (index >= cluster_task_inputs(task))
        return fail(CLUSTER_EINVAL, "there is no input %zu; the task has %zu", index,
                    cluster_task_inputs(task));

    const struct value *value = &task->job->inputs.items[index];
    if (data)
        *data = value->mapped ? value->mapped : blob_bytes(value->blob);
    if (size)
        *size = value->mapped ? value->source.size : blob_size(value->blob);
    return 0;
}

int cluster_set_state(cluster_task_t *task, void *state)
{
    if (!task)
        return fail_null("task");
    if (task->function->role == ROLE_TASK)
        return fail(CLUSTER_ESTATE, "only an actor has state");
    task->worker->actor_state = state;
    return 0;
}

void *cluster_task_state(cluster_task_t *task)
{
    return task ? task->worker->actor_state : NULL;
}

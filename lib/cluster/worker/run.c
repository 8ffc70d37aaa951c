/* Calls the program's function for a job, and is what that function calls back. */
#include "cluster/worker/worker.h"

#include "cluster/activity.h"
#include "cluster/registry.h"
#include "cluster/worker/runtimes.h"
#include "util/clock.h"

#include <stdio.h>

int task_set_error(cluster_task_t *task, int error, int code, const char *message)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* its threads may fail together */
    struct blob *copy = blob_printf("%s", message); /* first: it may be the old one's text */

    pthread_mutex_lock(&lock);
    blob_drop(task->message);
    task->message = copy;
    task->error = error;
    task->code = code;
    pthread_mutex_unlock(&lock);
    return error;
}

/* The watcher kills under the lock, so it never takes one item for the next. 0 is for never. */
static void expire_in(struct worker *worker, int64_t allowed)
{
    pthread_mutex_lock(&worker->cluster.lock);
    worker->expires_at = allowed ? clock_ns() + allowed : 0;
    client_unlock(&worker->cluster);
}

void task_call(cluster_task_t *task, const char *arg, size_t size)
{
    int64_t allowed = timeout_ns(task->job->run.timeout);

    if (allowed)
        expire_in(task->worker, allowed);

    int returned =
        call_guarded(task->function->run ? task->function->run : exec_task, task, arg, size);
    if (task->job->run.flags & CALL_FLUSHES) {
        runtimes_flush();
        (void)fflush(NULL); /* the program finds any failure in its stream */
    }
    if (allowed)
        expire_in(task->worker, 0);
    if (returned && !task->error) {
        task->error = CLUSTER_ETASK;
        task->code = returned;
        task->message = blob_printf("it returned %d", returned);
    }
}

void actor_end(struct worker *worker)
{
    if (worker->actor_destroy)
        worker->actor_destroy(worker->actor_state);
    worker->actor_destroy = NULL;
}

void task_run(cluster_task_t *task)
{
    const struct job *job = task->job;
    struct datum arg = job->run.flags & CALL_STORED_ARG
                           ? job->inputs.items[job->inputs.count - 1].datum
                           : (struct datum){.blob = job->arg};

    activity_add(job->run.function, ACTIVITY_RUNNING, 1);
    if (job->run.kind == CALL_DESTROY)
        actor_end(task->worker);
    else if (job->run.items)
        batch_run(task, datum_bytes(&arg), datum_size(&arg));
    else
        task_call(task, datum_bytes(&arg), datum_size(&arg));
    activity_add(job->run.function, ACTIVITY_RUNNING, -1);

    if (job->run.kind == CALL_CREATE && !task->error) {
        task->worker->actor_destroy = task->function->destroy;
        activity_add(job->run.function, ACTIVITY_ACTORS, 1);
    }
}

int cluster_fail(cluster_task_t *task, int code, const char *message)
{
    if (!task)
        return fail_null("task");
    return task_set_error(task, CLUSTER_ETASK, code, message ? message : "it gave no reason");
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
    return task ? task->job->inputs.count - (task->job->run.flags & CALL_STORED_ARG ? 1 : 0) : 0;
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

    const struct datum *input = &task->job->inputs.items[index].datum;
    if (data)
        *data = datum_bytes(input);
    if (size)
        *size = datum_size(input);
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
    return task && task->function->role != ROLE_TASK ? task->worker->actor_state : NULL;
}

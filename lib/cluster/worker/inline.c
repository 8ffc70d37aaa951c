/*
 * Inline tasks. A worker keeps such a child to itself for a moment, and calls it like a function if
 * its parent waits for it. A child that is left for longer goes to the driver, for any worker to
 * run, and is taken back if it is still queued when its parent comes to wait.
 */
#include "cluster/registry.h"
#include "cluster/worker/worker.h"

#include "util/clock.h"

#include <sys/eventfd.h>
#include <sys/resource.h>

enum {
    MOST_RECLAIMABLE = 64, /* with more, another worker runs them faster than they come back */
    MOST_STACK = 1 << 20   /* that inline tasks may add to, so that each has most of a usual one */
};

static struct worker *owner_of(const struct remote *remote)
{
    return worker_of(remote->future.cluster);
}

/* Its worker must have been given just what it asks for. */
static bool fits(const struct worker *worker, const struct shape *shape)
{
    const struct resources *needs = &shape->needs, *own = &worker->shape.needs;

    return !shape->spread && (!shape->node[0] || strcmp(shape->node, this_worker.node) == 0) &&
           needs->count == own->count &&
           memcmp(needs->items, own->items, own->count * sizeof *own->items) == 0;
}

bool inline_defer(struct remote *remote, const struct request *request)
{
    struct worker *worker = owner_of(remote);
    const struct call *call = &request->call;

    if (!(call->flags & CALL_INLINE) || call->items || call->timeout > 0 || call->outputs > 1 ||
        request->input_count || request->stored_arg || !worker->running ||
        !fits(worker, request->shape))
        return false;
    remote->state = REMOTE_DEFERRED;
    remote->is_pinned = request->shape->node[0] != '\0';
    remote->arg = blob_hold(request->arg);
    remote->submitted_at = clock_ns();
    TAILQ_INSERT_TAIL(&worker->deferred, remote, deferred);
    watcher_wake(worker);
    return true;
}

static void send_task(struct remote *remote)
{
    struct worker *worker = owner_of(remote);
    struct shape shape;

    memcpy(&shape, &worker->shape, shape_size(&worker->shape));
    memset(shape.node, 0, sizeof shape.node);
    shape.spread = 0;
    if (remote->is_pinned)
        memcpy(shape.node, this_worker.node, strnlen(this_worker.node, CLUSTER_MAX_NAME));
    TAILQ_REMOVE(&worker->deferred, remote, deferred);
    remote_send(remote, &(struct request){remote->call, &shape, .arg = remote->arg}, NULL);
    remote->may_reclaim = true;
    worker->reclaimable++;
}

/* The driver needs the outcome of a task that ran here only if that is to be used there. */
static void send_outcome(struct remote *remote)
{
    struct request request = request_new(CALL_PUT, NULL);

    request.arg = remote->future.value;
    remote_send(
        remote, &request,
        &(struct nested_call){.code = remote->future.code, .task_code = remote->future.task_code});
}

void inline_publish(struct remote *remote)
{
    while (remote->state == REMOTE_RUNNING || remote->is_being_reclaimed) /* by another thread */
        (void)client_sleep(remote->future.cluster, NEVER);                /* it cannot time out */
    if (remote->state == REMOTE_DEFERRED)
        send_task(remote);
    else if (remote->state == REMOTE_RAN)
        send_outcome(remote);
}

void inline_publish_older(struct worker *worker, int64_t time)
{
    for (struct remote *remote;
         (remote = TAILQ_FIRST(&worker->deferred)) && remote->submitted_at < time;)
        send_task(remote);
}

static void finish(struct remote *remote, int code, struct blob *value)
{
    cluster_future_t *future = &remote->future;

    if (future->finished) {
        blob_drop(value);
        return;
    }
    future->code = code;
    future->value = value;
    future->finished = true;
    future_announce(future);
    if (future->watchers && owner_of(remote)->has_reader &&
        eventfd_write(owner_of(remote)->reader_wake, 1) < 0)
        worker_abort("cannot wake a thread");
}

static const char *name_of(const struct remote *remote)
{
    return registry_at(remote->call.function)->name;
}

void inline_cancel(struct remote *remote)
{
    if (remote->state == REMOTE_DEFERRED) {
        TAILQ_REMOVE(&owner_of(remote)->deferred, remote, deferred);
        remote->state = REMOTE_RAN;
    }
    finish(remote, CLUSTER_ECANCELED, blob_printf("task '%s' was cancelled", name_of(remote)));
}

static void take_outcome(struct remote *remote, cluster_task_t *task)
{
    cluster_future_t *source = task->result_of ? &task->result_of->future : NULL;

    if (source && !task->error && !remote->future.finished) {
        struct request request = request_new(CALL_OUTPUT, NULL);

        request.inputs = &source;
        request.input_count = 1;
        remote_send(remote, &request, NULL);
        return;
    }
    remote->state = REMOTE_RAN;
    remote->future.task_code = task->code;
    finish(remote, task->error,
           task->error ? blob_printf("task '%s' failed on %s: %s", name_of(remote),
                                     this_worker.node, blob_bytes(task->message))
                       : blob_hold(task->first.blob));
}

static void run(struct remote *remote)
{
    struct worker *worker = owner_of(remote);
    struct job job = {.run = {.function = remote->call.function, .outputs = 1, .kind = CALL_TASK},
                      .arg = remote->arg};
    cluster_task_t task = {.worker = worker,
                           .job = &job,
                           .function = registry_at(job.run.function),
                           .is_storeless = true};

    remote->state = REMOTE_RUNNING;
    client_unlock(&worker->cluster);
    task_run(&task);
    pthread_mutex_lock(&worker->cluster.lock);
    take_outcome(remote, &task);
    results_clear(&task);
    worker->cluster.wake_waiters = true;
}

/* Returns whether the task is now this worker's alone. */
static bool claim(struct remote *remote)
{
    struct worker *worker = owner_of(remote);

    if (remote->state == REMOTE_DEFERRED) {
        TAILQ_REMOVE(&worker->deferred, remote, deferred);
        return true;
    }
    if (!remote->may_reclaim || worker->reclaimable > MOST_RECLAIMABLE)
        return false;
    remote->may_reclaim = false;
    worker->reclaimable--;

    /* No other thread may name it meanwhile, for its handle may be about to go. */
    remote->is_being_reclaimed = true;
    bool is_back =
        worker_ask(worker, FRAME_RECLAIM, &remote->handle, sizeof remote->handle, NULL) == 0;
    remote->is_being_reclaimed = false;
    if (is_back)
        remote_forget_handle(remote);
    return is_back;
}

static bool has_stack_left(const struct worker *worker)
{
    static rlim_t most;
    struct rlimit limit;

    if (!most)
        most = getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur / 8 < MOST_STACK
                   ? limit.rlim_cur / 8
                   : MOST_STACK;
    return worker->stack_start - (uintptr_t)__builtin_frame_address(0) < most;
}

void inline_help(cluster_future_t *const *futures, size_t count)
{
    struct worker *worker = worker_of(futures[0]->cluster);

    if (!pthread_equal(pthread_self(), worker->main_thread) || !has_stack_left(worker))
        return;
    for (size_t i = 0; i < count; i++) {
        if (!futures[i]->finished && claim(remote_of(futures[i])))
            run(remote_of(futures[i]));
    }
}

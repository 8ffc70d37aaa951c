/* Turns a request, from the program or from a task, into a task, and starts it. */
#include "cluster/sched/actor.h"

#include <stdlib.h>
#include <string.h>

enum {
    MIN_STORED_OBJECT = 64 << 10 /* a smaller one is cheaper to send with each task */
};

static bool is_python(const struct call *call)
{
    return call->kind == CALL_PYTHON || call->kind == CALL_PYTHON_JSON;
}

static int check_python(struct driver *driver, const struct shape *shape)
{
    if (!driver->provider->call_python)
        return fail(CLUSTER_ECLUSTER, "Python calls need a Ray cluster; run the program with "
                                      "--ray-cluster, or under `sray run`");
    return shape_check(driver, shape);
}

/* Finds the pool that will run the request, if one will. */
static int route(struct driver *driver, const struct request *request, struct pool **pool)
{
    switch (request->call.kind) {
    case CALL_TASK:
        return pool_for_shape(driver, request->shape, pool);
    case CALL_METHOD:
    case CALL_DESTROY:
    case CALL_KILL:
        return actor_find(driver, &request->call, pool);
    default:
        return is_python(&request->call) ? check_python(driver, request->shape) : 0;
    }
}

static int remember_python_call(struct task *task, const struct request *request)
{
    task->python = malloc(offsetof(struct python_call, shape) + shape_size(request->shape));
    if (!task->python)
        return fail_memory();
    memcpy(task->python->target, request->target, strlen(request->target) + 1);
    memcpy(&task->python->shape, request->shape, shape_size(request->shape));
    return 0;
}

/* The answer takes the argument's place. */
static int count_slots(const struct driver *driver, struct task *task, const struct shape *shape)
{
    size_t count;
    const struct node *nodes = driver_nodes(driver, &count);
    size_t slots = outlook_slots(&driver->outlook, shape, nodes_slots(nodes, count, shape));

    blob_drop(task->arg);
    task->arg = NULL;
    return blob_from_user(&slots, sizeof slots, &task->arg);
}

static void refuse(struct task *task)
{
    task_finish(task, CLUSTER_ERESOURCES,
                blob_printf("%s cannot run: %s", task_title(task), cluster_last_error()));
}

/* The nodes may have changed while it waited for its inputs. */
static void start_python(struct driver *driver, struct task *task)
{
    if (shape_check(driver, &task->python->shape))
        refuse(task);
    else
        driver->provider->call_python(driver, task);
}

void python_calls_nodes_changed(struct driver *driver)
{
    TAILQ_EACH (task, task, &driver->bridged, link) {
        const struct shape *shape = task->python ? &task->python->shape : NULL;

        /* Ray itself fails one that is pinned, and one may be running on a draining node. */
        if (!shape || shape->node[0] || outlook_draining_fit(&driver->outlook, shape) ||
            !shape_check(driver, shape))
            continue;
        driver->provider->forget(driver, task);
        refuse(task);
    }
}

void task_start(struct task *task)
{
    struct driver *driver = driver_of(task->future.cluster);

    if (task->pool && task->pool->actor) {
        actor_accept(task->pool, task);
    } else if (task->unfinished_inputs) {
        task->place = PLACE_PARKED;
        task_count(task, 1);
        TAILQ_INSERT_TAIL(&driver->parked, task, link);
    } else if (task->pool) {
        /* Children first: going deep before wide keeps few parents waiting at once. */
        pool_enqueue(task->pool, task, task->parent != NULL);
    } else if (task->python) {
        start_python(driver, task);
    } else if (task->call.kind == CALL_PUT && blob_size(task->arg) >= MIN_STORED_OBJECT) {
        driver->provider->store(driver, task);
    } else if (task->call.kind == CALL_PUT || task->call.kind == CALL_SLOTS) {
        task_finish(task, 0, blob_hold(task->arg));
    } else {
        task_finish(task, 0, task->call.kind == CALL_NODES ? blob_hold(driver->nodes) : NULL);
    }
}

int task_admit(struct driver *driver, const struct request *request, struct peer *parent,
               uint32_t handle, struct task **admitted)
{
    struct pool *pool = NULL;

    if (driver->failed)
        return fail(CLUSTER_ECLUSTER, "%s", blob_bytes(driver->failure));

    int error = route(driver, request, &pool);
    if (error)
        return error;

    /* An actor's inputs are for its constructor. This task only says that the actor exists. */
    struct request own = *request;
    if (request->call.kind == CALL_CREATE)
        own.input_count = 0;

    struct task *task = task_new(driver, &own, pool);
    if (!task)
        return fail_memory();
    if (is_python(&request->call))
        error = remember_python_call(task, request);
    else if (request->call.kind == CALL_CREATE)
        error = actor_create(driver, request);
    else if (request->call.kind == CALL_SLOTS)
        error = count_slots(driver, task, request->shape);
    if (error) {
        task_finish(task, error, NULL);
        return error;
    }
    task->parent = parent;
    task->handle = handle;
    *admitted = task_hold(task);
    task_start(task);
    return 0;
}

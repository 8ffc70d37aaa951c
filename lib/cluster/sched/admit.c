/* Turns a request, from the program or from a task, into a task, and starts it. */
#include "cluster/sched/parts.h"

static int check_python(struct sched *sched, const struct shape *shape)
{
    if (!sched->config.on_ray)
        return fail(CLUSTER_ECLUSTER, "Python calls need a Ray cluster; run the program with "
                                      "--ray-cluster, or under `sray run`");
    return shape_check(sched, shape);
}

/* Finds the pool that will run the request, if one will. */
static int route(struct sched *sched, const struct request *request, struct pool **pool)
{
    switch (request->call.kind) {
    case CALL_TASK:
        return pool_for_shape(sched, request->shape, pool);
    case CALL_METHOD:
    case CALL_DESTROY:
    case CALL_KILL:
        return actor_find(sched, &request->call, pool);
    default:
        return call_is_python(&request->call) ? check_python(sched, request->shape) : 0;
    }
}

/* The answer takes the argument's place. */
static int count_slots(const struct sched *sched, struct task *task, const struct shape *shape)
{
    size_t count;
    const struct node *nodes = sched_nodes(sched, &count);
    size_t slots = outlook_slots(&sched->outlook, shape, nodes_slots(nodes, count, shape));

    blob_drop(task->arg);
    task->arg = NULL;
    return blob_from_user(&slots, sizeof slots, &task->arg);
}

int task_admit(struct sched *sched, const struct request *request, struct peer *parent,
               struct task **admitted)
{
    struct pool *pool = NULL;

    /* What has been finished can still be read, if it is in the driver. */
    if (sched->failed && request->call.kind != CALL_FETCH && request->call.kind != CALL_OUTPUT)
        return fail(CLUSTER_ECLUSTER, "%s", blob_bytes(sched->failure));

    int error = route(sched, request, &pool);
    if (error)
        return error;

    /* An actor's inputs are for its constructor. This task only says that the actor exists. */
    struct request own = *request;
    if (request->call.kind == CALL_CREATE)
        own.input_count = 0;

    struct task *task = task_new(sched, &own, pool);
    if (!task)
        return fail_memory();
    if (call_is_python(&request->call))
        error = python_remember(task, request);
    else if (request->call.kind == CALL_CREATE)
        error = actor_create(sched, request, peer_attempt(parent));
    else if (request->call.kind == CALL_SLOTS)
        error = count_slots(sched, task, request->shape);
    if (error) {
        task_finish(sched, task, error, NULL);
        return error;
    }
    if (pool && pool->actor)
        orphans_note_caller(pool, peer_attempt(parent));
    observe_admitted(sched, task);
    task->parent = parent;
    task->is_held = true;
    *admitted = task_hold(task);
    return 0;
}

/* A task's large object is in its node's store already. */
static void start_put(struct sched *sched, struct task *task)
{
    if (!task->object && !task_set_bytes(sched, task, 0, task->arg)) {
        task_finish(sched, task, CLUSTER_ENOMEM, NULL);
        return;
    }
    if (task->object && task->object->bytes) {
        task->object->is_put = true;
        task->object->wants_bytes = false;
    }
    task_ran(sched, task);
}

static void adopt_input(struct sched *sched, struct task *task)
{
    struct value value = value_hold(task->inputs->value);

    blob_drop(task->future.value);
    task->future.value = value.bytes;
    task->object = value.object;
    task->is_alias = true;
    task_publish(sched, task);
}

static void start_fetch(struct sched *sched, struct task *task)
{
    struct object *object = task->inputs->value.object;
    int error = inputs_fetch(task, task->parent ? task->parent->lane->host : NULL);

    if (object && !task->parent)
        unread_settle(object);
    if (error) {
        task_finish(sched, task, error, NULL);
    } else if (task->missing) {
        task_put(sched, task, TASK_PARKED);
    } else {
        if (object && !task->parent)
            object->wants_bytes = true;
        adopt_input(sched, task);
    }
}

void task_start(struct sched *sched, struct task *task, bool first)
{
    if (task->pool && task->pool->actor) {
        actor_accept(task->pool, task, first);
        return;
    }
    if (!task->is_alias)
        inputs_await_lost(task);
    if (task->missing) {
        task_put(sched, task, TASK_PARKED);
        follow_consider(sched, task, !first);
    } else if (task->pool) {
        pool_enqueue(task->pool, task, NULL, first);
    } else if (task->is_alias) {
        adopt_input(sched, task);
    } else if (call_is_python(&task->call)) {
        python_start(sched, task);
    } else if (task->call.kind == CALL_PUT) {
        start_put(sched, task);
    } else if (task->call.kind == CALL_FETCH) {
        start_fetch(sched, task);
    } else {
        struct blob *answer = task->call.kind == CALL_NODES ? sched->nodes : task->arg;

        task_finish(sched, task, 0, task->call.kind == CALL_CREATE ? NULL : blob_hold(answer));
    }
}

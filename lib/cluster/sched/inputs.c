/* A task's inputs: waiting until they are made, and then until they are where it will run. */
#include "cluster/sched/parts.h"

/* `list` may be NULL. */
static void move(struct edge *edge, struct edge_list *list)
{
    if (edge->list)
        TAILQ_REMOVE(edge->list, edge, link);
    if (list)
        TAILQ_INSERT_TAIL(list, edge, link);
    edge->list = list;
}

void edge_wait(struct edge *edge, struct edge_list *list)
{
    edge->task->missing++;
    move(edge, list);
}

static void take_value(struct edge *edge, const struct task *input)
{
    struct task *task = edge->task;

    edge->value =
        value_hold(task_result(input, task->call.kind == CALL_OUTPUT ? task->call.output : 0));
    task->has_objects |= edge->value.object != NULL;
}

void edge_link(struct sched *sched, struct edge *edge, struct task *task, struct task *input)
{
    *edge = (struct edge){.task = task};
    if (!input)
        return; /* the caller has the value */
    if (input->future.finished && !input->future.code) {
        take_value(edge, input);
        return;
    }
    edge->input = task_hold(input);
    edge_wait(edge, input->future.finished ? &sched->arrived : &input->dependents);
}

void edge_unlink(struct sched *sched, struct edge *edge)
{
    move(edge, NULL);
    value_drop(edge->value);
    if (edge->input)
        task_drop(sched, edge->input);
}

/* From the back: each then goes to the front of a queue, where they end up in their old order. */
void edges_wake(struct sched *sched, struct edge_list *list)
{
    while (!TAILQ_EMPTY(list))
        move(TAILQ_BACK(edge, list, link), &sched->arrived);
}

static void fail_for_lack(struct sched *sched, struct task *task, int code, const char *why)
{
    if (task->call.kind == CALL_FETCH)
        task_finish(sched, task, code, blob_printf("%s", why));
    else
        task_finish(sched, task, code == CLUSTER_ECRASHED ? CLUSTER_EINPUT : code,
                    blob_printf("%s cannot get an input: %s", task_title(task), why));
}

void edges_fail(struct sched *sched, struct edge_list *list, int code, const char *why)
{
    while (!TAILQ_EMPTY(list))
        fail_for_lack(sched, TAILQ_FIRST(list)->task, code, why);
}

static void pass_on_failure(struct sched *sched, struct task *task, const cluster_future_t *input)
{
    if (task->is_alias)
        task->future.task_code = input->task_code;
    /* Down a chain, every task gives the first cause, and the message does not grow. */
    if (task->is_alias || input->code == CLUSTER_EINPUT)
        task_finish(sched, task, input->code, blob_hold(input->value));
    else
        task_finish(sched, task, CLUSTER_EINPUT,
                    blob_printf("an input failed: %s", future_message(input)));
}

static void on_input_made(struct sched *sched, struct edge *edge)
{
    struct task *task = edge->task;

    take_value(edge, edge->input);
    /* If the input has run again since, the task may have had the earlier attempt's result. */
    task->is_spoiled |= edge->awaited && edge->awaited != edge->input->id;
    if (task->state == TASK_SENT)
        follow_deliver(edge);
    task_drop(sched, edge->input);
    edge->input = NULL;
}

static void on_nothing_missing(struct sched *sched, struct task *task)
{
    struct lane *lane = task->state == TASK_FETCHING ? task->lane : NULL;

    if (task->state == TASK_RAN) {
        task_ran(sched, task);
    } else if (task->state == TASK_QUEUED) {
        pool_wake(task->pool); /* an actor's call keeps its place in the queue while it waits */
    } else if (task->state != TASK_SENT) {
        task_take(sched, task);
        if (lane && !inputs_lacking(task, lane->host))
            pool_enqueue(task->pool, task, lane, true);
        else
            task_start(sched, task, true);
    }
}

void edge_arrived(struct sched *sched, struct edge *edge)
{
    struct task *task = edge->task;
    const struct object *object = edge->value.object;

    move(edge, NULL);
    task->missing--;
    if (edge->input && edge->input->future.code) {
        pass_on_failure(sched, task, &edge->input->future);
        return;
    }
    if (object && object->code) {
        fail_for_lack(sched, task, object->code,
                      object->message ? object->message->bytes : cluster_strerror(object->code));
        return;
    }
    if (edge->input)
        on_input_made(sched, edge);
    if (task->missing)
        follow_consider(sched, task, false);
    else
        on_nothing_missing(sched, task);
}

void inputs_await_lost(struct task *task)
{
    for (size_t i = 0; task->has_objects && i < task->input_count; i++) {
        struct edge *edge = &task->inputs[i];
        struct object *object = edge->value.object;

        if (object && !edge->list && !object_exists(object))
            edge_wait(edge, object->code ? &object->sched->arrived : &object->waiters);
    }
}

/* A host that can have no store gets its inputs from the driver, with each task. */
static bool is_at(const struct object *object, const struct host *host)
{
    return host && host_can_store(host) ? copy_ready(object, host) != NULL : object->bytes != NULL;
}

uint64_t inputs_lacking(const struct task *task, const struct host *host)
{
    uint64_t bytes = 0;

    for (size_t i = 0; task->has_objects && i < task->input_count; i++) {
        const struct object *object = task->inputs[i].value.object;

        if (object && !is_at(object, host))
            bytes += object->size;
    }
    return bytes;
}

int inputs_fetch(struct task *task, struct host *host)
{
    inputs_await_lost(task);
    for (size_t i = 0; task->has_objects && i < task->input_count; i++) {
        struct edge *edge = &task->inputs[i];
        struct object *object = edge->value.object;

        if (!object || edge->list || is_at(object, host))
            continue;
        if (!host || !host_can_store(host)) {
            object->wants_bytes = true;
            object_changed(object);
            edge_wait(edge, &object->waiters);
            continue;
        }

        struct copy *copy = copy_find(object, host);
        if (!copy && !(copy = copy_new(object, host, NULL)))
            return fail_memory();
        edge_wait(edge, &copy->waiters);
    }
    return 0;
}

/*
 * Stored results that the program holds. They come to the driver when it asks for them, at
 * cluster_finalize(), or ahead of a loop that is reading one function's results in turn.
 */
#include "cluster/registry.h"
#include "cluster/sched/parts.h"

static struct profile *profile_of(const struct sched *sched, const struct task *task)
{
    return task->call.kind == CALL_TASK || task->call.kind == CALL_METHOD
               ? &sched->profiles[task->call.function]
               : NULL;
}

static struct task_list *list_of(struct sched *sched, const struct task *task)
{
    return task->may_be_next ? &profile_of(sched, task)->unread : &sched->unread;
}

static void rule_out(struct sched *sched, struct task *task)
{
    TAILQ_UNLINK(list_of(sched, task), task, link);
    task->may_be_next = false;
    TAILQ_INSERT_TAIL(&sched->unread, task, link);
}

/* The task has not retired, so the scheduler has the one reference besides the program's. */
static bool is_only_for_program(const struct sched *sched, const struct task *task)
{
    return profile_of(sched, task) && task->is_held && !task->parent && task->references == 2;
}

/* A wrong guess wastes at most half of what the program has really read. */
static bool fits_ahead(const struct profile *profile, const struct object *object)
{
    uint64_t bytes = object->sched->ahead_bytes + object->size;

    return bytes <= MOST_READ_AHEAD && bytes <= profile->read_bytes / 2;
}

static void read_ahead(struct object *object)
{
    object->is_ahead = object->wants_bytes = true;
    object->sched->ahead_bytes += object->size;
    object_changed(object);
}

void unread_settle(struct object *object)
{
    if (object->is_ahead)
        object->sched->ahead_bytes -= object->size;
    object->is_ahead = false;
}

void unread_give_up(struct object *object)
{
    struct profile *profile = object->owner ? profile_of(object->sched, object->owner) : NULL;

    if (profile)
        profile->read_bytes = 0; /* or it would be claimed again at once */
    unread_settle(object);
    object->wants_bytes = false;
    edges_wake(object->sched, &object->waiters); /* those that do want them ask again */
}

static void read_on(struct sched *sched, struct profile *profile)
{
    for (struct task *task; (task = TAILQ_FIRST(&profile->unread)); rule_out(sched, task)) {
        struct object *object = task->object;

        if (object->users > 1 || object->is_ahead || object->size > MOST_READ_AHEAD)
            continue;
        if (!fits_ahead(profile, object))
            break;
        read_ahead(object);
    }
}

bool unread_claim(struct object *object)
{
    const struct task *task = object->owner;

    if (!task || task->object != object || object->is_ahead ||
        !is_only_for_program(object->sched, task) ||
        !fits_ahead(profile_of(object->sched, task), object))
        return false;
    read_ahead(object);
    return true;
}

void unread_add(struct sched *sched, struct task *task)
{
    task->may_be_next = is_only_for_program(sched, task);
    TAILQ_INSERT_TAIL(list_of(sched, task), task, link);
    if (task->may_be_next)
        read_on(sched, profile_of(sched, task));
}

void unread_asked_for(struct sched *sched, struct task *task)
{
    struct profile *profile = profile_of(sched, task);

    if (task->state != TASK_DONE || !TAILQ_LINKED(task, link))
        return;
    TAILQ_UNLINK(list_of(sched, task), task, link);
    if (profile) {
        profile->read_bytes += task->object->size;
        read_on(sched, profile);
    }
}

void unread_released(struct sched *sched, struct task *task)
{
    struct profile *profile = profile_of(sched, task);

    if (profile && TAILQ_LINKED(task, link))
        profile->read_bytes = 0;
    TAILQ_UNLINK(list_of(sched, task), task, link);
}

static void fetch_each(struct sched *sched, const struct task_list *tasks)
{
    TAILQ_EACH (task, task, tasks, link) {
        cluster_future_t *future = &task->future;
        struct request request = {
            .call = {.kind = CALL_FETCH, .outputs = 1}, .inputs = &future, .input_count = 1};
        struct task *fetch;

        if (task_admit(sched, &request, NULL, &fetch) == 0) {
            future->fetched = &fetch->future;
            task_start(sched, fetch, true);
        }
    }
}

void unread_fetch_all(struct sched *sched)
{
    fetch_each(sched, &sched->unread);
    for (uint32_t i = 0; registry_at(i); i++)
        fetch_each(sched, &sched->profiles[i].unread);
}

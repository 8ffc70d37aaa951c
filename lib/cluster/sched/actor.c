/* An actor's life: its constructor, its restarts and its end. */
#include "cluster/registry.h"
#include "cluster/sched/parts.h"

#include <stdlib.h>

static void forget_creation(struct pool *pool)
{
    struct actor *actor = pool->actor;

    while (actor->creation.input_count)
        task_drop(pool->sched, task_of(actor->inputs[--actor->creation.input_count]));
    blob_drop(actor->creation.arg);
    actor->creation.arg = NULL;
}

static void forget(struct pool *pool)
{
    pool->actor->forgotten = true;
    table_remove(&pool->sched->actors, &pool->key);
}

static void refuse(const struct pool *pool, struct task *task)
{
    if (task->call.kind == CALL_DESTROY || task->call.kind == CALL_KILL)
        task_finish(pool->sched, task, 0, NULL);
    else
        task_finish(pool->sched, task, CLUSTER_EACTOR, blob_hold(pool->actor->death_message));
}

void actor_die(struct pool *pool, const char *cause)
{
    struct actor *actor = pool->actor;

    if (actor->dead)
        return;
    actor->dead = true;
    orphans_note_caller(pool, 0); /* it is no orphan any more */
    actor->death_message = blob_printf("actor '%s' is dead: %s",
                                       registry_at(actor->creation.call.function)->name, cause);
    forget_creation(pool);
    TAILQ_EACH (lease, lease, &pool->leases, link) {
        TAILQ_EACH (peer, peer, &lease->peers, in_lease) {
            peer_hang_up(peer, NULL);
            TAILQ_EACH (task, task, &peer->sent, link)
                refuse(pool, task);
        }
    }
    while (pool->queued)
        refuse(pool, queue_first(&pool->queue));
    pool_wake(pool);
}

static void construct(struct pool *pool)
{
    struct actor *actor = pool->actor;
    struct task *constructor = task_new(pool->sched, &actor->creation, pool);

    if (!constructor) {
        actor_die(pool, "the driver ran out of memory");
        return;
    }
    constructor->call.retries = UINT32_MAX; /* actor_lost() does the counting */
    pool_enqueue(pool, constructor, NULL, true);
}

int actor_create(struct sched *sched, const struct request *request, uint64_t maker)
{
    struct pool *pool;

    if (table_find(&sched->actors, request->call.actor))
        return fail(CLUSTER_EEXIST, "another actor drew the same id; try again");

    struct actor *actor =
        calloc(1, sizeof *actor + request->input_count * sizeof(cluster_future_t *));
    if (!actor)
        return fail_memory();

    int error = pool_new(sched, request->shape, &pool);
    if (error) {
        free(actor);
        return error;
    }
    actor->creation = (struct request){.call = request->call,
                                       .arg = blob_hold(request->arg),
                                       .inputs = actor->inputs,
                                       .input_count = request->input_count};
    for (size_t i = 0; i < request->input_count; i++)
        actor->inputs[i] = &task_hold(task_of(request->inputs[i]))->future;
    TAILQ_INIT(&actor->ran);
    actor->maker = maker;
    pool->actor = actor;
    pool->key.key = request->call.actor;
    table_insert(&sched->actors, &pool->key);
    construct(pool);
    return 0;
}

int actor_find(struct sched *sched, const struct call *call, struct pool **pool)
{
    struct entry *entry = table_find(&sched->actors, call->actor);
    struct pool *found = entry ? container_of(entry, struct pool, key) : NULL;

    if (!found || (found->actor->closing && call->kind != CALL_KILL))
        return fail(CLUSTER_ENOENT, "there is no such actor; it may have been destroyed");
    *pool = found;
    return 0;
}

void actor_free(struct pool *pool)
{
    pool->sched->orphans -= pool->actor->is_orphan;
    forget(pool);
    forget_creation(pool);
    blob_drop(pool->actor->death_message);
    free(pool->actor);
}

/* A call that is tried again goes first, but not before the constructor. */
static void enqueue(struct pool *pool, struct task *task, bool first)
{
    struct task *head = first ? queue_first(&pool->queue) : NULL;
    bool is_restarting = head && head->call.kind == CALL_CREATE;

    if (is_restarting)
        task_take(pool->sched, head);
    pool_enqueue(pool, task, NULL, first);
    if (is_restarting)
        pool_enqueue(pool, head, NULL, true);
}

void actor_accept(struct pool *pool, struct task *task, bool first)
{
    if (task->call.kind == CALL_KILL)
        actor_die(pool, "it was killed");
    if (task->call.kind == CALL_DESTROY)
        pool->actor->closing = true;
    if (pool->actor->dead)
        refuse(pool, task);
    else
        enqueue(pool, task, first);
}

void actor_task_retired(struct pool *pool, const struct task *task)
{
    if (task->call.kind == CALL_DESTROY || task->call.kind == CALL_KILL) {
        forget(pool);
        actor_die(pool, "it was destroyed");
    } else if (task->call.kind == CALL_CREATE && task->future.code) {
        actor_die(pool, future_message(&task->future));
    } else if (task->call.kind == CALL_CREATE && pool->actor->creation.call.restarts == 0) {
        forget_creation(pool);
    }
}

void actor_lost(struct pool *pool, const char *cause)
{
    struct actor *actor = pool->actor;

    if (actor->dead || pool->sched->phase != PHASE_RUNNING || pool->sched->failed)
        return;
    if (actor->creation.call.restarts == 0) {
        actor_die(pool, cause);
        return;
    }
    actor->creation.call.restarts--;
    if (!pool->queued || queue_first(&pool->queue)->call.kind != CALL_CREATE)
        construct(pool);
}

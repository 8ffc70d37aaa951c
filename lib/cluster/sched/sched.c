/* Each event, and the order in which what follows from it is done. */
#include "cluster/registry.h"
#include "cluster/sched/parts.h"

#include <stdlib.h>

#define DESTRUCTOR_TIMEOUT_NS (10 * NS_PER_SECOND)
#define FETCH_PATIENCE_NS (120 * NS_PER_SECOND)

int sched_new(const struct sched_config *config, struct sched **created)
{
    struct sched *sched = calloc(1, sizeof *sched);
    uint32_t functions = 0;

    while (registry_at(functions))
        functions++;
    if (!sched || !(sched->profiles = calloc(functions + 1, sizeof *sched->profiles))) {
        free(sched);
        return fail_memory();
    }
    for (uint32_t i = 0; i < functions; i++)
        TAILQ_INIT(&sched->profiles[i].unread);
    sched->config = *config;
    sched->deadline = sched->secure_all_at = NEVER;
    sched->ns_per_mib = NS_PER_MS; /* 10 Gbit/s, until a copy has been timed */
    TAILQ_INIT(&sched->all_hosts);
    TAILQ_INIT(&sched->pools);
    TAILQ_INIT(&sched->parked);
    TAILQ_INIT(&sched->bridged);
    TAILQ_INIT(&sched->unread);
    TAILQ_INIT(&sched->arrived);
    TAILQ_INIT(&sched->changed_objects);
    TAILQ_INIT(&sched->changed_hosts);
    TAILQ_INIT(&sched->woken_pools);
    *created = sched;
    return 0;
}

void sched_free(struct sched *sched)
{
    if (!sched)
        return;
    /* Actors hold their inputs, whose recipes hold other pools. */
    TAILQ_EACH (pool, pool, &sched->pools, link) {
        if (pool->actor)
            pool_free(pool);
    }
    sched_flush(sched);
    TAILQ_EACH (pool, pool, &sched->pools, link)
        pool_free(pool);
    TAILQ_EACH (host, host, &sched->all_hosts, link) {
        table_free(&host->copies);
        free(host->away);
        free(host);
    }

    struct table *tables[] = {&sched->hosts,  &sched->stores,  &sched->shapes,      &sched->actors,
                              &sched->leases, &sched->objects, &sched->python_calls};
    for (size_t i = 0; i < sizeof tables / sizeof(struct table *); i++)
        table_free(tables[i]);
    blob_drop(sched->nodes);
    blob_drop(sched->failure);
    outlook_free(&sched->outlook);
    free(sched->profiles);
    free(sched);
}

/* What only serves to read a finished result goes on while cluster_finalize() fetches those. */
static bool is_spared(const struct sched *sched, const struct task *task)
{
    return sched->phase == PHASE_FETCHING && !sched->failed &&
           (task->is_rebuild || task->call.kind == CALL_FETCH);
}

/* Ending one task may end others, so the lists are not walked while that is done. */
static struct task *gather(struct task *chain, struct sched *sched, struct task *task)
{
    task_take(sched, task);
    task->heap_child = chain;
    return task_hold(task);
}

static void fail_waiting_tasks(struct sched *sched, int code, struct blob *message)
{
    struct task *chain = NULL;

    TAILQ_EACH (task, task, &sched->bridged, link) {
        python_cancel(sched, task);
        chain = gather(chain, sched, task);
    }
    TAILQ_EACH (pool, pool, &sched->pools, link) {
        /* A constructor comes last, or its failure would give the calls behind it another cause. */
        while (pool->queued)
            chain = gather(chain, sched,
                           pool->queue.count ? queue_first(&pool->queue) : pool_any_task(pool));
        while (pool->actor && !TAILQ_EMPTY(&pool->actor->ran))
            chain = gather(chain, sched, TAILQ_FIRST(&pool->actor->ran));
    }
    while (!TAILQ_EMPTY(&sched->parked))
        chain = gather(chain, sched, TAILQ_FIRST(&sched->parked));
    for (struct task *task; (task = chain); task_drop(sched, task)) {
        chain = task->heap_child;
        task->heap_child = NULL;
        if (!is_spared(sched, task))
            task_finish(sched, task, code, blob_hold(message));
        else
            task_start(sched, task, true);
    }
}

static void fail_everything(struct sched *sched, int code, struct blob *message)
{
    TAILQ_EACH (host, host, &sched->all_hosts, link) {
        TAILQ_EACH (peer, peer, &host->peers, in_host)
            follow_release(peer);
    }
    fail_waiting_tasks(sched, code, message);
    TAILQ_EACH (host, host, &sched->all_hosts, link) {
        TAILQ_EACH (peer, peer, &host->peers, in_host) {
            for (struct task *task = TAILQ_BACK(task, &peer->sent, link); task;
                 task = TAILQ_BEFORE(task, &peer->sent, task, link)) {
                if (!is_spared(sched, task))
                    task_finish(sched, task, code, blob_hold(message));
            }
        }
    }
    sched_wake_by(sched, sched->now);
}

static void stop_stores(struct sched *sched)
{
    TAILQ_EACH (host, host, &sched->all_hosts, link)
        host_lose_store(host);
}

static void on_failure(struct sched *sched, const char *why)
{
    if (sched->failed)
        return;
    sched->failed = true;
    sched->failure = blob_printf("%s", why);
    fail_everything(sched, CLUSTER_ECLUSTER, sched->failure);
    stop_stores(sched);
}

static void enter_phase(struct sched *sched, enum phase phase, int64_t duration)
{
    struct blob *message = blob_printf("cancelled by cluster_finalize()");

    sched->phase = phase;
    sched->phase_ends_by = sched->now + duration;
    fail_everything(sched, CLUSTER_ECANCELED, message);
    blob_drop(message);
}

static void on_finalize(struct sched *sched)
{
    enter_phase(sched, PHASE_FETCHING, FETCH_PATIENCE_NS);
    unread_fetch_all(sched);
}

/* Fetching may take as long as it takes, but must not wait for ever for a worker. */
static bool is_fetching(const struct sched *sched)
{
    for (const struct entry *entry = NULL; (entry = table_next(&sched->objects, entry));) {
        const struct object *object = container_of(entry, struct object, id);
        const struct task *rebuild = object->recipe ? object->recipe->task : NULL;

        if (object->reading ||
            (rebuild && (rebuild->state == TASK_SENT || rebuild->state == TASK_FETCHING)))
            return true;
    }
    return false;
}

static void advance_closing(struct sched *sched)
{
    if (sched->phase == PHASE_FETCHING && sched->now >= sched->phase_ends_by && is_fetching(sched))
        sched->phase_ends_by = sched->now + FETCH_PATIENCE_NS;
    if (sched->phase == PHASE_FETCHING && (!sched->fetches || sched->now >= sched->phase_ends_by))
        enter_phase(sched, PHASE_CLOSING, DESTRUCTOR_TIMEOUT_NS);
    if (sched->phase == PHASE_FETCHING)
        sched_wake_by(sched, sched->phase_ends_by);
    /* A destructor may still read what its actor has kept. */
    if (sched->phase == PHASE_CLOSING && !sched->leases.count)
        stop_stores(sched);
}

static void follow_nodes(struct sched *sched)
{
    TAILQ_EACH (pool, pool, &sched->pools, link)
        pool_nodes_changed(pool);
    python_nodes_changed(sched);
}

static void on_tick(struct sched *sched)
{
    sched->deadline = NEVER;
    advance_closing(sched);
    if (hosts_give_up_away(sched))
        follow_nodes(sched);
    orphans_tick(sched);
    TAILQ_EACH (pool, pool, &sched->pools, link)
        pool_rebalance(pool);
    TAILQ_EACH (host, host, &sched->all_hosts, link)
        host_tick(host);
    if (sched->now >= sched->secure_all_at) {
        sched->secure_all_at = NEVER;
        for (struct entry *entry = NULL; (entry = table_next(&sched->objects, entry));)
            object_changed(container_of(entry, struct object, id));
    }
    sched_wake_by(sched, sched->secure_all_at);
}

static int on_nodes(struct sched *sched, const struct event *event)
{
    struct outlook outlook = *event->outlook;

    blob_hold(outlook.groups);
    blob_hold(outlook.sizes);
    blob_hold(outlook.draining);
    outlook_free(&sched->outlook);
    sched->outlook = outlook;

    struct blob *before = sched->nodes;
    sched->nodes = blob_hold(event->blob);

    int error = hosts_follow_nodes(sched, event->text);
    blob_drop(before);
    follow_nodes(sched);
    return error;
}

static int on_submit(struct sched *sched, struct event *event)
{
    struct task *task;
    int error = task_admit(sched, event->request, NULL, &task);

    if (error)
        return error;
    event->future = &task->future;
    task_start(sched, task, false);
    if (event->request->call.kind == CALL_FETCH)
        unread_asked_for(sched, task_of(event->request->inputs[0]));
    return 0;
}

static void on_release(struct sched *sched, struct task *task)
{
    task->is_held = false;
    if (task->state == TASK_DONE)
        unread_released(sched, task);
    else if (task->call.kind == CALL_FETCH)
        task_cancel(sched, task);
    task_drop(sched, task);
}

static int on_worker_came(struct sched *sched, struct event *event)
{
    struct lease *lease = lease_find(sched, event->id);

    if (!lease || !lease->expected)
        return fail(CLUSTER_ESTATE, "the worker is no longer wanted");

    int error = peer_open(lease, event->connection, event->text, &event->peer);
    if (error)
        lease_fail(lease, cluster_last_error());
    return error;
}

static int on_store_event(struct sched *sched, const struct event *event)
{
    struct host *host = host_of_store(sched, event->id);

    if (!host || (event->kind == EVENT_STORE_CAME && host->connection))
        return fail(CLUSTER_ESTATE, "the store is no longer wanted");
    if (event->kind == EVENT_STORE_CAME)
        host->connection = event->connection;
    else if (event->kind == EVENT_SEGMENT)
        rooms_segment_came(host, event->segment, event->text);
    else if (event->kind == EVENT_STORE_GONE)
        host_store_failed(host);
    else if (!host->connection || !host_handle(host, event->frame))
        return fail(CLUSTER_EINVAL, "a corrupt frame arrived");
    return 0;
}

int sched_step(struct sched *sched, struct event *event)
{
    struct lease *lease;
    struct object *object;

    sched->now = later(sched->now, event->now);
    switch (event->kind) {
    case EVENT_SUBMIT:
        return on_submit(sched, event);
    case EVENT_CANCEL:
        task_cancel(sched, task_of(event->future));
        break;
    case EVENT_RELEASE:
        on_release(sched, task_of(event->future));
        break;
    case EVENT_FINALIZE:
        on_finalize(sched);
        break;
    case EVENT_TICK:
        on_tick(sched);
        break;
    case EVENT_NODES:
        return on_nodes(sched, event);
    case EVENT_FAILED:
        on_failure(sched, event->text);
        break;
    case EVENT_LEASE_ENDED:
        if ((lease = lease_find(sched, event->id)))
            lease_fail(lease, event->text);
        break;
    case EVENT_PYTHON_DONE:
        python_done(sched, event);
        break;
    case EVENT_PYTHON_READ:
        if ((object = object_find(sched, event->id)) && object->is_reading_ray)
            object_was_read(object, event->code, event->blob);
        break;
    case EVENT_WORKER_CAME:
        return on_worker_came(sched, event);
    case EVENT_WORKER_SAID:
        return peer_handle(event->peer, event->frame)
                   ? 0
                   : fail(CLUSTER_EINVAL, "a corrupt frame arrived");
    case EVENT_WORKER_GONE:
        peer_lost(event->peer, event->text);
        break;
    case EVENT_SEGMENT:
    case EVENT_STORE_CAME:
    case EVENT_STORE_SAID:
    case EVENT_STORE_GONE:
        return on_store_event(sched, event);
    }
    return 0;
}

/* Tasks are sent last, when all that can be ready is, and the room of what is freed can be theirs.
 */
static bool flush_one(struct sched *sched)
{
    struct edge *edge = TAILQ_FIRST(&sched->arrived);
    struct object *object = TAILQ_FIRST(&sched->changed_objects);
    struct host *host = TAILQ_FIRST(&sched->changed_hosts);
    struct pool *pool = TAILQ_FIRST(&sched->woken_pools);

    if (edge) {
        edge_arrived(sched, edge);
    } else if (object) {
        TAILQ_UNLINK(&sched->changed_objects, object, changed);
        object_review(object);
    } else if (host) {
        TAILQ_UNLINK(&sched->changed_hosts, host, changed);
        host_review(host);
    } else if (pool) {
        pool_dispatch(pool);
    }
    return edge || object || host || pool;
}

void sched_flush(struct sched *sched)
{
    while (flush_one(sched))
        continue;
}

int64_t sched_deadline(const struct sched *sched)
{
    return sched->deadline;
}

bool sched_is_closed(const struct sched *sched)
{
    return sched->phase == PHASE_CLOSING && !sched->leases.count && !sched->stores.count;
}

size_t sched_result_size(const cluster_future_t *future)
{
    const struct task *task = container_of(future, struct task, future);

    return task->object ? task->object->size : blob_size(future->value);
}

/* What must hold between events. It recounts what the rest keeps up to date as it goes. */
#include "cluster/sched/parts.h"

#define REQUIRE(condition, what)                                                                   \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return what;                                                                           \
    } while (0)

#define CHECK(call)                                                                                \
    do {                                                                                           \
        const char *broken = call;                                                                 \
        REQUIRE(!broken, broken);                                                                  \
    } while (0)

static const char *check_waiting(const struct task *task)
{
    uint32_t waiting = 0;

    for (size_t i = 0; i < task->input_count; i++) {
        const struct edge *edge = &task->inputs[i];

        waiting += edge->list != NULL;
        REQUIRE(!edge->input || edge->list || task->future.finished,
                "an input is neither made nor awaited");
        REQUIRE(!edge->value.object || edge->value.object->users, "a task's input has been freed");
    }
    REQUIRE(task->is_securing || task->missing == waiting, "a task miscounts what it lacks");
    REQUIRE(task->state == TASK_SENT || !task->future.finished, "a finished task is still waiting");
    return NULL;
}

static const char *check_tasks(const struct task_list *tasks, size_t *count)
{
    *count = 0;
    TAILQ_EACH (task, task, tasks, link) {
        ++*count;
        CHECK(check_waiting(task));
    }
    return NULL;
}

static uint64_t granted_bytes(const struct extent *grants)
{
    uint64_t bytes = 0;

    for (; grants; grants = grants->next_grant)
        bytes += grants->size;
    return bytes;
}

static uint64_t bytes_with_users(const struct host *host)
{
    uint64_t bytes = 0;

    for (const struct entry *entry = NULL; (entry = table_next(&host->copies, entry));) {
        const struct extent *extent = container_of(entry, struct copy, key)->extent;

        bytes += extent ? extent->size : 0;
    }
    TAILQ_EACH (extent, extent, &host->quarantine, link)
        bytes += extent->size;
    TAILQ_EACH (peer, peer, &host->peers, in_host) {
        bytes += granted_bytes(peer->grants);
        TAILQ_EACH (task, task, &peer->sent, link)
            bytes += granted_bytes(task->grants);
    }
    return bytes;
}

static const char *check_host(const struct host *host)
{
    uint64_t used = 0;

    TAILQ_EACH (segment, segment, &host->space.segments, link) {
        uint64_t end = 0, used_before = used;
        bool was_free = false;

        TAILQ_EACH (extent, extent, &segment->extents, in_segment) {
            REQUIRE(extent->offset == end, "extents overlap, or leave a gap");
            REQUIRE(!was_free || !extent->is_free, "free extents have not been joined");
            end += extent->size;
            used += extent->is_free ? 0 : extent->size;
            was_free = extent->is_free;
        }
        REQUIRE(end == segment->file.size, "extents do not cover their segment");
        REQUIRE((used == used_before) == (segment->empty_since != 0),
                "a segment is wrongly taken for empty");
    }
    REQUIRE(used == bytes_with_users(host), "room in a store has no user, or two");
    REQUIRE(TAILQ_EMPTY(&host->rooms) || host->state == STORE_STARTING || host->growth.size,
            "a wish for room waits for nothing");
    return NULL;
}

static const char *check_object(const struct object *object)
{
    bool is_busy = object->is_reading_ray;

    TAILQ_EACH (copy, copy, &object->copies, link) {
        unsigned readers = object->reading == copy;

        TAILQ_EACH (copy, other, &object->copies, link)
            readers += other->source == copy;
        REQUIRE(readers == copy->readers, "a copy miscounts its readers");
        REQUIRE(object->users || readers || copy->state == COPY_FILLING,
                "a copy that nothing needs is kept");
        is_busy |= readers || copy->state == COPY_FILLING;
    }
    REQUIRE(object->users || object->mentions || is_busy, "an object that nothing needs is kept");
    REQUIRE(!object->users || object_exists(object) || is_busy || object->code || object->owner ||
                (object->recipe && object->recipe->task),
            "an object is needed, and nothing will bring it back");
    return NULL;
}

static const char *check_lease(const struct lease *lease)
{
    unsigned running = 0;
    size_t count;

    TAILQ_EACH (peer, peer, &lease->peers, in_lease) {
        CHECK(check_tasks(&peer->followers, &count));
        CHECK(check_tasks(&peer->sent, &count));
        REQUIRE(count == peer->sent_count, "a worker's tasks are miscounted");
        REQUIRE(count || !peer->sent_bytes, "a worker's bytes are miscounted");
        REQUIRE(!TAILQ_LINKED(peer, idle) || (!count && peer->state == PEER_WORKING),
                "a busy worker is listed as idle");
        running += count && peer->state == PEER_WORKING;
    }
    REQUIRE(running == lease->running, "a lease miscounts its running tasks");
    REQUIRE(!lease->lent || !running, "a lease is lent and in use");
    return NULL;
}

static const char *check_pool(const struct pool *pool)
{
    size_t queued = pool->queue.count, working = 0, count;

    CHECK(check_tasks(&pool->queue.plain, &count));
    TAILQ_EACH (lane, lane, &pool->all_lanes, link) {
        queued += lane->ready.count + lane->unfetched.count;
        working += lane->working;
        REQUIRE(!lane->idle_count || !lane->ready.count, "a task waits beside an idle worker");
    }
    REQUIRE(queued == pool->queued && working == pool->workers.working, "a pool is miscounted");
    REQUIRE(pool->actor || !pool->queue.count || TAILQ_EMPTY(&pool->spare_lanes),
            "a task waits while a worker is idle");
    TAILQ_EACH (lease, lease, &pool->leases, link)
        CHECK(check_lease(lease));
    return NULL;
}

const char *sched_check(const struct sched *sched)
{
    uint64_t ahead_bytes = 0;
    size_t count;

    CHECK(check_tasks(&sched->parked, &count));
    TAILQ_EACH (task, task, &sched->parked, link)
        REQUIRE(task->missing, "a task is parked, and lacks nothing");
    TAILQ_EACH (pool, pool, &sched->pools, link)
        CHECK(check_pool(pool));
    TAILQ_EACH (host, host, &sched->all_hosts, link)
        CHECK(check_host(host));
    for (const struct entry *entry = NULL; (entry = table_next(&sched->objects, entry));) {
        const struct object *object = container_of(entry, struct object, id);

        CHECK(check_object(object));
        ahead_bytes += object->is_ahead ? object->size : 0;
    }
    REQUIRE(ahead_bytes == sched->ahead_bytes, "what has been read ahead is miscounted");
    REQUIRE(ahead_bytes <= MOST_READ_AHEAD, "too much has been read ahead");
    return NULL;
}

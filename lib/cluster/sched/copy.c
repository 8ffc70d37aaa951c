/* An object's copy on one host, and where it is filled from. */
#include "cluster/sched/parts.h"

#include <stdlib.h>

#define LATENCY_NS (200 * NS_PER_US)
#define FULL_NS (10 * NS_PER_SECOND)
#define FIRST_UNREACHABLE_NS (30 * NS_PER_SECOND)
#define LONGEST_UNREACHABLE_NS (3600 * NS_PER_SECOND)

enum {
    MIB = 1 << 20,
    MOST_READERS = 2 /* of one copy, so that an object that all hosts want spreads as a tree */
};

int64_t copy_ns(const struct sched *sched, uint64_t bytes)
{
    return LATENCY_NS + (int64_t)((double)bytes / MIB * (double)sched->ns_per_mib);
}

struct copy *copy_find(const struct object *object, const struct host *host)
{
    struct entry *entry = table_find(&host->copies, object->id.key);

    return entry ? container_of(entry, struct copy, key) : NULL;
}

struct copy *copy_ready(const struct object *object, const struct host *host)
{
    struct copy *copy = copy_find(object, host);

    return copy && copy->state == COPY_READY ? copy : NULL;
}

struct copy *copy_new(struct object *object, struct host *host, struct extent *filled)
{
    struct copy *copy = calloc(1, sizeof *copy);

    if (!copy)
        return NULL;
    copy->key.key = object->id.key;
    copy->object = object;
    copy->host = host;
    copy->extent = filled;
    copy->state = filled ? COPY_READY : COPY_UNPLACED;
    copy->room = (struct room){.wanted = {0, footprint(object->size), footprint(object->size)},
                               .copy = copy};
    TAILQ_INIT(&copy->waiters);
    TAILQ_INSERT_TAIL(&object->copies, copy, link);
    object->copy_count++;
    table_insert(&host->copies, &copy->key);
    if (!filled)
        room_ask(host, &copy->room);
    return copy;
}

static void leave_source(struct copy *copy)
{
    if (copy->source) {
        copy->source->readers--;
        host_changed(copy->source->host);
    }
    copy->source = NULL;
}

/* Those that were being filled from it are told so, lest they wait for a node that is silent. */
static void leave_readers(struct copy *copy)
{
    struct object *object = copy->object;

    if (object->reading == copy)
        object->reading = NULL;
    TAILQ_EACH (copy, reader, &object->copies, link) {
        if (reader->source != copy)
            continue;
        reader->source = NULL;
        reader->lost_source = true;
        host_send(reader->host, FRAME_FORGET_STORE, &copy->host->key.key, sizeof(uint64_t), NULL);
    }
}

void copy_free(struct copy *copy)
{
    struct object *object = copy->object;
    struct host *host = copy->host;

    leave_source(copy);
    if (copy->readers)
        leave_readers(copy);
    edges_wake(object->sched, &copy->waiters);
    TAILQ_UNLINK(&host->rooms, &copy->room, link);
    if (copy->extent)
        room_free(host, copy->extent, object->lingers);
    table_remove(&host->copies, &copy->key);
    TAILQ_REMOVE(&object->copies, copy, link);
    object->copy_count--;
    object_changed(object);
    free(copy);
}

static void refuse(struct copy *copy, int code, const char *why)
{
    struct sched *sched = copy->host->sched;
    struct object *object = copy->object;

    copy->host->avoided_until = sched->now + FULL_NS;
    edges_fail(sched, &copy->waiters, code, why);
    /* With nowhere else to try, the store's own reason says most. */
    if (object->is_awaited && (copy->host == sched->home || !copy_source(object, false)))
        task_finish(sched, object->owner, code,
                    blob_printf("%s cannot be kept: %s", task_title(object->owner), why));
    copy_free(copy);
}

void copy_grant(struct copy *copy, struct extent *extent, const char *failure)
{
    if (failure) {
        refuse(copy, CLUSTER_ENOMEM, failure);
    } else if (!extent) {
        copy_free(copy);
    } else {
        copy->extent = extent;
        copy->state = COPY_EMPTY;
        object_changed(copy->object);
    }
}

/* The driver's node is spared, since its link also carries every task. */
static unsigned burden(const struct copy *copy)
{
    return 2 * copy->readers + (copy->host == copy->host->sched->home);
}

struct copy *copy_source(const struct object *object, bool for_store)
{
    struct copy *home = copy_ready(object, object->sched->home), *best = NULL;

    if (home && !for_store)
        return home;
    TAILQ_EACH (copy, copy, &object->copies, link) {
        if (copy->state == COPY_READY && (!best || burden(copy) < burden(best)) &&
            (!for_store || object->sched->now >= copy->host->unreachable_until))
            best = copy;
    }
    return best;
}

static void fill_from_store(struct copy *copy, struct copy *source, struct place to)
{
    struct copy_order order = {copy->key.key, source->host->key.key, source->host->contact,
                               extent_place(source->extent, to.size), to};

    copy->source = source;
    source->readers++;
    host_send(copy->host, FRAME_COPY, &order, sizeof order, NULL);
}

static bool is_being_written(const struct object *object)
{
    TAILQ_EACH (copy, copy, &object->copies, link) {
        if (copy->state == COPY_FILLING && !copy->source &&
            object->sched->now >= copy->host->unreachable_until)
            return true;
    }
    return false;
}

bool copy_fill(struct copy *copy)
{
    struct object *object = copy->object;
    struct copy *source = copy_source(object, true);
    struct input input = {object->id.key, extent_place(copy->extent, object->size)};

    if (source ? source->readers >= MOST_READERS : is_being_written(object))
        return true;
    if (source)
        fill_from_store(copy, source, input.place);
    else if (object->bytes)
        host_send(copy->host, FRAME_WRITE, &input, sizeof input, object->bytes);
    else if (object->in_ray)
        sched_order(object->sched, (struct order){ORDER_PYTHON_STORE, copy->host->key.key,
                                                  object->id.key, .place = input.place});
    else
        return false;
    copy->state = COPY_FILLING;
    copy->filling_since = object->sched->now;
    return true;
}

/* Where a firewall parts the stores, their copies go through the driver. */
static void mark_unreachable(struct host *host)
{
    if (host->sched->now < host->unreachable_until)
        return;
    host->unreachable_ns =
        sooner(later(2 * host->unreachable_ns, FIRST_UNREACHABLE_NS), LONGEST_UNREACHABLE_NS);
    host->unreachable_until = host->sched->now + host->unreachable_ns;
}

static void record_speed(struct sched *sched, uint64_t bytes, int64_t ns)
{
    if (bytes >= MIB && ns > 0 && ns < 3600 * NS_PER_SECOND)
        sched->ns_per_mib += (ns / (int64_t)(bytes / MIB) - sched->ns_per_mib) / 8;
}

/* CLUSTER_ECLUSTER is the source's fault, and any other code is the store's own. */
void copy_filled(struct copy *copy, const struct outcome *outcome, const char *message)
{
    struct object *object = copy->object;
    struct copy *source = copy->source;
    bool lost_source = copy->lost_source;

    observe_transfer(object,
                     source          ? source->host->name
                     : lost_source   ? "?"
                     : object->bytes ? "driver"
                                     : "Python",
                     copy->host, copy->filling_since, outcome->code);
    leave_source(copy);
    copy->lost_source = false;
    copy->state = outcome->code || lost_source ? COPY_EMPTY : COPY_READY;
    object_changed(object);
    if (copy->state == COPY_READY) {
        edges_wake(object->sched, &copy->waiters);
        if (source)
            record_speed(object->sched, object->size, outcome->run_ns);
    } else if (outcome->code && outcome->code != CLUSTER_ECLUSTER) {
        refuse(copy, outcome->code, message);
    } else if (source) {
        mark_unreachable(source->host);
    } else if (!lost_source && object->in_ray) {
        sched_order(object->sched, (struct order){ORDER_PYTHON_FORGET, .object = object->id.key});
        object->in_ray = object->is_exported = false;
    }
}

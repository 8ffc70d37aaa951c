/*
 * A large result's life. It is kept while anything needs it, in enough places to outlast a node,
 * and if it is lost all the same, its task runs again.
 */
#include "cluster/sched/parts.h"

#include <stdlib.h>

#define RETRY_NS (10 * NS_PER_SECOND)

struct object *object_new(struct sched *sched, uint64_t id, uint64_t size)
{
    struct object *object = calloc(1, sizeof *object);

    if (!object)
        return NULL;
    object->id.key = id ? id : ++sched->last_id;
    object->sched = sched;
    object->size = size;
    object->users = 1;
    TAILQ_INIT(&object->copies);
    TAILQ_INIT(&object->waiters);
    table_insert(&sched->objects, &object->id);
    return object;
}

struct object *object_find(const struct sched *sched, uint64_t id)
{
    struct entry *entry = table_find(&sched->objects, id);

    return entry ? container_of(entry, struct object, id) : NULL;
}

void object_changed(struct object *object)
{
    TAILQ_ENLIST(&object->sched->changed_objects, object, changed);
}

static bool has_copy(const struct object *object, enum copy_state state)
{
    TAILQ_EACH (copy, copy, &object->copies, link) {
        if (copy->state == state)
            return true;
    }
    return false;
}

bool object_exists(const struct object *object)
{
    return object->bytes || object->in_ray || has_copy(object, COPY_READY);
}

bool object_is_home(const struct object *object)
{
    return (object->bytes && object->wants_bytes) || copy_ready(object, object->sched->home);
}

/* With `coming`, copies that are not yet filled count too. */
static bool has_enough_copies(const struct object *object, bool coming)
{
    size_t lacking = object->recipe ? 1 : 2;

    TAILQ_EACH (copy, copy, &object->copies, link) {
        if ((copy->state != COPY_READY && !coming) || host_is_leaving(copy->host))
            continue;
        if (copy->host == object->sched->home || (!object->is_put && --lacking == 0))
            return true;
    }
    return false;
}

bool object_is_safe(const struct object *object)
{
    return (object->bytes && object->wants_bytes) || has_enough_copies(object, false);
}

/* For now: whoever asks for it next may have better luck. */
static void refuse(struct object *object, int code, const char *why)
{
    struct sched *sched = object->sched;

    object->wants_bytes = object->wants_bytes && object->bytes;
    edges_fail(sched, &object->waiters, code, why);
    TAILQ_EACH (copy, copy, &object->copies, link) {
        if (copy->state < COPY_FILLING) {
            edges_fail(sched, &copy->waiters, code, why);
            copy_free(copy);
        }
    }
    if (object->is_awaited)
        task_finish(sched, object->owner, code,
                    blob_printf("%s cannot be kept: %s", task_title(object->owner), why));
    TAILQ_UNLINK(&sched->changed_objects, object, changed);
    if (!object->users)
        object_changed(object);
}

void object_fail(struct object *object, int code, const char *why)
{
    object->code = code;
    blob_drop(object->message);
    object->message = blob_printf("%s", why);
    edges_wake(object->sched, &object->waiters);
}

static void forget_in_ray(struct object *object)
{
    if (object->in_ray || object->is_exported)
        sched_order(object->sched, (struct order){ORDER_PYTHON_FORGET, .object = object->id.key});
    object->in_ray = object->is_exported = false;
}

void object_was_read(struct object *object, int code, struct blob *payload)
{
    bool was_from_ray = object->is_reading_ray;

    observe_transfer(object, object->reading ? object->reading->host->name : "Python", NULL,
                     object->reading_since, code);
    if (object->reading) {
        object->reading->readers--;
        host_changed(object->reading->host);
    }
    object->reading = NULL;
    object->is_reading_ray = false;
    object_changed(object);
    if (!code && blob_size(payload) == object->size) {
        blob_drop(object->bytes);
        object->bytes = blob_hold(payload);
        edges_wake(object->sched, &object->waiters);
    } else if (was_from_ray && code != CLUSTER_ENOMEM) {
        forget_in_ray(object);
    } else if (object->is_reading_ahead) {
        unread_give_up(object);
    } else {
        refuse(object, code ? code : CLUSTER_ESYSTEM,
               payload && code ? payload->bytes : "it cannot be read");
    }
}

static void read_into_driver(struct object *object)
{
    if (object->bytes || object->reading || object->is_reading_ray)
        return;
    object->reading_since = object->sched->now;
    object->is_reading_ahead = object->is_ahead;
    if ((object->reading = copy_source(object, false))) {
        struct input wanted = {object->id.key, extent_place(object->reading->extent, object->size)};

        object->reading->readers++;
        host_send(object->reading->host, FRAME_READ, &wanted, sizeof wanted, NULL);
    } else {
        object->is_reading_ray = true;
        sched_order(object->sched, (struct order){ORDER_PYTHON_READ, .object = object->id.key});
    }
}

static bool can_take_copy(const struct object *object, const struct host *host)
{
    return !host_is_leaving(host) && host_can_store(host) && !copy_find(object, host) &&
           (object->sched->now >= host->avoided_until ||
            (object->is_awaited && host == host->sched->home));
}

/* A node that is in use is better than an idle one, which the copy would keep from leaving. */
static int merit(const struct host *host)
{
    if (host == host->sched->home || !host->node || !resources_get(&host->node->resources, "CPU"))
        return host == host->sched->home;
    return host->state == STORE_NONE && TAILQ_EMPTY(&host->peers) ? 2 : 3;
}

/* Each host prefers the next, so that the copies are spread as the originals are. */
static struct host *host_for_copy(const struct object *object)
{
    struct sched *sched = object->sched;
    struct host *start =
        TAILQ_EMPTY(&object->copies) ? sched->home : TAILQ_FIRST(&object->copies)->host;
    struct host *host = start, *best = NULL;

    if (object->is_put)
        return can_take_copy(object, sched->home) ? sched->home : NULL;
    do {
        host = TAILQ_NEXT(host, link) ? TAILQ_NEXT(host, link) : TAILQ_FIRST(&sched->all_hosts);
        if (can_take_copy(object, host) && merit(host) > (best ? merit(best) : 0))
            best = host;
    } while (host != start && !(best && merit(best) == 3));
    return best;
}

static void secure(struct object *object)
{
    struct sched *sched = object->sched;

    if (object->wants_bytes || has_enough_copies(object, true))
        return;

    /* A result that the program is waiting to read is about to be in the driver anyway. */
    bool is_wanted = object->owner && object->owner->object == object && !object->is_put &&
                     object->owner->future.is_wanted;
    if (!is_wanted && unread_claim(object))
        return;

    struct host *host = is_wanted ? NULL : host_for_copy(object);
    if (host && copy_new(object, host, NULL))
        return;
    if (is_wanted || !host_can_store(sched->home)) {
        object->wants_bytes = true;
    } else if (object->is_awaited) {
        refuse(object, CLUSTER_ENOMEM,
               "no other node has room for it, in its store or on its disk");
    } else {
        sched->secure_all_at = sooner(sched->secure_all_at, sched->now + RETRY_NS);
        sched_wake_by(sched, sched->secure_all_at);
    }
}

static void on_safe(struct object *object)
{
    struct task *owner = object->owner;

    if (!object->is_awaited)
        return;
    object->is_awaited = false;
    if (--owner->missing == 0)
        task_ran(object->sched, owner);
}

static void recover(struct object *object)
{
    struct sched *sched = object->sched;
    struct task *owner = object->owner;

    if (has_copy(object, COPY_FILLING) || object->is_reading_ray)
        return; /* its answer comes first */

    /* Tasks that had been promised it are placed again, once it has been made again. */
    TAILQ_EACH (copy, copy, &object->copies, link)
        copy_free(copy);
    edges_wake(sched, &object->waiters);
    if (object->code || (!owner && object->recipe && object->recipe->task))
        return;
    if (owner && owner->state == TASK_RAN && !(owner->missing && !owner->is_securing))
        task_charge(sched, owner, "its result was lost with its node's store");
    else if (owner)
        owner->is_spoiled = true;
    else if (sched->failed)
        object_fail(object, CLUSTER_ECLUSTER, blob_bytes(sched->failure));
    else if (object->recipe && sched->phase != PHASE_CLOSING)
        recipe_run(sched, object->recipe);
    else
        object_fail(object, CLUSTER_ECRASHED, "a result was lost, with every node that had a copy");
}

static void let_go(struct object *object)
{
    struct sched *sched = object->sched;

    TAILQ_EACH (copy, copy, &object->copies, link) {
        if (copy->state != COPY_FILLING && !copy->readers)
            copy_free(copy);
    }
    blob_drop(object->bytes);
    object->bytes = NULL;
    object->wants_bytes = false;
    unread_settle(object);
    forget_in_ray(object);
    TAILQ_UNLINK(&sched->changed_objects, object, changed);
    if (object->copy_count || object->mentions || object->is_reading_ray)
        return;
    if (object->recipe) {
        object->recipe->objects[object->output] = NULL;
        recipe_drop(sched, object->recipe);
    }
    table_remove(&sched->objects, &object->id);
    blob_drop(object->message);
    free(object);
}

/* Bytes that were only passing through the driver go once the stores have them. */
static void fill_copies(struct object *object)
{
    bool needs_bytes = object->wants_bytes, is_moving = false;

    TAILQ_EACH (copy, copy, &object->copies, link) {
        is_moving |= copy->state != COPY_READY;
        if (copy->state == COPY_EMPTY && !copy_fill(copy))
            needs_bytes = true;
    }
    if (needs_bytes) {
        read_into_driver(object);
    } else if (object->bytes && !is_moving && has_enough_copies(object, false)) {
        blob_drop(object->bytes);
        object->bytes = NULL;
    }
    if (object->in_ray && !is_moving && (object->bytes || has_copy(object, COPY_READY)))
        forget_in_ray(object);
}

void object_review(struct object *object)
{
    if (!object->users) {
        let_go(object);
    } else if (!object_exists(object)) {
        recover(object);
    } else {
        if (!object->owner || object->is_awaited)
            secure(object);
        fill_copies(object);
        if (object_is_safe(object))
            on_safe(object);
    }
}

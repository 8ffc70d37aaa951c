/* A node's store: it is started when it is first needed, and stopped when its node is to leave. */
#include "cluster/sched/parts.h"
#include "util/hash.h"

#include <stdlib.h>

#define START_TIMEOUT_NS (120 * NS_PER_SECOND)
#define AWAY_NS (60 * NS_PER_SECOND)
#define STORELESS_NS (30 * NS_PER_SECOND)
#define SUSPECT_NS (60 * NS_PER_SECOND)
#define UNUSED_NS NS_PER_SECOND /* without workers for so long, a node may be wanted back */
#define INSPECT_NS (250 * NS_PER_MS)

struct host *host_named(struct sched *sched, const char *name)
{
    size_t length = strnlen(name, CLUSTER_MAX_NAME);
    uint64_t key = hash_bytes(HASH_SEED, name, length);

    for (struct entry *entry; (entry = table_find(&sched->hosts, key)); key++) {
        struct host *host = container_of(entry, struct host, id);

        if (strncmp(host->name, name, CLUSTER_MAX_NAME) == 0)
            return host;
    }

    struct host *host = calloc(1, sizeof *host);
    if (!host)
        return NULL;
    host->id.key = key;
    host->sched = sched;
    host->number = sched->hosts.count + 1;
    host->clock_offset = NEVER;
    memcpy(host->name, name, length);
    TAILQ_INIT(&host->peers);
    TAILQ_INIT(&host->quarantine);
    TAILQ_INIT(&host->rooms);
    table_insert(&sched->hosts, &host->id);
    TAILQ_INSERT_TAIL(&sched->all_hosts, host, link);
    space_init(&host->space);
    observe_host(host);
    return host;
}

struct host *host_of_store(const struct sched *sched, uint64_t id)
{
    struct entry *entry = table_find(&sched->stores, id);

    return entry ? container_of(entry, struct host, key) : NULL;
}

void host_changed(struct host *host)
{
    TAILQ_ENLIST(&host->sched->changed_hosts, host, changed);
}

bool host_is_leaving(const struct host *host)
{
    return !host->node && host != host->sched->home;
}

/* Ray starts nothing on a node that drains. */
static bool can_start_store(const struct host *host)
{
    const struct sched *sched = host->sched;

    return host->node && !sched->outlook.ending && !sched->failed && sched->phase != PHASE_CLOSING;
}

bool host_can_store(const struct host *host)
{
    return host->state != STORE_NONE ||
           (can_start_store(host) && host->sched->now >= host->storeless_until);
}

void host_send(const struct host *host, enum frame_kind kind, const void *body, size_t size,
               struct blob *payload)
{
    host->sched->config.effects->send(host->connection, kind, body, size, payload);
}

static void review_copies(const struct host *host)
{
    for (const struct entry *entry = NULL; (entry = table_next(&host->copies, entry));)
        object_changed(container_of(entry, struct copy, key)->object);
}

static void forget_away(struct host *host)
{
    free(host->away);
    host->away = NULL;
}

bool hosts_away_fit(const struct sched *sched, const struct shape *shape)
{
    TAILQ_EACH (host, host, &sched->all_hosts, link) {
        if (host->away && (shape->node[0] || !host->is_replaceable) &&
            node_slots(host->away, shape))
            return true;
    }
    return false;
}

bool hosts_give_up_away(struct sched *sched)
{
    bool has_given_up = false;

    TAILQ_EACH (host, host, &sched->all_hosts, link) {
        if (host->away && sched->now >= host->away_until) {
            forget_away(host);
            has_given_up = true;
        }
        sched_wake_by(sched, host->away ? host->away_until : NEVER);
    }
    return has_given_up;
}

/* An idle node of a pool leaves too quickly for its drain to be seen, and the pool can add another.
 */
static bool is_replaceable(const struct sched *sched, const struct node *node)
{
    struct shape shape = {0};

    return !resources_set(&shape.needs, "CPU",
                          (double)resources_get(&node->resources, "CPU") / UNITS) &&
           !resources_set(&shape.needs, "GPU",
                          (double)resources_get(&node->resources, "GPU") / UNITS) &&
           outlook_slots(&sched->outlook, &shape, 0) > 0;
}

/* One that was in the last list, and has neither stayed nor begun to drain, is away. */
static void note_absence(struct host *host)
{
    struct sched *sched = host->sched;

    if (host->node || outlook_is_draining(&sched->outlook, host->name)) {
        forget_away(host);
    } else if (host->last_node && (host->away = malloc(sizeof *host->away))) {
        *host->away = *host->last_node;
        host->is_replaceable = is_replaceable(sched, host->away);
        host->away_until = sched->now + AWAY_NS;
    }
    host->last_node = host->node;
}

/* A quarter of the object store is left for Python, whose objects cannot push ours out. */
int hosts_follow_nodes(struct sched *sched, const char *home)
{
    size_t count;
    const struct node *nodes = sched_nodes(sched, &count);
    int error = 0;

    TAILQ_EACH (host, host, &sched->all_hosts, link)
        host->node = NULL;
    if (!sched->home && !(sched->home = host_named(sched, home)))
        return fail_memory();
    for (size_t i = 0; i < count; i++) {
        struct host *host = host_named(sched, nodes[i].name);

        if (!host) {
            error = fail_memory();
            continue;
        }
        host->node = &nodes[i];
        host->memory_limit =
            (uint64_t)(resources_get(&nodes[i].resources, STORE_RESOURCE) / UNITS) / 4 * 3;
    }
    TAILQ_EACH (host, host, &sched->all_hosts, link) {
        note_absence(host);
        if (host->state == STORE_STARTING && !can_start_store(host))
            host_lose_store(host);
        else if (host_is_leaving(host))
            review_copies(host);
    }
    sched_wake_by(sched, sched->now);
    return error;
}

void host_lose_store(struct host *host)
{
    struct sched *sched = host->sched;

    if (host->state == STORE_NONE)
        return;
    if (host->state == STORE_STARTING)
        host->storeless_until = sched->now + STORELESS_NS;
    if (host->connection)
        sched->config.effects->hang_up(host->connection, NULL);
    sched_order(sched, (struct order){ORDER_STOP_STORE, .id = host->key.key});
    for (struct entry *entry = table_next(&host->copies, NULL), *next; entry; entry = next) {
        next = table_next(&host->copies, entry);
        copy_free(container_of(entry, struct copy, key));
    }
    TAILQ_EACH (peer, peer, &host->peers, in_host) {
        peer->grants = NULL;
        TAILQ_EACH (task, task, &peer->sent, link)
            task->grants = NULL;
    }
    TAILQ_INIT(&host->quarantine);
    TAILQ_EACH (segment, segment, &host->space.segments, link)
        space_remove(segment);
    table_remove(&sched->stores, &host->key);
    host->key.key = host->growth.size = 0;
    host->connection = NULL;
    host->state = STORE_NONE;
    host->memory_full_until = host->unreachable_until = host->unreachable_ns = 0;
    host_changed(host);
}

/* The node may be dead, which Ray takes a while to say. A second copy must not wait for that. */
void host_store_failed(struct host *host)
{
    host->avoided_until = host->sched->now + SUSPECT_NS;
    host_lose_store(host);
}

static bool on_ready(struct host *host, const struct frame *frame)
{
    struct ready ready;

    if (host->state != STORE_STARTING || !frame_body(frame, &ready, sizeof ready))
        return false;
    host->contact = ready.contact;
    host->state = STORE_READY;
    host->idle_since = host->sched->now;
    sched_wake_by(host->sched, host->sched->now + UNUSED_NS);
    host_changed(host);
    return true;
}

bool host_handle(struct host *host, const struct frame *frame)
{
    struct outcome outcome;

    if (frame->kind == FRAME_READY)
        return on_ready(host, frame);
    if (!frame_body(frame, &outcome, sizeof outcome) || outcome.code > 0)
        return false;

    struct object *object = object_find(host->sched, outcome.id);
    struct copy *copy = object ? copy_find(object, host) : NULL;
    if (copy && frame->kind == FRAME_COPIED && copy->state == COPY_FILLING)
        copy_filled(copy, &outcome, blob_bytes(frame->payload));
    else if (copy && frame->kind == FRAME_DATA && object->reading == copy)
        object_was_read(object, outcome.code, frame->payload);
    else
        return false;
    return true;
}

void host_review(struct host *host)
{
    struct sched *sched = host->sched;

    if (host->state == STORE_READY) {
        rooms_serve(host);
    } else if (!host_can_store(host)) {
        rooms_refuse(host);
    } else if (host->state == STORE_NONE && !TAILQ_EMPTY(&host->rooms)) {
        host->state = STORE_STARTING;
        host->key.key = ++sched->last_id;
        host->start_by = sched->now + START_TIMEOUT_NS;
        table_insert(&sched->stores, &host->key);
        sched_wake_by(sched, host->start_by);
        sched_order(sched, (struct order){ORDER_START_STORE, host->key.key, .node = host->name});
    }
}

/* A node that drains has its results moved. One that is only idle stays, if it has any to lose. */
static bool can_do_without_store(const struct host *host)
{
    for (const struct entry *entry = NULL; (entry = table_next(&host->copies, entry));) {
        const struct copy *copy = container_of(entry, struct copy, key);

        if (copy->state != COPY_READY || copy->readers ||
            !(host_is_leaving(host) ? object_is_safe(copy->object) : object_is_home(copy->object)))
            return false;
    }
    return TAILQ_EMPTY(&host->rooms);
}

/* A store keeps its node busy in Ray's eyes, and so from leaving. */
static void stop_if_in_the_way(struct host *host)
{
    struct sched *sched = host->sched;
    int64_t time =
        later(host->inspect_at, host_is_leaving(host) ? 0 : host->idle_since + UNUSED_NS);

    if (host == sched->home || !TAILQ_EMPTY(&host->peers) ||
        (!host_is_leaving(host) && !blob_size(sched->outlook.groups)))
        return;
    if (sched->now >= time && can_do_without_store(host)) {
        host_lose_store(host);
        return;
    }
    if (sched->now >= time)
        time = host->inspect_at = sched->now + (host_is_leaving(host) ? INSPECT_NS : UNUSED_NS);
    sched_wake_by(sched, time);
}

void host_tick(struct host *host)
{
    if (host->state == STORE_STARTING && host->sched->now >= host->start_by) {
        host_lose_store(host);
    } else if (host->state == STORE_STARTING) {
        sched_wake_by(host->sched, host->start_by);
    } else if (host->state == STORE_READY) {
        rooms_tick(host);
        stop_if_in_the_way(host);
    }
}

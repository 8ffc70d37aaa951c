/*
 * Room in a host's store. It grows by segments, from the node's object store while that is not too
 * full and from disk after that, and gives each back once it has stayed empty.
 */
#include "cluster/sched/parts.h"

#include <stdio.h>

#define EMPTY_NS (2 * NS_PER_SECOND)
#define REFUSED_NS (10 * NS_PER_SECOND)
#define QUARANTINE_NS                                                                              \
    (60 * NS_PER_SECOND) /* twice as long as a node takes to notice it is cut off */

#define MIB (UINT64_C(1) << 20)
#define LEAST_GROWTH (32 * MIB)
#define MOST_GROWTH (1024 * MIB)

void room_ask(struct host *host, struct room *room)
{
    TAILQ_INSERT_TAIL(&host->rooms, room, link);
    host_changed(host);
}

static void answer(struct host *host, struct room *room, struct extent *extent, const char *failure)
{
    TAILQ_UNLINK(&host->rooms, room, link);
    if (room->peer)
        peer_grant(room->peer, extent, failure);
    else
        copy_grant(room->copy, extent, failure);
}

void rooms_refuse(struct host *host)
{
    while (!TAILQ_EMPTY(&host->rooms))
        answer(host, TAILQ_FIRST(&host->rooms), NULL, NULL);
}

static void drop_segment(struct host *host, struct segment *segment)
{
    host_send(host, FRAME_FORGET_SEGMENT, &segment->file.id, sizeof segment->file.id, NULL);
    sched_order(host->sched,
                (struct order){ORDER_DROP_SEGMENT, host->key.key, .place.segment = segment->file});
    space_remove(segment);
}

static uint64_t memory_left(const struct host *host)
{
    bool is_full =
        host->sched->now < host->memory_full_until || host->space.size[0] > host->memory_limit;

    return is_full ? 0 : host->memory_limit - host->space.size[0];
}

/* Returns false if memory has no room for so much. Empty segments that are too small make way. */
static bool grow(struct host *host, uint64_t needed, bool on_disk)
{
    uint64_t size = (host->space.size[0] + host->space.size[1]) / 4;

    TAILQ_EACH (segment, segment, &host->space.segments, link) {
        if (segment->empty_since && segment->file.on_disk == on_disk &&
            (on_disk || needed > memory_left(host)))
            drop_segment(host, segment);
    }
    if (!on_disk && needed > memory_left(host))
        return false;
    size = size < LEAST_GROWTH ? LEAST_GROWTH : size < MOST_GROWTH ? size : MOST_GROWTH;
    if (!on_disk && size > memory_left(host))
        size = memory_left(host);
    if (size < needed || (on_disk && host->sched->now < host->disk_tight_until))
        size = needed;
    host->growth = (struct segment_file){.id = ++host->sched->last_id,
                                         .size = needed ? size / needed * needed : size,
                                         .on_disk = on_disk};
    sched_order(host->sched,
                (struct order){ORDER_ADD_SEGMENT, host->key.key, .place.segment = host->growth});
    return true;
}

static struct extent *take(struct host *host, const struct reservation *wanted, bool on_disk)
{
    struct extent *extent = space_take(&host->space, wanted->most, on_disk);

    return extent || wanted->least == wanted->most
               ? extent
               : space_take(&host->space, wanted->least, on_disk);
}

void rooms_serve(struct host *host)
{
    for (struct room *room; (room = TAILQ_FIRST(&host->rooms));) {
        struct extent *extent = take(host, &room->wanted, false);

        if (!extent && (host->growth.size || grow(host, room->wanted.least, false)))
            return;
        if (!extent && !(extent = take(host, &room->wanted, true)) &&
            grow(host, room->wanted.least, true))
            return;
        answer(host, room, extent, NULL);
    }
}

static void on_refusal(struct host *host, const struct segment_file *asked, const char *why)
{
    struct room *room = TAILQ_FIRST(&host->rooms);
    int64_t until = host->sched->now + REFUSED_NS;
    char failure[1024];

    if (!asked->on_disk) {
        host->memory_full_until = until;
        return;
    }
    host->disk_tight_until = until;
    if (!room || room->wanted.least < asked->size)
        return; /* it may still have room for just what is needed */
    (void)snprintf(failure, sizeof failure,
                   "the object store on %s is full, and so is its disk: %s; release results "
                   "sooner, or give the job more memory or a larger spill folder",
                   host->name, why);
    answer(host, room, NULL, failure);
}

void rooms_segment_came(struct host *host, const struct segment_file *segment, const char *why)
{
    struct sched *sched = host->sched;
    struct segment_file file = host->growth;

    if (!file.size)
        return;
    host->growth.size = 0;
    host_changed(host);
    if (!segment) {
        on_refusal(host, &file, why);
        return;
    }
    file.offset = segment->offset;
    file.pid = segment->pid;
    file.fd = segment->fd;
    file.lifeline = segment->lifeline;
    sched_wake_by(sched, sched->now + EMPTY_NS);
    if (!space_add(&host->space, &file, sched->now)) {
        sched_order(sched,
                    (struct order){ORDER_DROP_SEGMENT, host->key.key, .place.segment = file});
        on_refusal(host, &file, "the driver ran out of memory");
    }
}

void room_free(struct host *host, struct extent *extent, bool lingers)
{
    struct sched *sched = host->sched;

    if (lingers) {
        extent->free_at = sched->now + QUARANTINE_NS;
        TAILQ_INSERT_TAIL(&host->quarantine, extent, link);
        sched_wake_by(sched, extent->free_at);
        return;
    }
    if (extent_free(extent, sched->now))
        sched_wake_by(sched, sched->now + EMPTY_NS);
    if (!TAILQ_EMPTY(&host->rooms))
        host_changed(host);
}

void rooms_tick(struct host *host)
{
    struct sched *sched = host->sched;

    for (struct extent *extent; (extent = TAILQ_FIRST(&host->quarantine));) {
        if (extent->free_at > sched->now) {
            sched_wake_by(sched, extent->free_at);
            break;
        }
        TAILQ_REMOVE(&host->quarantine, extent, link);
        room_free(host, extent, false);
    }
    TAILQ_EACH (segment, segment, &host->space.segments, link) {
        if (segment->empty_since && segment->empty_since + EMPTY_NS <= sched->now)
            drop_segment(host, segment);
        else if (segment->empty_since)
            sched_wake_by(sched, segment->empty_since + EMPTY_NS);
    }
}

void grants_free(struct host *host, struct extent **grants, bool lingers)
{
    for (struct extent *extent; (extent = *grants);) {
        *grants = extent->next_grant;
        room_free(host, extent, lingers);
    }
}

static bool holds(const struct extent *extent, const struct place *place)
{
    uint64_t skip = place->offset - extent->offset;

    return extent->segment->file.id == place->segment.id && place->offset >= extent->offset &&
           skip % footprint(1) == 0 && skip < extent->size && place->size < extent->size &&
           footprint(place->size) <= extent->size - skip;
}

struct extent *grants_take(struct extent **grants, const struct place *place)
{
    while (*grants && !holds(*grants, place))
        grants = &(*grants)->next_grant;

    struct extent *extent = *grants;
    if (!extent)
        return NULL;
    if (place->offset == extent->offset)
        *grants = extent->next_grant;
    else if (!(extent = extent_split(extent, place->offset - extent->offset)))
        return NULL;

    struct extent *rest = extent_split(extent, footprint(place->size));
    if (rest) {
        rest->next_grant = *grants;
        *grants = rest;
    }
    return extent;
}

/* Copying values from other nodes' stores: by RDMA where both ends can, and otherwise by TCP. */
#include "cluster/transfer/store_process.h"

#include "util/clock.h"

#include <stdlib.h>

TAILQ_HEAD(pulls, pull);

struct pull {
    TAILQ_ENTRY(pull) link;
    struct input from;
    struct view to;
    struct region region;
    bool is_in_memory; /* at both ends; a device cannot hold on to a file's pages */
};

/* Another store. A pull goes down the lists in order, and leaves out the last if it comes by TCP.
 */
struct source {
    TAILQ_ENTRY(source) link;
    struct store_process *store;
    uint64_t id;
    struct rdma_channel *channel;
    bool awaits_card;
    struct pulls unasked, asked, located;
    int64_t busy_since;
    struct link connection;
};

static void finish(struct source *source, struct pulls *list, int code, const char *message)
{
    struct pull *pull = TAILQ_FIRST(list);
    int64_t now = clock_ns();

    TAILQ_REMOVE_FIRST(list, link);
    if (!code)
        pull->to.bytes[pull->from.place.size] = '\0';
    store_report(source->store,
                 (struct outcome){pull->from.id, now - source->busy_since, code, 0, 0}, message);
    source->busy_since = now;
    free(pull);
}

static void close_source(struct source *source, const char *why)
{
    struct pulls *lists[] = {&source->located, &source->asked, &source->unasked};

    rdma_channel_free(source->channel);
    for (size_t i = 0; i < sizeof lists / sizeof(struct pulls *); i++) {
        while (!TAILQ_EMPTY(lists[i]))
            finish(source, lists[i], CLUSTER_ECLUSTER, why);
    }
    link_close(&source->connection);
    TAILQ_REMOVE(&source->store->sources, source, link);
    free(source);
}

static void ask(struct source *source)
{
    for (struct pull *pull; !source->awaits_card && (pull = TAILQ_FIRST(&source->unasked));) {
        bool by_rdma = source->channel && pull->is_in_memory &&
                       rdma_expose(source->store->rdma, &pull->to, &pull->region);

        TAILQ_REMOVE(&source->unasked, pull, link);
        TAILQ_INSERT_TAIL(&source->asked, pull, link);
        link_send(&source->connection, by_rdma ? FRAME_LOCATE : FRAME_READ, &pull->from,
                  sizeof pull->from, NULL);
    }
}

static void give_up_rdma(struct source *source)
{
    rdma_channel_free(source->channel);
    source->channel = NULL;
    TAILQ_CONCAT(&source->unasked, &source->located, link);
    ask(source);
}

static void read_next(struct source *source)
{
    const struct pull *pull = TAILQ_FIRST(&source->located);

    if (pull && !(source->channel &&
                  rdma_read(source->channel, &pull->region, &pull->to, pull->from.place.size)))
        give_up_rdma(source);
}

static void on_read(void *context, bool succeeded)
{
    struct source *source = context;

    if (!succeeded) {
        give_up_rdma(source);
        return;
    }
    finish(source, &source->located, 0, NULL);
    read_next(source);
}

static bool on_card(struct source *source, const struct frame *frame)
{
    struct verbs_card other;

    if (!source->awaits_card)
        return false;
    source->awaits_card = false;
    if (frame_body(frame, &other, sizeof other) && rdma_channel_connect(source->channel, &other))
        ask(source);
    else
        give_up_rdma(source);
    return true;
}

static bool on_region(struct source *source, const struct frame *frame)
{
    struct pull *pull = TAILQ_FIRST(&source->asked);
    bool is_next = TAILQ_EMPTY(&source->located);

    if (!pull || !frame_body(frame, &pull->region, sizeof pull->region) ||
        pull->region.id != pull->from.id)
        return false;
    TAILQ_REMOVE(&source->asked, pull, link);
    TAILQ_INSERT_TAIL(&source->located, pull, link);
    if (is_next)
        read_next(source);
    return true;
}

/* The pull whose bytes these are, or NULL. */
static struct pull *pull_for(const struct source *source, const struct frame *frame)
{
    struct pull *pull = TAILQ_FIRST(&source->asked);
    struct outcome outcome;

    return pull && frame->kind == FRAME_DATA && frame_body(frame, &outcome, sizeof outcome) &&
                   !outcome.code && outcome.id == pull->from.id &&
                   frame->payload_size == pull->from.place.size
               ? pull
               : NULL;
}

static bool place_payload(void *source, struct frame *frame, char **into)
{
    const struct pull *pull = pull_for(source, frame);

    *into = pull ? pull->to.bytes : NULL;
    return true;
}

static bool on_frame(void *context, const struct frame *frame)
{
    struct source *source = context;

    if (frame->kind == FRAME_CARD)
        return on_card(source, frame);
    if (frame->kind == FRAME_REGION)
        return on_region(source, frame);
    if (!pull_for(source, frame))
        return false;
    finish(source, &source->asked, 0, NULL);
    return true;
}

static void on_ready(void *context)
{
    struct source *source = context;

    if (!link_serve(&source->connection, on_frame))
        close_source(source, link_reason(&source->connection, "its connection closed"));
}

static struct source *find_source(const struct store_process *store, uint64_t id)
{
    TAILQ_EACH (source, source, &store->sources, link) {
        if (source->id == id)
            return source;
    }
    return NULL;
}

static int open_source(struct store_process *store, const struct copy_order *order,
                       struct source **opened)
{
    struct source *source = calloc(1, sizeof *source);
    struct verbs_card card;

    if (!source)
        return fail_memory();
    source->connection.inbox.place_payload = place_payload;
    if (contact_dial(&order->contact, &source->connection, &store->transport, on_ready, source)) {
        free(source);
        return CLUSTER_ECLUSTER;
    }
    source->store = store;
    source->id = order->source;
    TAILQ_INIT(&source->unasked);
    TAILQ_INIT(&source->asked);
    TAILQ_INIT(&source->located);
    TAILQ_INSERT_HEAD(&store->sources, source, link);
    source->channel = rdma_channel_new(store_rdma(store), on_read, source, &card);
    source->awaits_card = source->channel != NULL;
    if (source->channel)
        link_send(&source->connection, FRAME_CARD, &card, sizeof card, NULL);
    *opened = source;
    return 0;
}

bool store_copy(struct store_process *store, const struct frame *frame)
{
    struct copy_order order;

    if (!frame_body(frame, &order, sizeof order) || order.from.size != order.to.size)
        return false;

    struct source *source = find_source(store, order.source);
    struct pull *pull = calloc(1, sizeof *pull);
    int error = pull ? store_view(store, &order.to, &pull->to) : fail_memory();
    if (!error && !source)
        error = open_source(store, &order, &source);
    if (error) {
        store_report(store, (struct outcome){.id = order.id, .code = error}, cluster_last_error());
        free(pull);
        return true;
    }
    if (TAILQ_EMPTY(&source->unasked) && TAILQ_EMPTY(&source->asked) &&
        TAILQ_EMPTY(&source->located))
        source->busy_since = clock_ns();
    pull->from = (struct input){order.id, order.from};
    pull->is_in_memory = !order.from.segment.on_disk && !order.to.segment.on_disk;
    TAILQ_INSERT_TAIL(&source->unasked, pull, link);
    ask(source);
    return true;
}

void store_forget_source(struct store_process *store, uint64_t id)
{
    struct source *source = find_source(store, id);

    if (source)
        close_source(source, "it has gone");
}

/* The nodes' stores: their processes, their segments, and what has been written where. */
#include "cluster/sched/parts.h"
#include "world.h"

struct written {
    struct written *next;
    uint64_t offset, size, token;
};

struct sim_segment {
    struct sim_segment *next;
    struct store *store;
    struct segment_file file;
    struct written *written;
    bool is_dropped;
};

struct store {
    struct store *next;
    uint64_t id;
    struct connection connection;
    struct sim_segment *segments;
    struct transfer *transfers;
    bool is_dead, is_stopped;
};

struct transfer {
    struct transfer *next;
    struct store *store;
    struct copy_order order;
    bool is_over;
};

uint64_t store_id(const struct store *store)
{
    return store->id;
}

static struct store *find_store(uint64_t id)
{
    struct store *store = world.stores;

    while (store && store->id != id)
        store = store->next;
    return store;
}

static struct sim_segment *find_segment(uint64_t id)
{
    for (const struct store *store = world.stores; store; store = store->next) {
        for (struct sim_segment *segment = store->segments; segment; segment = segment->next) {
            if (segment->file.id == id)
                return segment;
        }
    }
    return NULL;
}

bool memory_read(const struct place *place, uint64_t *token)
{
    const struct sim_segment *segment = find_segment(place->segment.id);

    *token = 0;
    if (!segment || segment->store->is_dead)
        return false;
    for (const struct written *at = segment->written; at && !segment->is_dropped; at = at->next) {
        if (at->offset == place->offset && at->size == place->size)
            *token = at->token;
    }
    return true;
}

bool memory_write(const struct place *place, uint64_t token)
{
    struct sim_segment *segment = find_segment(place->segment.id);
    struct written *added = keep(sizeof *added);

    if (!segment || segment->store->is_dead)
        return false;
    require(!segment->is_dropped, "memory was written after Ray had been given it back");
    require(place->offset + footprint(place->size) <= segment->file.size,
            "a value lies outside its segment");
    for (struct written **at = &segment->written; *at;) {
        if ((*at)->offset < place->offset + footprint(place->size) &&
            place->offset < (*at)->offset + footprint((*at)->size))
            *at = (*at)->next;
        else
            at = &(*at)->next;
    }
    *added = (struct written){segment->written, place->offset, place->size, token};
    segment->written = added;
    return true;
}

static void drop(struct sim_segment *segment)
{
    if (!segment->is_dropped && segment->file.on_disk)
        segment->store->connection.node->disk_left += segment->file.size;
    segment->is_dropped = true;
}

void store_end(struct store *store)
{
    if (store->is_dead)
        return;
    note("the store on %s ends", store->connection.node->name);
    store->is_dead = true;
    for (struct sim_segment *segment = store->segments; segment; segment = segment->next)
        drop(segment);
    store->connection.is_cut |= store->connection.node->is_dead;
    close_after(&store->connection,
                draw_ns(store->connection.node->is_dead ? 30 * NS_PER_SECOND : NS_PER_MS));
}

void stores_end_on(const struct sim_node *node)
{
    for (struct store *store = world.stores; store; store = store->next) {
        if (store->connection.node == node)
            store_end(store);
    }
}

size_t stores_running_on(const struct sim_node *node)
{
    size_t count = 0;

    for (const struct store *store = world.stores; store; store = store->next)
        count += store->connection.node == node && !store->is_dead;
    return count;
}

size_t segments_held(void)
{
    size_t count = 0;

    for (const struct store *store = world.stores; store; store = store->next) {
        for (const struct sim_segment *segment = store->segments; segment; segment = segment->next)
            count += !segment->is_dropped;
    }
    return count;
}

static void come(void *subject)
{
    struct store *store = subject;
    const struct sim_node *node = store->connection.node;

    if (store->is_dead)
        return;
    if (node->is_dead || node->is_draining ||
        raise_event(
            &(struct event){EVENT_STORE_CAME, .id = store->id, .connection = &store->connection}))
        store_end(store);
    else
        tell_driver(&store->connection, FRAME_READY, &(struct ready){0}, sizeof(struct ready),
                    NULL);
}

static void add_segment(void *subject)
{
    struct sim_segment *segment = subject;
    struct store *store = segment->store;
    struct sim_node *node = store->connection.node;
    bool fits = segment->file.on_disk ? segment->file.size <= node->disk_left : draw(20) != 0;

    if (store->is_dead || store->is_stopped)
        return;
    if (fits) {
        node->disk_left -= segment->file.on_disk ? segment->file.size : 0;
        segment->next = store->segments;
        store->segments = segment;
    }
    (void)raise_event(&(struct event){EVENT_SEGMENT, .id = store->id, .text = "no room",
                                      .segment = fits ? &segment->file : NULL});
}

static void stop(void *store)
{
    store_end(store);
}

void store_order(const struct order *order)
{
    struct store *store =
        order->kind == ORDER_START_STORE ? keep(sizeof *store) : find_store(order->id);
    struct sim_segment *segment;

    require(!store->is_stopped, "an order names a store that was stopped");
    if (order->kind == ORDER_START_STORE) {
        *store = (struct store){.next = world.stores, .id = order->id};
        store->connection = (struct connection){node_named(order->node), .store = store,
                                                .number = ++world.connections};
        world.stores = store;
        after(draw_ns(2 * NS_PER_SECOND), come, store);
    } else if (order->kind == ORDER_STOP_STORE) {
        store->is_stopped = true;
        after(draw_ns(NS_PER_MS), stop, store);
    } else if (order->kind == ORDER_ADD_SEGMENT) {
        segment = keep(sizeof *segment);
        *segment = (struct sim_segment){.store = store, .file = order->place.segment};
        after(draw_ns(50 * NS_PER_MS), add_segment, segment);
    } else {
        drop(find_segment(order->place.segment.id));
    }
}

void store_say_copied(uint64_t id, uint64_t object, int code)
{
    struct store *store = find_store(id);

    if (!store->is_dead)
        tell_driver(&store->connection, FRAME_COPIED, &(struct outcome){.id = object, .code = code},
                    sizeof(struct outcome), NULL);
}

static void end_transfer(struct transfer *transfer, int code)
{
    if (!transfer->is_over)
        store_say_copied(transfer->store->id, transfer->order.id, code);
    transfer->is_over = true;
}

/* A node that has died says nothing, and only the driver can end the wait for it. */
static void transfer(void *subject)
{
    struct transfer *transfer = subject;
    const struct sim_node *from = find_store(transfer->order.source)->connection.node;
    uint64_t token;

    if (transfer->is_over || from->is_dead)
        return;

    bool is_read = !from->is_firewalled && memory_read(&transfer->order.from, &token);
    if (is_read)
        (void)memory_write(&transfer->order.to, token); /* a store that has gone says nothing */
    end_transfer(transfer, is_read ? 0 : CLUSTER_ECLUSTER);
}

static void on_copy(struct store *store, const struct frame *frame)
{
    struct transfer *added = keep(sizeof *added);

    *added = (struct transfer){.next = store->transfers, .store = store};
    require(frame_body(frame, &added->order, sizeof added->order), "a malformed order to copy");
    store->transfers = added;
    (void)memory_write(&added->order.to, 0);
    after(draw_ns(20 * NS_PER_MS), transfer, added);
}

void store_receive(struct store *store, const struct frame *frame)
{
    struct input value;
    uint64_t number;

    if (store->is_dead)
        return;
    if (frame->kind == FRAME_COPY) {
        on_copy(store, frame);
    } else if (frame->kind == FRAME_WRITE && frame_body(frame, &value, sizeof value)) {
        (void)memory_write(&value.place, token_in(frame->payload));
        store_say_copied(store->id, value.id, 0);
    } else if (frame->kind == FRAME_READ && frame_body(frame, &value, sizeof value)) {
        (void)memory_read(&value.place, &number);

        /* In any weather, since nothing may depend on a read that nobody asked for. */
        const struct object *object = object_find(world.sched, value.id);
        bool fails = object && object->is_reading_ahead && draw(4) == 0;
        struct outcome outcome = {.id = value.id, .code = fails ? CLUSTER_ENOMEM : 0};
        struct blob *bytes = fails ? NULL : token_blob(number, value.place.size);
        tell_driver(&store->connection, FRAME_DATA, &outcome, sizeof outcome, bytes);
        blob_drop(bytes);
    } else if (frame->kind == FRAME_FORGET_STORE && frame_body(frame, &number, sizeof number)) {
        for (struct transfer *each = store->transfers; each; each = each->next) {
            if (each->order.source == number)
                end_transfer(each, CLUSTER_ECLUSTER);
        }
    } else {
        require(frame->kind == FRAME_FORGET_SEGMENT, "a store got a frame that is not for it");
    }
}

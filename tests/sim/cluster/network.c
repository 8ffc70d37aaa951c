/* The driver's connections: frames arrive in order, late by any amount, unless the line is cut. */
#include "world.h"

#include <stdlib.h>

enum direction {
    TO_DRIVER,
    FROM_DRIVER
};

struct packet {
    struct connection *connection;
    enum direction direction;
    struct frame frame;
    char body[];
};

static void on_closed(void *subject)
{
    struct connection *connection = subject;

    if (connection->is_closed)
        return;
    connection->is_closed = connection->is_cut = true;
    note("a connection of %s closes", connection->node->name);
    if (connection->peer)
        (void)raise_event(&(struct event){EVENT_WORKER_GONE, .peer = connection->peer});
    else if (connection->store)
        (void)raise_event(&(struct event){EVENT_STORE_GONE, .id = store_id(connection->store)});
}

void close_after(struct connection *connection, int64_t delay)
{
    int64_t busy = connection->busy_until[TO_DRIVER] - world.now;

    after(busy > delay ? busy : delay, on_closed, connection);
}

static void hear(struct connection *connection, const struct frame *frame)
{
    struct event event = {connection->peer ? EVENT_WORKER_SAID : EVENT_STORE_SAID, .frame = frame,
                          .peer = connection->peer};

    event.id = connection->store ? store_id(connection->store) : 0;

    int error = raise_event(&event);
    require(error != CLUSTER_EINVAL || world.is_short_of_memory,
            "the driver refused a frame that was right");
    if (error)
        effects.hang_up(connection, NULL);
    if (error || frame->kind == FRAME_DIED)
        on_closed(connection);
}

static void deliver(void *subject)
{
    struct packet *packet = subject;
    struct connection *connection = packet->connection;
    uint64_t first = 0;

    if (packet->frame.kind != FRAME_READY) /* its fingerprint differs from build to build */
        memcpy(&first, packet->body,
               packet->frame.body_size < sizeof first ? packet->frame.body_size : sizeof first);
    if (!connection->is_cut) {
        note("%s %s %zu on %s: frame %u, %llu", packet->direction == TO_DRIVER ? "from" : "to",
             connection->store ? "store" : "worker", connection->number, connection->node->name,
             packet->frame.kind, (unsigned long long)first);
        if (packet->direction == TO_DRIVER)
            hear(connection, &packet->frame);
        else if (connection->store)
            store_receive(connection->store, &packet->frame);
        else
            worker_receive(connection->worker, &packet->frame);
    }
    blob_drop(packet->frame.payload);
}

static void post(struct connection *connection, enum direction direction, struct frame frame)
{
    struct packet *packet = keep(sizeof *packet + frame.body_size);
    int64_t *busy_until = &connection->busy_until[direction];
    int64_t arrival = world.now + draw_ns(draw(50) ? 100 * NS_PER_US : 50 * NS_PER_MS);

    *packet = (struct packet){connection, direction, frame};
    if (frame.body_size)
        memcpy(packet->body, frame.body, frame.body_size);
    packet->frame.body = packet->body;
    blob_hold(frame.payload);
    if (*busy_until < world.now || (arrival > *busy_until && draw(2)))
        *busy_until = arrival;
    after(*busy_until - world.now, deliver, packet);
}

void tell_driver(struct connection *connection, enum frame_kind kind, const void *body, size_t size,
                 struct blob *payload)
{
    post(connection, TO_DRIVER, (struct frame){kind, size, body, blob_size(payload), payload});
}

static void send_frame(void *subject, enum frame_kind kind, const void *body, size_t size,
                       struct blob *payload)
{
    struct connection *connection = subject;

    require(connection, "a frame was sent to a store that has not come");
    if (connection)
        post(connection, FROM_DRIVER,
             (struct frame){kind, size, body, blob_size(payload), payload});
}

static void on_hung_up(void *subject)
{
    struct connection *connection = subject;

    if (connection->store)
        store_end(connection->store);
    else
        worker_end(connection->worker, false);
}

/* The process goes on for a while, and may write to the store meanwhile. */
static void hang_up(void *subject, const char *reason)
{
    (void)reason;
    after(draw_ns(NS_PER_MS), on_closed, subject);
    after(draw_ns(NS_PER_SECOND), on_hung_up, subject);
}

static void count(uint32_t function, enum activity_count which, int64_t change)
{
    (void)function;
    world.activity[which] += change;
    require(world.activity[which] >= 0, "`sray top` would show fewer tasks than none");
}

static void pass_order(void *context, const struct order *order)
{
    bool was_in_core = world.is_in_core;

    (void)context;
    world.is_in_core = false;
    note("order %d for %llu", order->kind, (unsigned long long)order->id);
    if (order->kind <= ORDER_RELEASE)
        ray_order(order);
    else if (order->kind <= ORDER_DROP_SEGMENT)
        store_order(order);
    else
        python_order(order);
    world.is_in_core = was_in_core;
}

const struct effects effects = {send_frame, hang_up, pass_order, program_future_finished, count};

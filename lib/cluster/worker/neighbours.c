/*
 * Small results, sent straight to the workers that await them. The driver sends each too, a little
 * later, so whatever fails here is simply left out.
 */
#include "cluster/worker/worker.h"

#include "util/io.h"

#include <stdlib.h>

enum {
    MOST_BACKLOG = 1 << 20, /* for a worker that does not read */
    MOST_EVENTS = 64
};

struct neighbour {
    struct worker *worker;
    struct neighbour **slot; /* NULL if it called us */
    struct link link;
};

static void close_neighbour(struct neighbour *neighbour)
{
    if (neighbour->slot) {
        *neighbour->slot = NULL;
        neighbour->worker->neighbours.dialled--;
    }
    link_close(&neighbour->link);
    free(neighbour);
}

static bool on_frame(void *context, const struct frame *frame)
{
    struct neighbour *neighbour = context;
    struct input value = {0};

    if (frame->kind != FRAME_VALUE || !frame_body(frame, &value, PLACE_OFFSET(value)))
        return false;
    jobs_supply(neighbour->worker, &value, frame->payload);
    return true;
}

static void on_ready(void *neighbour)
{
    if (!link_serve(&((struct neighbour *)neighbour)->link, on_frame))
        close_neighbour(neighbour);
}

static void on_call(void *context, int fd)
{
    struct worker *worker = context;
    struct neighbour *neighbour = calloc(1, sizeof *neighbour);

    if (!neighbour) {
        close_fd(&fd);
        return;
    }
    neighbour->worker = worker;
    if (link_open(&neighbour->link, &worker->neighbours.transport, fd, on_ready, neighbour))
        free(neighbour);
}

void neighbours_open(struct worker *worker)
{
    struct neighbours *neighbours = &worker->neighbours;

    if (transport_open(&neighbours->transport))
        worker_abort(cluster_last_error());
    (void)contact_listen(&neighbours->listener, &neighbours->transport.loop, on_call, worker);
}

void neighbours_dial(struct worker *worker, size_t slot, const struct contact *contact)
{
    struct neighbours *neighbours = &worker->neighbours;
    struct neighbour *neighbour = calloc(1, sizeof *neighbour);

    if (neighbours->slots[slot])
        close_neighbour(neighbours->slots[slot]);
    if (!neighbour ||
        contact_dial(contact, &neighbour->link, &neighbours->transport, on_ready, neighbour)) {
        free(neighbour);
        return;
    }
    neighbour->worker = worker;
    neighbour->slot = &neighbours->slots[slot];
    *neighbour->slot = neighbour;
    neighbours->dialled++;
    transport_flush(&neighbours->transport);
}

void neighbours_send(struct worker *worker, uint32_t slots, uint64_t id, struct blob *value)
{
    for (size_t i = 0; slots >> i; i++) {
        struct neighbour *neighbour = slots >> i & 1 ? worker->neighbours.slots[i] : NULL;

        if (neighbour && link_is_trusted(&neighbour->link) &&
            neighbour->link.backlog < MOST_BACKLOG)
            link_send(&neighbour->link, FRAME_VALUE, &id, sizeof id, value);
    }
    transport_flush(&worker->neighbours.transport);
}

void neighbours_serve(struct worker *worker)
{
    struct epoll_event events[MOST_EVENTS];

    event_loop_dispatch(
        events, event_loop_wait(&worker->neighbours.transport.loop, events, MOST_EVENTS, 0));
}

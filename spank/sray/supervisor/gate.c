#include "supervisor/gate.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "base/buffer.h"
#include "common/io.h"

enum {
    PASSAGES_MAX = 16384
};

struct end {
    struct passage *passage;
    struct watch watch;
    struct buffer unsent; /* on its way to this end */
    bool has_closed;
};

struct passage {
    struct gate *gate;
    int64_t id;
    char *from, *to;
    struct end client, gcs;
    bool has_spoken, is_owners, is_driver;
    TAILQ_ENTRY(passage) link;
};

static void end_passage(struct passage *passage)
{
    struct gate *gate = passage->gate;

    if (passage->has_spoken)
        gate->handler->on_departure(gate->context, passage->from, passage->to);
    TAILQ_REMOVE(&gate->passages, passage, link);
    gate->count--;
    watch_close(&passage->client.watch);
    watch_close(&passage->gcs.watch);
    buffer_clear(&passage->client.unsent);
    buffer_clear(&passage->gcs.unsent);
    free(passage->from);
    free(passage->to);
    free(passage);
}

/* An end is read only while the other has taken all that came before. */
static void update_interest(struct end *end, const struct end *other)
{
    bool reads = !end->has_closed && buffer_size(&other->unsent) == 0;

    watch_change(&end->watch, (reads ? EPOLLIN : 0) | (buffer_size(&end->unsent) ? EPOLLOUT : 0));
}

static void relay(void *context)
{
    struct end *end = context;
    struct passage *passage = end->passage;
    struct end *other = end == &passage->client ? &passage->gcs : &passage->client;

    if ((end->watch.events & EPOLLIN) && buffer_read(&other->unsent, end->watch.fd) < 0)
        end->has_closed = true;
    if (buffer_send(&end->unsent, end->watch.fd) < 0 ||
        buffer_send(&other->unsent, other->watch.fd) < 0 ||
        (end->has_closed && buffer_size(&other->unsent) == 0) ||
        (other->has_closed && buffer_size(&end->unsent) == 0)) {
        end_passage(passage);
        return;
    }
    update_interest(end, other);
    update_interest(other, end);
}

static bool may_pass(const struct passage *passage)
{
    const struct gate *gate = passage->gate;
    bool is_waiting = passage->has_spoken && !passage->gcs.watch.callback;

    return is_waiting && gate->gcs && (gate->is_open_to_all || passage->is_driver);
}

static void try_passage(struct passage *passage)
{
    if (!may_pass(passage))
        return;
    int fd = socket_connect(passage->gate->gcs, NULL);

    if (fd < 0) {
        end_passage(passage); /* Ray's clients redial */
        return;
    }
    watch_start(&passage->gcs.watch, fd, EPOLLIN, relay, &passage->gcs);
    watch_change(&passage->client.watch, 0);
    watch_start(&passage->client.watch, passage->client.watch.fd, EPOLLIN, relay, &passage->client);
}

/* A waiting client is not read, so that all it says reaches the GCS. */
static void on_waiting_client(void *context)
{
    struct passage *passage = context;
    struct gate *gate = passage->gate;
    int fd = passage->client.watch.fd;
    char first;

    if (passage->has_spoken || recv(fd, &first, 1, MSG_PEEK) != 1) {
        end_passage(passage);
        return;
    }
    passage->from = socket_peer(fd);
    passage->to = socket_local(fd);
    passage->has_spoken = true;
    passage->id = gate->next_id++;
    watch_change(&passage->client.watch, EPOLLRDHUP);
    gate->handler->on_arrival(gate->context, passage->id, passage->from, passage->to);
    try_passage(passage);
}

/* Anyone can connect, and must not be able to use up the supervisor's descriptors. */
static bool make_room(struct gate *gate)
{
    struct passage *passage;

    if (gate->count < descriptor_allowance(PASSAGES_MAX))
        return true;
    TAILQ_FOREACH (passage, &gate->passages, link) {
        if (!passage->is_owners) {
            end_passage(passage);
            return true;
        }
    }
    return false;
}

static void on_connection(void *context, int fd)
{
    struct gate *gate = context;

    if (!make_room(gate)) {
        close_fd(&fd);
        return;
    }
    struct passage *passage = allocate(sizeof(*passage));
    *passage =
        (struct passage){.gate = gate, .id = -1, .client.passage = passage, .gcs.passage = passage};
    TAILQ_INSERT_TAIL(&gate->passages, passage, link);
    gate->count++;
    watch_start(&passage->client.watch, fd, EPOLLIN, on_waiting_client, passage);
}

void gate_listen(struct gate *gate, int fd, const struct gate_handler *handler, void *context)
{
    *gate = (struct gate){.handler = handler, .context = context};
    TAILQ_INIT(&gate->passages);
    listener_start(&gate->listener, fd, on_connection, gate);
}

static void try_all_passages(struct gate *gate)
{
    for (struct passage *passage = TAILQ_FIRST(&gate->passages), *next; passage; passage = next) {
        next = TAILQ_NEXT(passage, link);
        try_passage(passage);
    }
}

void gate_open_to_drivers(struct gate *gate, const char *gcs)
{
    gate->gcs = copy(gcs);
    try_all_passages(gate);
}

void gate_open_to_all(struct gate *gate)
{
    gate->is_open_to_all = true;
    try_all_passages(gate);
}

void gate_judge(struct gate *gate, int64_t id, bool is_owners, bool is_driver)
{
    struct passage *passage;

    TAILQ_FOREACH_REVERSE (passage, &gate->passages, passages, link) {
        if (passage->id != id)
            continue;
        passage->is_owners = is_owners;
        passage->is_driver = is_driver;
        if (is_owners)
            try_passage(passage);
        else
            end_passage(passage);
        return;
    }
}

void gate_close(struct gate *gate)
{
    listener_close(&gate->listener);
    for (struct passage *passage = TAILQ_FIRST(&gate->passages), *next; passage; passage = next) {
        next = TAILQ_NEXT(passage, link);
        end_passage(passage);
    }
}

/* A link keeps its order and loses nothing, but each packet takes its own time. A cut holds packets
 * back, and ends the link if it lasts too long. */
#include <stdlib.h>

#include "world.h"

#define TIMED_OUT "Connection timed out"
enum {
    LATENCY_MS = 60,
    CONGESTED_LATENCY_MS = 15000,
    NOTICE_CUT_MS = 5000
};

struct packet {
    struct packet *next;
    struct message message;
    bool is_last;
    char *text; /* of the message, or why the link ended */
};

/* Right after use, so that the sanitizer sees a core that keeps what it only borrowed. */
static void packet_free(struct packet *packet)
{
    if (packet->message.type == MESSAGE_ACTIVITY) {
        strv_clear(&packet->message.activity.dead_nodes);
        strv_clear(&packet->message.activity.running_jobs);
        strv_clear(&packet->message.activity.failed_jobs);
    }
    if (packet->message.type == MESSAGE_LOAD) {
        strv_clear(&packet->message.load.demands);
        strv_clear(&packet->message.load.nodes);
    }
    free(packet->text);
    free(packet);
}

static void deliver(void *context)
{
    struct socket *socket = context;
    struct packet *packet = socket->first;

    socket->held += socket->is_cut;
    if (socket->is_cut || !packet)
        return;
    socket->first = packet->next;
    if (socket->is_open && packet->is_last) {
        socket->is_open = false;
        socket->on_close(socket->owner, packet->text);
    } else if (socket->is_open) {
        socket->on_message(socket->owner, &packet->message);
    }
    packet_free(packet);
}

static void enqueue(struct socket *to, struct packet contents)
{
    struct packet *packet = allocate(sizeof(*packet));

    *packet = contents;
    *(to->first ? &to->last->next : &to->first) = packet;
    to->last = packet;
    after(to->is_congested ? draw(0, CONGESTED_LATENCY_MS) : draw_delay(LATENCY_MS), to->process,
          deliver, to);
}

void link_open(struct socket *caller, struct socket *server)
{
    caller->peer = server;
    server->peer = caller;
    caller->is_open = server->is_open = true;
}

/* It takes over the lists of an ACTIVITY or a LOAD. */
void link_send(struct socket *socket, struct message message)
{
    const char **text = message.type == MESSAGE_WARNING   ? &message.warning.text
                        : message.type == MESSAGE_FAILED  ? &message.failed.text
                        : message.type == MESSAGE_RELEASE ? &message.release.text
                                                          : NULL;
    char *own_text = text ? copy(*text) : NULL;

    if (text)
        *text = own_text;
    if (socket->peer) /* after a close, it lies behind the last packet and is never read */
        enqueue(socket->peer, (struct packet){.message = message, .text = own_text});
    else
        free(own_text);
}

void link_close(struct socket *socket)
{
    if (socket->is_open && socket->is_cut) /* nobody is left to repeat them */
        link_drop_packets(socket->peer);
    if (socket->is_open) {
        enqueue(socket->peer,
                (struct packet){.is_last = true, .text = socket->is_cut ? copy(TIMED_OUT) : NULL});
    }
    socket->is_open = false;
}

void link_drop_packets(struct socket *socket)
{
    for (struct packet *packet; (packet = socket->first);) {
        socket->first = packet->next;
        packet_free(packet);
    }
}

static void notice_cut(void *context)
{
    struct socket *server = context;

    if (server->is_open && server->is_cut && server->on_cut)
        server->on_cut(server->owner, TIMED_OUT);
}

static void release(struct socket *socket)
{
    socket->is_cut = false;
    for (; socket->held > 0; socket->held--)
        after(draw_delay(LATENCY_MS), socket->process, deliver, socket);
}

static void resume(void *context)
{
    struct socket *server = context;

    release(server);
    release(server->peer);
    if (server->is_open && server->on_cut)
        server->on_cut(server->owner, NULL);
}

static void time_out(struct socket *socket)
{
    link_drop_packets(socket);
    socket->is_cut = false;
    enqueue(socket, (struct packet){.is_last = true, .text = copy(TIMED_OUT)});
}

static void give_up(void *context)
{
    struct socket *server = context;

    time_out(server);
    time_out(server->peer);
}

/* The server's process cannot end the cut if it exits first. */
static void give_up_if_alone(void *context)
{
    struct socket *server = context;

    if (server->is_cut && server->process->is_dead)
        give_up(server);
    else if (server->is_cut)
        after(SECONDS(LINK_PATIENCE_S), NULL, give_up_if_alone, server);
}

void link_cut(struct socket *server, int64_t duration)
{
    if (!server->is_open || server->is_cut)
        return;
    server->is_cut = server->peer->is_cut = true;
    after(draw_delay(NOTICE_CUT_MS), server->process, notice_cut, server);
    if (duration < SECONDS(LINK_PATIENCE_S))
        after(duration, server->process, resume, server);
    else
        after(SECONDS(LINK_PATIENCE_S), server->process, give_up, server);
    after(SECONDS(LINK_PATIENCE_S), NULL, give_up_if_alone, server);
}

#include "proto/link.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "util/io.h"
#include "util/loop.h"
#include "util/message.h"
#include "util/random.h"
#include "util/socket.h"

enum {
    SILENCE_LIMIT_S = 10,
    PATIENCE_S = 75, /* longer than Ray's own, so that Ray decides whether a node is lost */
    /* A reset is from a process that was killed, or from one whose side of the network was cut. If
     * its host can be reached, it would have dialled again by then. */
    PATIENCE_AFTER_RESET_S = 4,
};

struct link {
    int64_t id;
    struct channel *channel; /* while it is being resumed too */
    json_t *unconfirmed;     /* what was sent after the first `confirmed` */
    int64_t confirmed, received;
    const struct link_handler *handler;
    void *context;

    bool is_broken;
    char *reason;     /* NULL after a reset */
    int seconds_left; /* counted one by one, so that a suspension counts as one */
    struct timer second;

    bool is_caller, has_reached_host;
    char *address; /* the other end's, which the supervisor dials only to try the network */
    uint32_t job;
    struct watch dialling;

    LIST_ENTRY(link) entry;
};

static LIST_HEAD(, link) links;

void link_close(struct link *link)
{
    if (!link)
        return;
    LIST_REMOVE(link, entry);
    channel_close(link->channel);
    timer_stop(&link->second);
    watch_close(&link->dialling);
    json_decref(link->unconfirmed);
    free(link->reason);
    free(link->address);
    free(link);
}

static void give_up(struct link *link, const char *reason)
{
    AUTO_FREE char *kept = reason ? copy(reason) : NULL;
    const struct link_handler *handler = link->handler;
    void *context = link->context;

    link_close(link);
    handler->on_gone(context, kept);
}

static void transmit(const struct link *link, json_t *record)
{
    put_number(record, "received", link->received);
    channel_send_record(link->channel, record);
}

void link_send(struct link *link, const struct message *message)
{
    if (!link)
        return;

    json_t *record = message_to_record(message);
    list_add(link->unconfirmed, record);
    if (!link->is_broken)
        transmit(link, record);
}

/* RESUME and RESUMED belong to one connection, and are not counted. */
static void send_once(const struct link *link, const struct message *message)
{
    json_auto_t *record = message_to_record(message);

    transmit(link, record);
}

static void confirm(struct link *link, int64_t received)
{
    while (link->confirmed < received && json_array_remove(link->unconfirmed, 0) == 0)
        link->confirmed++;
}

static void mend(struct link *link, int64_t received)
{
    AUTO_FREE char *reason = link->reason;
    json_t *record;
    size_t i;

    link->reason = NULL;
    link->is_broken = false;
    timer_stop(&link->second);
    confirm(link, received);
    json_array_foreach (link->unconfirmed, i, record)
        transmit(link, record);
    if (reason && link->handler->on_cut)
        link->handler->on_cut(link->context, NULL);
}

static void on_message(void *context, struct channel *channel, const struct message *message)
{
    struct link *link = context;

    (void)channel;
    if (!link->is_broken) {
        link->received++;
        confirm(link, message->received);
        link->handler->on_message(link->context, message);
    } else if (message->type == MESSAGE_GREETING) {
        send_once(link, &(struct message){MESSAGE_RESUME, .resume.link = link->id});
    } else if (message->type == MESSAGE_RESUMED && message->resumed.is_known) {
        mend(link, message->received);
    } else {
        give_up(link, "the cluster went on without this node");
    }
}

static void on_close(void *context, struct channel *channel, const char *reason);

static void adopt(struct link *link, struct channel *channel)
{
    static const struct channel_handler handler = {on_message, on_close};

    link->channel = channel;
    channel_set_handler(channel, &handler, link);
    if (!link->is_caller) {
        free(link->address);
        link->address = socket_peer(channel_fd(channel));
    }
    (void)socket_limit_silence(channel_fd(channel), SILENCE_LIMIT_S); /* not on a Unix socket */
}

static void on_dialled(void *context)
{
    struct link *link = context;
    int fd = event_loop_unwatch(default_loop(), &link->dialling), error = socket_error(fd);

    link->has_reached_host |= !error || error == ECONNREFUSED;
    if (error || !link->is_caller)
        close_fd(&fd);
    else
        adopt(link, channel_open(fd, ROLE_CALLER, link->job, NULL, NULL));
    if (error == ECONNREFUSED && link->is_caller)
        give_up(link, link->reason);
}

static void note_cut(struct link *link, const char *reason)
{
    link->reason = copy(reason);
    link->seconds_left = PATIENCE_S;
    if (link->handler->on_cut)
        link->handler->on_cut(link->context, reason);
}

/* Afresh each second, since the kernel would wait ever longer between its own tries. */
static void on_second(void *context)
{
    struct link *link = context;
    bool was_killed = !link->is_caller && (link->has_reached_host || !*link->address);

    if (link->seconds_left == 0 && (link->reason || was_killed)) {
        give_up(link, link->reason);
        return;
    }
    if (link->seconds_left-- == 0)
        note_cut(link, strerror(ECONNRESET));
    timer_start(&link->second, 1000, on_second, link);
    watch_close(&link->dialling);

    bool must_dial = link->is_caller ? !link->channel : !link->reason;
    int fd = must_dial ? socket_connect(link->address, NULL) : -1;
    if (fd >= 0)
        watch_start(&link->dialling, fd, EPOLLOUT, on_dialled, link);
}

static void on_close(void *context, struct channel *channel, const char *reason)
{
    struct link *link = context;
    int error = channel_error(channel);

    link->channel = NULL;
    if (link->is_broken)
        return;
    if (!error) {
        give_up(link, reason);
        return;
    }
    link->is_broken = true;
    link->has_reached_host = false;
    link->seconds_left = PATIENCE_AFTER_RESET_S;
    timer_start(&link->second, 0, on_second, link);
    if (error != ECONNRESET)
        note_cut(link, reason);
}

static struct link *link_new(struct channel *channel, const struct link_handler *handler,
                             void *context)
{
    struct link *link = allocate(sizeof(*link));

    *link = (struct link){.unconfirmed = list_new(), .handler = handler, .context = context};
    LIST_INSERT_HEAD(&links, link, entry);
    adopt(link, channel);
    return link;
}

struct link *link_call(const struct finding *found, const struct link_handler *handler,
                       void *context)
{
    struct link *link = link_new(found->channel, handler, context);

    link->is_caller = true;
    replace_text(&link->address, found->address);
    link->job = found->job;
    if (found->protocol != PROTOCOL)
        die(OTHER_RELEASE, link->job);
    if (random_bytes(&link->id, sizeof(link->id)) < 0)
        die("cannot get random bytes: %s", strerror(errno));
    link->id |= 1; /* never 0, which is what an earlier release seems to send */
    return link;
}

int64_t link_id(const struct link *link)
{
    return link->id;
}

struct link *link_accept(struct channel *channel, int64_t id, const struct link_handler *handler,
                         void *context)
{
    struct link *link = link_new(channel, handler, context);

    link->id = id;
    link->received = 1;
    return link;
}

void link_resume(struct channel *channel, const struct message *resume)
{
    struct link *link;

    LIST_FOREACH (link, &links, entry) {
        if (link->is_caller || link->id != resume->resume.link)
            continue;
        channel_close(link->channel); /* this end may not have noticed the break */
        adopt(link, channel);
        send_once(link, &(struct message){MESSAGE_RESUMED, .resumed.is_known = true});
        mend(link, resume->received);
        return;
    }
    channel_send(channel, &(struct message){.type = MESSAGE_RESUMED});
    channel_close(channel);
}

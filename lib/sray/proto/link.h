/* A channel that outlives a broken connection, between the supervisor and an agent or a joined job.
 *
 * Each message says how many the sender has received, and each end keeps what it has sent until it
 * hears that. When the connection breaks, the caller dials again and sends RESUME, and both ends
 * repeat what the other lacks. So no message is lost, repeated or out of order, but for what is
 * unconfirmed when a broken link is closed. */
#ifndef SRAY_PROTO_LINK_H
#define SRAY_PROTO_LINK_H

#include "proto/locate.h"

struct link;

struct link_handler {
    void (*on_message)(void *context, const struct message *message);
    /* The link is freed by then. `reason` is NULL if the other process ended or hung up. */
    void (*on_gone)(void *context, const char *reason);
    /* With a reason when the connection breaks, and with NULL when it is back. May be NULL. */
    void (*on_cut)(void *context, const char *reason);
};

/* The caller's end, which takes over the channel of a finding. Its first message, a HELLO or a
 * JOIN, must carry link_id(). Dies if the supervisor is of another release. */
struct link *link_call(const struct finding *found, const struct link_handler *handler,
                       void *context) NEVER_NULL;
int64_t link_id(const struct link *link);

/* The supervisor's end, of a channel on which that first message has come. */
struct link *link_accept(struct channel *channel, int64_t id, const struct link_handler *handler,
                         void *context) NEVER_NULL;

/* For the supervisor, when a channel's first message is RESUME. */
void link_resume(struct channel *channel, const struct message *resume);

/* Both accept NULL. */
void link_send(struct link *link, const struct message *message);
void link_close(struct link *link);

#endif

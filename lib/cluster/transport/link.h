/* A connection of the driver's, which carries frames and never blocks. */
#ifndef CLUSTER_LINK_H
#define CLUSTER_LINK_H

#include "cluster/transport/inbox.h"
#include "util/event_loop.h"

/* What the links of one driver share. */
struct transport {
    struct event_loop loop;
    TAILQ_HEAD(, link) unflushed;
};

struct link {
    struct transport *transport;
    struct watch watch;
    TAILQ_ENTRY(link) unflushed;
    TAILQ_HEAD(, chunk) chunks;
    size_t backlog; /* bytes not yet written */
    bool congested, broken;
    struct blob *reason; /* why it broke, where that is known */
    struct inbox inbox;
};

/* Returns false if the frame makes no sense. The link drops the payload afterwards. */
typedef bool (*frame_handler)(void *context, const struct frame *frame);

/* `link` must be zeroed. Takes over `fd`, even on failure. */
int link_open(struct link *link, struct transport *transport, int fd, loop_fn *ready,
              void *context);
void link_close(struct link *link);

/* Queues a frame for transport_flush() to write. A failure breaks the link. */
void link_send(struct link *link, enum frame_kind kind, const void *body, size_t body_size,
               struct blob *payload);
void transport_flush(struct transport *transport);

/* For `ready`: writes and reads what it can. Returns false once the link is over. */
bool link_serve(struct link *link, frame_handler handle);

/* Makes the link's next link_serve() its last. `reason` may be NULL. */
void link_break(struct link *link, const char *reason);

#endif

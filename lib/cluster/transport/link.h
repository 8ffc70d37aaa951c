/* A connection that carries frames and never blocks. */
#ifndef CLUSTER_LINK_H
#define CLUSTER_LINK_H

#include "cluster/transport/inbox.h"
#include "util/event_loop.h"

/* What the links of one process share. */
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
    char reply[CONTACT_SECRET_SIZE];
    size_t reply_lacking; /* bytes of that, which the other end must give before any frame */
    struct inbox inbox;
};

/* Returns false if the frame makes no sense. The link drops the payload afterwards. */
typedef bool (*frame_handler)(void *context, const struct frame *frame);

/*
 * The usual soft limit of 1024 descriptors is there for programs that use select(). Past the first
 * few, this raises it and moves above it, which leaves such a program its own. Returns the new one.
 */
int fd_move_above_select(int fd);

/* Close the loop even if this fails. */
int transport_open(struct transport *transport);

/* `link` must be zeroed. Takes over `fd`, even on failure. */
int link_open(struct link *link, struct transport *transport, int fd, loop_fn *ready,
              void *context);
void link_close(struct link *link);

/* For a new link: sends a secret, ahead of any frame. */
void link_send_secret(struct link *link, const char *secret);
/* The same, and takes no frame until the reply has come. */
void link_challenge(struct link *link, const char *secret, const char *reply);
bool link_is_trusted(const struct link *link);

/* Queues a frame for transport_flush() to write. A failure breaks the link. */
void link_send(struct link *link, enum frame_kind kind, const void *body, size_t body_size,
               struct blob *payload);
/* The same for a payload that is not copied, and must last until it is written. */
void link_send_view(struct link *link, enum frame_kind kind, const void *body, size_t body_size,
                    const char *payload, size_t payload_size);
void transport_flush(struct transport *transport);

/* For `ready`: writes and reads what it can. Returns false once the link is over. */
bool link_serve(struct link *link, frame_handler handle);

/* Makes the link's next link_serve() its last. `reason` may be NULL. */
void link_break(struct link *link, const char *reason);
/* Why it is over, or `otherwise` if that is not known. */
const char *link_reason(const struct link *link, const char *otherwise);

#endif

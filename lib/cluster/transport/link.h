/* A connection of the driver's, which carries frames and never blocks. */
#ifndef CLUSTER_LINK_H
#define CLUSTER_LINK_H

#include "cluster/sched/driver.h"
#include "cluster/transport/inbox.h"

struct link {
    struct watch watch;
    struct list unflushed; /* in the driver's list */
    struct list chunks;
    size_t backlog; /* bytes not yet written */
    bool congested, broken;
    struct blob *reason; /* why it broke, where that is known */
    struct inbox inbox;
};

/* Returns false if the frame makes no sense. The link drops the payload afterwards. */
typedef bool (*frame_handler)(struct driver *driver, struct link *link, const struct frame *frame);

/* `link` must be zeroed. Takes over `fd`, even on failure. */
int link_open(struct driver *driver, struct link *link, int fd,
              void (*ready)(struct driver *, struct watch *));
void link_close(struct driver *driver, struct link *link);

/* Queues a frame for driver_flush() to write. A failure breaks the link. */
void link_send(struct driver *driver, struct link *link, enum frame_kind kind, const void *body,
               size_t body_size, struct blob *payload);
void link_flush(struct driver *driver, struct link *link);

/* For `ready`: writes and reads what it can. Returns false once the link is over. */
bool link_serve(struct driver *driver, struct link *link, frame_handler handle);

/* Makes the link's next link_serve() its last. `reason` may be NULL. */
void link_break(struct link *link, const char *reason);

#endif

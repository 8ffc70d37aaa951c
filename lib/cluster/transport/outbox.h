/*
 * A worker's unsent frames. They lie in memory shared with its monitor, so results can be written
 * in batches and still not be lost when the next task crashes.
 */
#ifndef CLUSTER_OUTBOX_H
#define CLUSTER_OUTBOX_H

#include "cluster/store/blob.h"
#include "cluster/transport/protocol.h"

#include <stdatomic.h>
#include <sys/socket.h>

enum {
    OUTBOX_SIZE = 64 << 10
};

/* Atomic only so that a death between any two instructions leaves the truth. */
struct outbox {
    _Atomic size_t used;  /* always whole frames */
    _Atomic bool writing; /* so nobody knows where the stream stands */
    struct mmsghdr sent;  /* its msg_len counts the bytes that have gone */
    char bytes[OUTBOX_SIZE];
};

/* NULL on failure. */
struct outbox *outbox_new(void);

/* Both may block, and return false if the driver has gone. */
bool outbox_post(struct outbox *outbox, enum frame_kind kind, const void *body, size_t body_size,
                 const struct blob *payload);
bool outbox_flush(struct outbox *outbox);

/* For the monitor, before it posts. False if the worker's last frame cannot be finished. */
bool outbox_take_over(struct outbox *outbox);

#endif

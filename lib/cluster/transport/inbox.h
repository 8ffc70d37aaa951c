/* Cuts a stream into frames. */
#ifndef CLUSTER_INBOX_H
#define CLUSTER_INBOX_H

#include "cluster/store/blob.h"
#include "cluster/transport/protocol.h"

#include <sys/types.h>

enum {
    INBOX_SIZE = 64 << 10
};

struct frame {
    uint32_t kind;
    size_t body_size;
    const char *body;     /* valid until the inbox is filled again */
    struct blob *payload; /* the receiver drops it */
};

/* All zeroes is an empty inbox. */
struct inbox {
    size_t start, end;
    struct frame partial; /* its payload is still arriving, straight into the blob */
    size_t received;
    char bytes[INBOX_SIZE];
};

/* One recv(), with its result. Take every whole frame before filling again. */
ssize_t inbox_fill(struct inbox *inbox, int fd, int flags);

/* Returns 1 with a frame, 0 if none is whole yet, or an error code. */
int inbox_take(struct inbox *inbox, struct frame *frame);

void inbox_clear(struct inbox *inbox);

/* Copies the body, if it is exactly this size. */
bool frame_body(const struct frame *frame, void *body, size_t size);

#endif

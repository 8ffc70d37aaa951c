/* Cuts a stream into frames. */
#ifndef CLUSTER_INBOX_H
#define CLUSTER_INBOX_H

#include "cluster/store/blob.h"
#include "cluster/transport/protocol.h"

#include <sys/types.h>

enum {
    INBOX_SIZE = 64 << 10
};

/*
 * May choose where a frame's payload goes: to `into`, or nowhere if it leaves that NULL. It can
 * also give the frame a blob. If it returns false, the payload goes into a new blob.
 */
typedef bool payload_fn(void *context, struct frame *frame, char **into);

/* All zeroes is an empty inbox. */
struct inbox {
    payload_fn *place_payload; /* may be NULL */
    void *context;
    size_t start, end;
    struct frame partial; /* its payload is still arriving, straight to `into` */
    char *into;
    size_t received;
    char bytes[INBOX_SIZE];
};

/* One recv(), with its result. Take every whole frame before filling again. */
ssize_t inbox_fill(struct inbox *inbox, int fd, int flags);

/* Returns 1 with a frame, 0 if none is whole yet, or an error code. */
int inbox_take(struct inbox *inbox, struct frame *frame);

void inbox_clear(struct inbox *inbox);

#endif

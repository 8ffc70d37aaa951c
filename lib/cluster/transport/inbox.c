#include "cluster/transport/inbox.h"

#include <sys/socket.h>

_Static_assert(sizeof(struct frame_header) + MAX_BODY < INBOX_SIZE, "a body must fit");

static ssize_t fill_payload(struct inbox *inbox, int fd, int flags)
{
    size_t lacking = inbox->partial.payload_size - inbox->received;
    char unwanted[16 << 10];
    ssize_t got = inbox->into ? recv(fd, inbox->into + inbox->received, lacking, flags)
                              : recv(fd, unwanted,
                                     lacking < sizeof unwanted ? lacking : sizeof unwanted, flags);

    if (got > 0)
        inbox->received += (size_t)got;
    return got;
}

ssize_t inbox_fill(struct inbox *inbox, int fd, int flags)
{
    if (inbox->partial.payload_size)
        return fill_payload(inbox, fd, flags);
    inbox->end -= inbox->start;
    memmove(inbox->bytes, inbox->bytes + inbox->start, inbox->end);
    inbox->start = 0;

    ssize_t got = recv(fd, inbox->bytes + inbox->end, INBOX_SIZE - inbox->end, flags);
    if (got > 0)
        inbox->end += (size_t)got;
    return got;
}

static int make_room(struct inbox *inbox)
{
    struct frame *frame = &inbox->partial;

    inbox->into = NULL;
    if (inbox->place_payload && inbox->place_payload(inbox->context, frame, &inbox->into))
        return 0;
    if (!(frame->payload = blob_new(frame->payload_size)))
        return fail_memory();
    inbox->into = frame->payload->bytes;
    return 0;
}

/* Returns 1 if a frame has begun. */
static int begin_frame(struct inbox *inbox)
{
    struct frame_header header;
    const char *at = inbox->bytes + inbox->start;
    size_t available = inbox->end - inbox->start;

    if (available < sizeof header)
        return 0;
    memcpy(&header, at, sizeof header);
    if (header.body_size > MAX_BODY || header.payload_size > CLUSTER_MAX_SIZE)
        return fail(CLUSTER_EINVAL, "a corrupt frame arrived");

    size_t prefix = sizeof header + header.body_size;
    if (available < prefix)
        return 0;
    inbox->partial = (struct frame){header.kind, header.body_size, at + sizeof header,
                                    header.payload_size, NULL};
    inbox->received = available - prefix;
    if (inbox->received > header.payload_size)
        inbox->received = header.payload_size;
    if (header.payload_size) {
        int error = make_room(inbox);

        if (error)
            return error;
        if (inbox->into)
            memcpy(inbox->into, at + prefix, inbox->received);
    }
    inbox->start += prefix + inbox->received;
    return 1;
}

int inbox_take(struct inbox *inbox, struct frame *frame)
{
    int begun = inbox->partial.payload_size ? 1 : begin_frame(inbox);

    if (begun <= 0)
        return begun;
    if (inbox->received < inbox->partial.payload_size)
        return 0;
    *frame = inbox->partial;
    inbox->partial = (struct frame){0};
    return 1;
}

void inbox_clear(struct inbox *inbox)
{
    blob_drop(inbox->partial.payload);
    inbox->partial = (struct frame){0};
    inbox->start = inbox->end = 0;
}

#include "cluster/transport/inbox.h"

#include <string.h>
#include <sys/socket.h>

_Static_assert(sizeof(struct frame_header) + MAX_BODY < INBOX_SIZE, "a body must fit");

ssize_t inbox_fill(struct inbox *inbox, int fd, int flags)
{
    struct blob *payload = inbox->partial.payload;
    ssize_t got;

    if (payload) {
        got = recv(fd, payload->bytes + inbox->received, payload->size - inbox->received, flags);
        if (got > 0)
            inbox->received += (size_t)got;
        return got;
    }
    inbox->end -= inbox->start;
    memmove(inbox->bytes, inbox->bytes + inbox->start, inbox->end);
    inbox->start = 0;
    got = recv(fd, inbox->bytes + inbox->end, INBOX_SIZE - inbox->end, flags);
    if (got > 0)
        inbox->end += (size_t)got;
    return got;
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
    inbox->partial = (struct frame){header.kind, header.body_size, at + sizeof header, NULL};
    inbox->received = available - prefix;
    if (inbox->received > header.payload_size)
        inbox->received = header.payload_size;
    if (header.payload_size) {
        inbox->partial.payload = blob_new(header.payload_size);
        if (!inbox->partial.payload)
            return fail_memory();
        memcpy(inbox->partial.payload->bytes, at + prefix, inbox->received);
    }
    inbox->start += prefix + inbox->received;
    return 1;
}

int inbox_take(struct inbox *inbox, struct frame *frame)
{
    int begun = inbox->partial.payload ? 1 : begin_frame(inbox);

    if (begun <= 0)
        return begun;
    if (inbox->received < blob_size(inbox->partial.payload))
        return 0;
    *frame = inbox->partial;
    inbox->partial.payload = NULL;
    return 1;
}

void inbox_clear(struct inbox *inbox)
{
    blob_drop(inbox->partial.payload);
    inbox->partial.payload = NULL;
    inbox->start = inbox->end = 0;
}

bool frame_body(const struct frame *frame, void *body, size_t size)
{
    if (frame->body_size != size)
        return false;
    memcpy(body, frame->body, size);
    return true;
}

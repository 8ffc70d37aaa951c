#include "cluster/transport/outbox.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

enum {
    MAX_COPIED_PAYLOAD = OUTBOX_SIZE / 4
};

struct outbox *outbox_new(void)
{
    void *memory = mmap(NULL, sizeof(struct outbox), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    return memory == MAP_FAILED ? NULL : memory;
}

static bool send_all(const char *bytes, size_t size, int flags)
{
    while (size) {
        ssize_t sent = send(DRIVER_FD, bytes, size, flags | MSG_NOSIGNAL);

        if (sent < 0 && errno != EINTR)
            return false;
        if (sent > 0) {
            bytes += sent;
            size -= (size_t)sent;
        }
    }
    return true;
}

/* Sends what has not gone yet of the first `size` bytes, and empties the outbox. */
static bool write_out(struct outbox *outbox, size_t size, const struct blob *tail)
{
    size_t gone = outbox->sent.msg_len < size ? outbox->sent.msg_len : size;

    outbox->writing = gone < size;
    if (!send_all(outbox->bytes + gone, size - gone, tail ? MSG_MORE : 0) ||
        !send_all(blob_bytes(tail), blob_size(tail), 0))
        return false;
    outbox->used = 0;
    atomic_signal_fence(memory_order_seq_cst); /* or a death here could send them all again */
    outbox->sent.msg_len = 0;
    outbox->writing = false;
    return true;
}

/* A task may crash while another thread sends. sendmmsg() stores its count even then. */
bool outbox_flush(struct outbox *outbox)
{
    struct iovec frames = {outbox->bytes, outbox->used};

    if (!frames.iov_len)
        return true;
    outbox->sent.msg_hdr = (struct msghdr){.msg_iov = &frames, .msg_iovlen = 1};
    while (sendmmsg(DRIVER_FD, &outbox->sent, 1, MSG_NOSIGNAL) < 0) {
        if (errno != EINTR)
            return false;
    }
    return write_out(outbox, frames.iov_len, NULL);
}

bool outbox_take_over(struct outbox *outbox)
{
    return !outbox->writing && write_out(outbox, outbox->used, NULL);
}

bool outbox_post(struct outbox *outbox, enum frame_kind kind, const void *body, size_t body_size,
                 const struct blob *payload)
{
    struct frame_header header = {kind, (uint32_t)body_size, blob_size(payload)};
    size_t copied = header.payload_size <= MAX_COPIED_PAYLOAD ? header.payload_size : 0;
    size_t size = sizeof header + body_size + copied;

    if (outbox->used + size > OUTBOX_SIZE && !outbox_flush(outbox))
        return false;

    size_t used = outbox->used;
    char *at = mempcpy(outbox->bytes + used, &header, sizeof header);
    if (body_size)
        at = mempcpy(at, body, body_size);
    memcpy(at, blob_bytes(payload), copied);
    if (copied < header.payload_size)
        return write_out(outbox, used + size, payload);
    atomic_store_explicit(&outbox->used, used + size, memory_order_release);
    return true;
}

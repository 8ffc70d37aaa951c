#include "cluster/transport/outbox.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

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

static bool write_out(struct outbox *outbox, size_t size, const struct blob *tail)
{
    outbox->writing = true;
    if (!send_all(outbox->bytes, size, tail ? MSG_MORE : 0) ||
        !send_all(blob_bytes(tail), blob_size(tail), 0))
        return false;
    outbox->used = 0;
    outbox->writing = false;
    return true;
}

bool outbox_flush(struct outbox *outbox)
{
    return outbox->used == 0 || write_out(outbox, outbox->used, NULL);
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

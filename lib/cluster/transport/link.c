#include "cluster/transport/link.h"

#include "util/io.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/socket.h>

enum {
    CHUNK_SIZE = 32 << 10,
    MAX_COPIED_PAYLOAD = 8 << 10
};

/* Small frames, packed together, and then perhaps one large payload that was not copied. */
struct chunk {
    TAILQ_ENTRY(chunk) link;
    size_t used, written;
    struct blob *tail;
    char bytes[CHUNK_SIZE];
};

_Static_assert(sizeof(struct frame_header) + MAX_BODY + MAX_COPIED_PAYLOAD <= CHUNK_SIZE,
               "a frame must fit");

/*
 * The usual soft limit of 1024 descriptors is there for programs that use select(). Past the first
 * few, links raise it and move above it, which leaves such a program its own.
 */
static int move_above_select(int fd)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || fd >= FD_SETSIZE ||
        (fd < FD_SETSIZE / 4 && (rlim_t)fd < limit.rlim_cur / 4))
        return fd;
    limit.rlim_cur = limit.rlim_max;

    int moved = setrlimit(RLIMIT_NOFILE, &limit) < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, FD_SETSIZE);
    if (moved < 0)
        return fd;
    close_fd(&fd);
    return moved;
}

int link_open(struct link *link, struct transport *transport, int fd, loop_fn *ready, void *context)
{
    link->transport = transport;
    link->watch = (struct watch){move_above_select(fd), 0, ready, context};
    TAILQ_INIT(&link->chunks);
    if (event_loop_watch(&transport->loop, &link->watch, EPOLLIN) == 0)
        return 0;
    close_fd(&link->watch.fd);
    return fail_system("watch a descriptor");
}

static void drop_first_chunk(struct link *link)
{
    struct chunk *chunk = TAILQ_FIRST(&link->chunks);

    TAILQ_REMOVE(&link->chunks, chunk, link);
    blob_drop(chunk->tail);
    free(chunk);
}

void link_close(struct link *link)
{
    link_break(link, NULL);

    int fd = event_loop_unwatch(&link->transport->loop, &link->watch);
    close_fd(&fd);
    TAILQ_UNLINK(&link->transport->unflushed, link, unflushed);
    while (!TAILQ_EMPTY(&link->chunks))
        drop_first_chunk(link);
    inbox_clear(&link->inbox);
    blob_drop(link->reason);
    link->reason = NULL;
}

void link_break(struct link *link, const char *reason)
{
    if (link->broken)
        return;
    link->broken = true;
    if (reason)
        link->reason = blob_printf("%s", reason);
    (void)shutdown(link->watch.fd, SHUT_RDWR); /* fails only if it is down already */
}

static void break_with_errno(struct link *link)
{
    char buffer[128];

    link_break(link, strerror_r(errno, buffer, sizeof buffer));
}

static struct chunk *chunk_with_room(struct link *link, size_t size)
{
    struct chunk *chunk = TAILQ_BACK(chunk, &link->chunks, link);

    if (chunk && !chunk->tail && chunk->used + size <= CHUNK_SIZE)
        return chunk;
    chunk = malloc(sizeof *chunk);
    if (chunk) {
        chunk->used = chunk->written = 0;
        chunk->tail = NULL;
        TAILQ_INSERT_TAIL(&link->chunks, chunk, link);
    }
    return chunk;
}

static void append(struct chunk *chunk, const void *bytes, size_t size)
{
    if (size)
        memcpy(chunk->bytes + chunk->used, bytes, size);
    chunk->used += size;
}

void link_send(struct link *link, enum frame_kind kind, const void *body, size_t body_size,
               struct blob *payload)
{
    struct frame_header header = {kind, (uint32_t)body_size, blob_size(payload)};
    size_t copied = header.payload_size <= MAX_COPIED_PAYLOAD ? header.payload_size : 0;

    if (link->broken)
        return;

    struct chunk *chunk = chunk_with_room(link, sizeof header + body_size + copied);
    if (!chunk) {
        link_break(link, "the driver ran out of memory");
        return;
    }
    append(chunk, &header, sizeof header);
    append(chunk, body, body_size);
    append(chunk, blob_bytes(payload), copied);
    if (copied < header.payload_size)
        chunk->tail = blob_hold(payload);
    link->backlog += sizeof header + body_size + header.payload_size;
    if (!link->congested && !TAILQ_LINKED(link, unflushed))
        TAILQ_INSERT_TAIL(&link->transport->unflushed, link, unflushed);
}

/* Returns whether the first chunk was written to its end. */
static bool write_first_chunk(struct link *link)
{
    struct chunk *chunk = TAILQ_FIRST(&link->chunks);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that TAILQ_REMOVE moves the head */
    size_t head = chunk->written < chunk->used ? chunk->written : chunk->used;
    size_t tail = chunk->written - head;
    struct iovec parts[] = {
        {chunk->bytes + head, chunk->used - head},
        {(char *)blob_bytes(chunk->tail) + tail, blob_size(chunk->tail) - tail},
    };
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    ssize_t written = sendmsg(link->watch.fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);

    if (written < 0) {
        if (errno != EAGAIN && errno != EINTR)
            break_with_errno(link);
        return false;
    }
    chunk->written += (size_t)written;
    link->backlog -= (size_t)written;
    return chunk->written == chunk->used + blob_size(chunk->tail);
}

static void link_flush(struct link *link)
{
    TAILQ_UNLINK(&link->transport->unflushed, link, unflushed);
    while (!link->broken && link->backlog && write_first_chunk(link))
        drop_first_chunk(link);
    if (link->broken || link->congested == (link->backlog > 0))
        return;
    link->congested = !link->congested;
    if (event_loop_watch(&link->transport->loop, &link->watch,
                         link->congested ? EPOLLIN | EPOLLOUT : EPOLLIN) < 0)
        break_with_errno(link);
}

void transport_flush(struct transport *transport)
{
    while (!TAILQ_EMPTY(&transport->unflushed))
        link_flush(TAILQ_FIRST(&transport->unflushed));
}

bool link_serve(struct link *link, frame_handler handle)
{
    struct frame frame;
    int taken;

    if (link->congested)
        link_flush(link);

    ssize_t got = inbox_fill(&link->inbox, link->watch.fd, MSG_DONTWAIT);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return !link->broken;
    if (got < 0)
        break_with_errno(link);
    if (got <= 0)
        return false;

    while ((taken = inbox_take(&link->inbox, &frame)) > 0) {
        bool understood = handle(link->watch.context, &frame);

        blob_drop(frame.payload);
        if (!understood) {
            link_break(link, "a corrupt frame arrived");
            return false;
        }
    }
    if (taken < 0)
        link_break(link, cluster_last_error());
    return taken == 0;
}

#include "cluster/transport/link.h"

#include "util/io.h"
#include "util/random.h"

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
    const char *tail;
    size_t tail_size;
    struct blob *held; /* if the tail is a blob's */
    char bytes[CHUNK_SIZE];
};

_Static_assert(sizeof(struct frame_header) + MAX_BODY + MAX_COPIED_PAYLOAD <= CHUNK_SIZE,
               "a frame must fit");

int fd_move_above_select(int fd)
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

int transport_open(struct transport *transport)
{
    TAILQ_INIT(&transport->unflushed);
    return event_loop_open(&transport->loop) < 0 ? fail_system("make the event loop") : 0;
}

int link_open(struct link *link, struct transport *transport, int fd, loop_fn *ready, void *context)
{
    link->transport = transport;
    link->watch = (struct watch){fd_move_above_select(fd), 0, ready, context};
    link->inbox.context = context;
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
    blob_drop(chunk->held);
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

const char *link_reason(const struct link *link, const char *otherwise)
{
    return link->reason ? link->reason->bytes : otherwise;
}

static void break_with_errno(struct link *link)
{
    char buffer[128];

    link_break(link, strerror_r(errno, buffer, sizeof buffer));
}

/* Counts `size` bytes as queued. Returns NULL if the link is broken. */
static struct chunk *chunk_with_room(struct link *link, size_t size)
{
    struct chunk *chunk = TAILQ_BACK(chunk, &link->chunks, link);

    if (link->broken)
        return NULL;
    if (!chunk || chunk->tail || chunk->used + size > CHUNK_SIZE) {
        if (!(chunk = malloc(sizeof *chunk))) {
            link_break(link, "there was no memory for a message");
            return NULL;
        }
        chunk->used = chunk->written = chunk->tail_size = 0;
        chunk->tail = NULL;
        chunk->held = NULL;
        TAILQ_INSERT_TAIL(&link->chunks, chunk, link);
    }
    link->backlog += size;
    if (!link->congested && !TAILQ_LINKED(link, unflushed))
        TAILQ_INSERT_TAIL(&link->transport->unflushed, link, unflushed);
    return chunk;
}

static void append(struct chunk *chunk, const void *bytes, size_t size)
{
    if (size)
        memcpy(chunk->bytes + chunk->used, bytes, size);
    chunk->used += size;
}

/* Returns the chunk whose tail the payload has become, if it was not copied. */
static struct chunk *queue_frame(struct link *link, struct frame_header header, const void *body,
                                 const char *payload)
{
    size_t copied = header.payload_size <= MAX_COPIED_PAYLOAD ? header.payload_size : 0;
    struct chunk *chunk = chunk_with_room(link, sizeof header + header.body_size + copied);

    if (!chunk)
        return NULL;
    append(chunk, &header, sizeof header);
    append(chunk, body, header.body_size);
    append(chunk, payload, copied);
    if (copied == header.payload_size)
        return NULL;
    chunk->tail = payload;
    chunk->tail_size = header.payload_size;
    link->backlog += header.payload_size;
    return chunk;
}

void link_send(struct link *link, enum frame_kind kind, const void *body, size_t body_size,
               struct blob *payload)
{
    struct frame_header header = {kind, (uint32_t)body_size, blob_size(payload)};
    struct chunk *chunk = queue_frame(link, header, body, blob_bytes(payload));

    if (chunk)
        chunk->held = blob_hold(payload);
}

void link_send_view(struct link *link, enum frame_kind kind, const void *body, size_t body_size,
                    const char *payload, size_t payload_size)
{
    (void)queue_frame(link, (struct frame_header){kind, (uint32_t)body_size, payload_size}, body,
                      payload); /* there is nothing to hold */
}

void link_send_secret(struct link *link, const char *secret)
{
    struct chunk *chunk = chunk_with_room(link, CONTACT_SECRET_SIZE);

    if (chunk)
        append(chunk, secret, CONTACT_SECRET_SIZE);
}

void link_challenge(struct link *link, const char *secret, const char *reply)
{
    link_send_secret(link, secret);
    memcpy(link->reply, reply, CONTACT_SECRET_SIZE);
    link->reply_lacking = CONTACT_SECRET_SIZE;
}

bool link_is_trusted(const struct link *link)
{
    return !link->broken && !link->reply_lacking;
}

/* Returns false if the reply is wrong. It stays in the inbox until all of it has come. */
static bool check_reply(struct link *link)
{
    if (link->inbox.end < link->reply_lacking)
        return true;
    if (!secrets_match(link->inbox.bytes, link->reply, CONTACT_SECRET_SIZE)) {
        link_break(link, "another process has taken its port");
        return false;
    }
    link->inbox.start = link->reply_lacking;
    link->reply_lacking = 0;
    return true;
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
        {chunk->tail ? (char *)chunk->tail + tail : NULL, chunk->tail_size - tail},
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
    return chunk->written == chunk->used + chunk->tail_size;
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
    if (got <= 0 || (link->reply_lacking && !check_reply(link)))
        return false;
    if (link->reply_lacking)
        return true;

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

#include "util/secret_listener.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "util/io.h"
#include "util/random.h"

struct pending_caller {
    struct watch watch;
    TAILQ_ENTRY(pending_caller) link;
    struct secret_listener *owner;
    size_t received;
    char bytes[];
};

static void end_wait(struct pending_caller *caller, bool has_greeted)
{
    struct secret_listener *owner = caller->owner;
    int fd = event_loop_unwatch(owner->listener.loop, &caller->watch);

    TAILQ_REMOVE(&owner->pending, caller, link);
    owner->pending_count--;
    if (has_greeted && secrets_match(caller->bytes, owner->secret, SECRET_SIZE))
        owner->callback(owner->context, fd, caller->bytes + SECRET_SIZE);
    else
        close_fd(&fd);
    free(caller);
}

static void on_bytes(void *context)
{
    struct pending_caller *caller = context;
    size_t size = SECRET_SIZE + caller->owner->greeting_size;
    ssize_t got =
        recv(caller->watch.fd, caller->bytes + caller->received, size - caller->received, 0);

    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got <= 0 || (caller->received += (size_t)got) == size)
        end_wait(caller, got > 0);
}

static void on_connection(void *context, int fd)
{
    struct secret_listener *owner = context;
    struct pending_caller *caller = malloc(sizeof(*caller) + SECRET_SIZE + owner->greeting_size);

    if (caller)
        *caller = (struct pending_caller){.watch = {fd, 0, on_bytes, caller}, .owner = owner};
    if (!caller || event_loop_watch(owner->listener.loop, &caller->watch, EPOLLIN) < 0) {
        free(caller);
        close_fd(&fd);
        return;
    }
    TAILQ_INSERT_TAIL(&owner->pending, caller, link);

    /* Only its own callback may free a watch, so those pushed out stay until the loop sees them. */
    caller = TAILQ_FIRST(&owner->pending);
    for (size_t count = ++owner->pending_count; count > MAX_PENDING_CALLERS; count--) {
        (void)shutdown(caller->watch.fd, SHUT_RDWR); /* fails only if it is down already */
        caller = TAILQ_NEXT(caller, link);
    }
}

int secret_listener_open(struct secret_listener *listener, struct event_loop *loop, int fd)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } own = {.v6 = {0}};

    TAILQ_INIT(&listener->pending);
    if (listener_open(&listener->listener, loop, fd, on_connection, listener) < 0 ||
        random_text(listener->secret, SECRET_SIZE) < 0 ||
        getsockname(fd, &own.any, &(socklen_t){sizeof(own)}) < 0) {
        listener_close(&listener->listener);
        return -1;
    }
    listener->listener.spare = open("/dev/null", O_RDONLY | O_CLOEXEC);
    listener->port = ntohs(own.any.sa_family == AF_INET ? own.v4.sin_port : own.v6.sin6_port);
    return 0;
}

void secret_listener_close(struct secret_listener *listener)
{
    listener_close(&listener->listener);
    TAILQ_EACH (pending_caller, caller, &listener->pending, link)
        end_wait(caller, false);
}

#include "util/listener.h"

#include <errno.h>
#include <fcntl.h>

#include "util/clock.h"
#include "util/io.h"

enum {
    PAUSE_MS = 100
};

int listen_at(int fd, const struct sockaddr *address, socklen_t size)
{
    if (set_socket_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) < 0 || bind(fd, address, size) < 0)
        return -1;
    return listen(fd, INT16_MAX);
}

static void resume(void *context)
{
    struct listener *listener = context;

    if (event_loop_watch(listener->loop, &listener->watch, EPOLLIN) < 0)
        event_loop_set_timer(listener->loop, &listener->pause, clock_ms() + PAUSE_MS);
}

/* A connection that cannot be accepted stays pending, and the loop must not spin on it. */
static void on_connection(void *context)
{
    struct listener *listener = context;
    int fd = accept4(listener->watch.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd >= 0) {
        listener->callback(listener->context, fd);
    } else if ((errno == EMFILE || errno == ENFILE) && listener->spare >= 0) {
        close_fd(&listener->spare);
        fd = accept4(listener->watch.fd, NULL, NULL, SOCK_CLOEXEC);
        close_fd(&fd);
        listener->spare = open("/dev/null", O_RDONLY | O_CLOEXEC);
    } else if ((errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) &&
               event_loop_watch(listener->loop, &listener->watch, 0) == 0) {
        event_loop_set_timer(listener->loop, &listener->pause, clock_ms() + PAUSE_MS);
    }
}

int listener_open(struct listener *listener, struct event_loop *loop, int fd,
                  connection_fn *callback, void *context)
{
    *listener = (struct listener){.loop = loop,
                                  .watch = {fd, 0, on_connection, listener},
                                  .pause = {.callback = resume, .context = listener},
                                  .spare = -1,
                                  .callback = callback,
                                  .context = context};
    return event_loop_watch(loop, &listener->watch, EPOLLIN);
}

void listener_close(struct listener *listener)
{
    if (!listener->watch.callback)
        return;

    int fd = event_loop_unwatch(listener->loop, &listener->watch);
    close_fd(&fd);
    close_fd(&listener->spare);
    event_loop_set_timer(listener->loop, &listener->pause, 0);
}

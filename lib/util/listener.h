/* Accepts connections. It never prints or exits: a call that fails returns -1 with errno set. */
#ifndef UTIL_LISTENER_H
#define UTIL_LISTENER_H

#include <sys/socket.h>

#include "util/event_loop.h"

/* It owns `fd`, which does not block. */
typedef void connection_fn(void *context, int fd);

struct listener {
    struct event_loop *loop;
    struct watch watch;
    struct timer pause;
    int spare; /* with this descriptor to give up, a lack of them refuses callers; else they wait */
    connection_fn *callback;
    void *context;
};

int listen_at(int fd, const struct sockaddr *address, socklen_t size);

/* Takes over `fd`, so close it even if opening fails. Closing a zeroed or closed one is safe. */
int listener_open(struct listener *listener, struct event_loop *loop, int fd,
                  connection_fn *callback, void *context);
void listener_close(struct listener *listener);

#endif

/* A TCP listener for callers who begin with its secret, and then a greeting of a fixed size. One
 * who says nothing holds nobody else up. It never prints or exits. */
#ifndef UTIL_SECRET_LISTENER_H
#define UTIL_SECRET_LISTENER_H

#include "util/listener.h"

enum {
    SECRET_SIZE = 32,
    MAX_PENDING_CALLERS = 128 /* one more pushes the oldest out */
};

struct secret_listener {
    /* The owner sets these three, and zeroes the rest. The callback owns `fd`. */
    size_t greeting_size;
    void (*callback)(void *context, int fd, const void *greeting);
    void *context;

    char secret[SECRET_SIZE + 1];
    int port;
    struct listener listener;
    TAILQ_HEAD(, pending_caller) pending; /* the oldest first */
    size_t pending_count;
};

/* Takes over the listening socket `fd`. On failure it is closed, and returns -1 with errno set. */
int secret_listener_open(struct secret_listener *listener, struct event_loop *loop, int fd);
void secret_listener_close(struct secret_listener *listener);

#endif

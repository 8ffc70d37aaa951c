/*
 * Connections between workers, and between stores. Each listens with two secrets of its own, which
 * only the driver passes on. So an outsider can neither call one, nor stand in for one that has
 * gone.
 */
#ifndef CLUSTER_CONTACT_H
#define CLUSTER_CONTACT_H

#include "cluster/transport/link.h"
#include "util/secret_listener.h"

struct contact_listener {
    struct secret_listener secret;
    struct contact contact;
    connection_fn *callback;
    void *context;
};

/*
 * Listens at the address by which this process reaches the driver, or with no port if the driver is
 * its parent. `listener` must be zeroed. The callback gets those who gave the secret.
 */
int contact_listen(struct contact_listener *listener, struct event_loop *loop,
                   connection_fn *callback, void *context);

/* As link_open(), without waiting. Send nothing private until link_is_trusted(). */
int contact_dial(const struct contact *contact, struct link *link, struct transport *transport,
                 loop_fn *ready, void *context);

/* Sends without delay, and notices within half a minute that the other end has vanished. */
bool tcp_tune(int fd);

#endif

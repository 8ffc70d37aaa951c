/*
 * The port to which the holders of Ray's leases connect their workers. A guest sends a secret,
 * which is all that is read until it is right, and then a HELLO. It gets a second secret back, so
 * that a worker never takes tasks from a stranger who found the port free.
 */
#ifndef CLUSTER_RAY_LISTENER_H
#define CLUSTER_RAY_LISTENER_H

#include "cluster/sched/driver.h"

struct worker_listener {
    struct watch listener;
    struct list guests; /* the oldest first */
    size_t guest_count;
    int spare; /* a descriptor to give up when there are none, to turn a guest away */
    int port;
    char worker_secret[SECRET_SIZE + 1], driver_secret[SECRET_SIZE + 1];
};

void worker_listener_init(struct worker_listener *listener);
/* `address` is numeric. */
int worker_listener_open(struct driver *driver, struct worker_listener *listener,
                         const char *address);
void worker_listener_close(struct driver *driver, struct worker_listener *listener);

#endif

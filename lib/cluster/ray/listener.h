/*
 * The port to which Ray's tasks connect the workers and stores that they start. Each sends a secret
 * and a HELLO. It gets a second secret back, so that a worker never takes tasks from another
 * process that found the port free.
 */
#ifndef CLUSTER_RAY_LISTENER_H
#define CLUSTER_RAY_LISTENER_H

#include "cluster/driver/driver.h"
#include "util/secret_listener.h"

struct worker_listener {
    struct driver *driver; /* NULL until it is opened */
    struct secret_listener tcp;
    char driver_secret[SECRET_SIZE + 1];
};

/* `listener` must be zeroed, and `address` numeric. The caller closes `tcp`. */
int worker_listener_open(struct driver *driver, struct worker_listener *listener,
                         const char *address);

#endif

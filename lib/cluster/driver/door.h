/*
 * The port to which the holders of Ray's leases connect their workers. A guest sends a secret,
 * which is all that is read until it is right, and then a HELLO. It gets a second secret back, so
 * that a worker never takes tasks from a stranger who found the port free.
 */
#ifndef CLUSTER_DOOR_H
#define CLUSTER_DOOR_H

#include "cluster/driver/driver.h"

struct door {
    struct watch listener;
    struct list guests; /* the oldest first */
    size_t guest_count;
    int spare; /* a descriptor to give up when there are none, to turn a guest away */
    int port;
    char worker_secret[SECRET_SIZE + 1], driver_secret[SECRET_SIZE + 1];
};

void door_init(struct door *door);
/* `address` is numeric. */
int door_open(struct driver *driver, struct door *door, const char *address);
void door_close(struct driver *driver, struct door *door);

#endif

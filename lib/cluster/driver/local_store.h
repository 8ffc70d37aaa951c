/* A store on this machine: a child process, and segments that are files which the driver holds. */
#ifndef CLUSTER_LOCAL_STORE_H
#define CLUSTER_LOCAL_STORE_H

#include "cluster/driver/driver.h"

/* All zeroes is none. */
struct local_store {
    uint64_t id;
    pid_t pid;
    bool is_started; /* the process is that of `id`, and not of one that has been stopped */
    struct segment_file wanted;
    struct local_segment *segments;
};

/* Notes an order about stores, and ignores any other. */
void local_store_order(struct local_store *store, const struct order *order);
/* In the loop: carries out what was noted. Returns false if it should be called again soon. */
bool local_store_work(struct local_store *store, struct driver *driver);
void local_store_close(struct local_store *store);

#endif

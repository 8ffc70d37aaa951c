/* How the program is run again, as a worker or as a store. */
#ifndef CLUSTER_LAUNCH_H
#define CLUSTER_LAUNCH_H

#include "cluster/transport/spawn.h"

#include <limits.h>
#include <stdint.h>
#include <wordexp.h>

struct launch {
    char **arguments;
    wordexp_t wrapper; /* the words of CLUSTER_WRAPPER */

    /* For cluster_config_worker_entry(); `library` is "" without it. */
    char library[PATH_MAX];
    uintptr_t entry;        /* its address in that */
    char preload[PATH_MAX]; /* libcluster itself, which the host does not load */
};

/* `entry` may be NULL. Close it even after a failure. */
int launch_open(struct launch *launch, int (*entry)(void));
void launch_close(struct launch *launch);

/* As spawn(), on this machine. Only a worker has `requests`, and only a worker is wrapped. */
int launch_spawn(const struct launch *launch, char *const *settings, int *requests, pid_t *pid,
                 int *socket);

#endif

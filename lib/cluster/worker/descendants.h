/*
 * The processes that a worker's tasks have started, seen from its monitor. They become the
 * monitor's children when their parents go. Its other children, which are monitors too, are those
 * in its own process group.
 */
#ifndef CLUSTER_DESCENDANTS_H
#define CLUSTER_DESCENDANTS_H

#include <stdbool.h>
#include <sys/types.h>

/* Reaps the children that have exited. The worker stays a zombie; returns whether it is one. */
bool descendants_reap(pid_t worker);

/* Once the worker is a zombie. They get SIGTERM first, so that srun or mpirun can end its own. */
void descendants_end(pid_t worker);

#endif

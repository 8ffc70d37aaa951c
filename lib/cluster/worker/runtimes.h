/* The runtimes of C++ and Fortran, which a program may have brought. We link neither. */
#ifndef CLUSTER_RUNTIMES_H
#define CLUSTER_RUNTIMES_H

#include "cluster/worker/crash_report.h"

/* Finds them, and has an exception that nothing catches described in `report`. */
void runtimes_attach(struct crash_report *report);
/* Writes out their buffers, as their exit handlers would. */
void runtimes_flush(void);
/* A C++ name as it was written, for the caller to free; or NULL. */
char *runtimes_demangle(const char *name);

/*
 * guard.c. Calls one of the program's functions from a frame that cannot be unwound. An exception
 * thus never passes through libcluster to a handler in main(), and a backtrace ends here.
 */
int call_guarded(cluster_fn function, cluster_task_t *task, const void *arg, size_t size);

#endif

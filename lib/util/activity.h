/* What a libcluster process shows of its work, for `sray top` and `sray stack`. It is an array of
 * these rows, one for each registered function, in a memory file that is read through /proc. So it
 * costs no system call, and can be read while the process is stuck. */
#ifndef UTIL_ACTIVITY_H
#define UTIL_ACTIVITY_H

#include <stdint.h>

/* The file's name. Programs and sray are upgraded apart, so another layout needs another name. */
#define ACTIVITY_OF_DRIVER "libcluster-1-driver"
#define ACTIVITY_OF_WORKER "libcluster-1-worker"

enum activity_count {
    ACTIVITY_RUNNING, /* calls in this process */
    ACTIVITY_QUEUED,  /* tasks and items that wait for a worker, or for their actor */
    ACTIVITY_PARKED,  /* and those that wait for their inputs */
    ACTIVITY_ACTORS,  /* that this process has made with this constructor */
    ACTIVITY_COUNTS
};

struct activity_row {
    _Atomic int64_t counts[ACTIVITY_COUNTS];
    char name[256];   /* TYPE.NAME for a method */
    int64_t of_actor; /* nonzero for a constructor or a method */
};

#endif

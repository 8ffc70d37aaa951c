/* What the scheduler tells of its work, for a trace or a progress bar. Nothing follows from it. */
#ifndef CLUSTER_OBSERVATION_H
#define CLUSTER_OBSERVATION_H

#include "cluster/api/request.h"

enum observation_kind {
    OBSERVED_HOST,   /* `host` is called `name` */
    OBSERVED_WORKER, /* likewise `worker`, on `host` */

    /* Each once for a task, a method or a Python call. A map counts its own items. */
    OBSERVED_ADMITTED,
    OBSERVED_FINISHED, /* `code` */

    /* Each has `name`, `start`, `end` and `code`. */
    OBSERVED_RUN, /* one attempt, by `worker` on `host`; `items` */
    OBSERVED_PYTHON_RUN,
    OBSERVED_TRANSFER /* `bytes`, `from` there to `host` */
};

/* Times are on the driver's clock. */
struct observation {
    enum observation_kind kind;
    int code;
    uint64_t host, worker; /* a host of 0 is the driver */
    const char *name, *from;
    int64_t start, end;
    uint32_t items;
    uint64_t bytes;
};

#endif

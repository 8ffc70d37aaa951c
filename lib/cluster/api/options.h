#ifndef CLUSTER_OPTIONS_H
#define CLUSTER_OPTIONS_H

#include "cluster/resources.h"

enum {
    RETRIES_UNSET = -1
};

struct cluster_opts {
    struct shape shape;
    int retries, restarts, priority;
    uint16_t flags; /* of enum call_flag */
    uint32_t outputs;
    cluster_future_t **inputs;
    size_t input_count;
    float timeout;
    int *statuses;
    char *journal;
};

struct cluster_config {
    bool local, unbound;
    int (*worker_entry)(void);
    struct resources resources;
    struct resources overridden; /* names all that was set, since `resources` drops a zero */
};

#endif

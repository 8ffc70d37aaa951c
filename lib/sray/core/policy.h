/* How many more jobs each pool should have for the work that waits. A pure function. */
#ifndef SRAY_CORE_POLICY_H
#define SRAY_CORE_POLICY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    POOLS_MAX = 16,
    WHOLE = 10000 /* a CPU or a GPU, in the units in which Ray shares them out */
};

struct shape {
    int64_t cpus, gpus; /* in units of 1/WHOLE */
    int64_t megabytes;
};

/* Equal requests, for which the cluster's nodes have no room now. */
struct demand {
    int64_t count;
    struct shape needs;
    int64_t per_node; /* the most that a node can take for any other reason; 0 for no limit */
    int64_t pools;    /* a bit for each pool whose labels and other resources suit it */
    bool is_of_group; /* which is of no use until all its requests are met */
};

struct supply {
    struct shape node;
    int64_t nodes;       /* in each job */
    int64_t least, most; /* jobs, beyond those whose nodes Ray has already */
    bool is_closed;      /* its `most` is 0 for good, and not because it is full */
};

/* Fills `wanted`, which has a place for each supply. */
void policy_count_jobs(const struct supply *supplies, size_t supply_count,
                       const struct demand *demands, size_t demand_count, int64_t *wanted);

#endif

/* How a node's share of memory is split between Ray's object store and its tasks. */
#ifndef SRAY_RAY_MEMORY_PLAN_H
#define SRAY_RAY_MEMORY_PLAN_H

#include "util/record.h"

struct memory_plan {
    int64_t object_store;
    char *warning, *error; /* to be freed, or NULL */
};

/* Where Slurm does not allocate memory, the job's part of it goes by its part of the CPUs.
 * `hardware` is the node's report. */
int64_t memory_by_cpus(const json_t *hardware, int64_t all_memory, int64_t all_threads);

/* `wanted` is the value of object-store=; the amounts are in bytes. */
struct memory_plan memory_plan(const char *wanted, int64_t memory, int64_t free_shm);

#endif

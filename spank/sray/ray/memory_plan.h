/* How a node's share of memory is split between Ray's object store and its tasks. */
#ifndef SRAY_RAY_MEMORY_PLAN_H
#define SRAY_RAY_MEMORY_PLAN_H

#include <stdint.h>

struct memory_plan {
    int64_t object_store;
    char *warning, *error; /* to be freed, or NULL */
};

/* `wanted` is the value of object-store=; the amounts are in bytes. */
struct memory_plan memory_plan(const char *wanted, int64_t memory, int64_t free_shm);

#endif

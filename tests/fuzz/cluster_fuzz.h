/* What libcluster's fuzzers share. Each includes it once. */
#ifndef TESTS_CLUSTER_FUZZ_H
#define TESTS_CLUSTER_FUZZ_H

#include <cluster.h>

#include <stdlib.h>

#define require(condition) ((condition) ? (void)0 : abort())

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A frame may announce gigabytes, and the library must then cope with being refused them. */
/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*,misc-definitions-in-headers) */
const char *__asan_default_options(void);

const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=64";
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*,misc-definitions-in-headers) */

static inline int never_runs(cluster_task_t *task, const void *arg, size_t size)
{
    (void)task, (void)arg, (void)size;
    abort();
}

/* Their indices are 0, 1 and 2. Later calls are refused, and change nothing. */
static inline void register_functions(void)
{
    (void)cluster_register("0 task", never_runs, NULL);
    (void)cluster_register_actor("1 actor", never_runs, NULL, NULL);
    (void)cluster_register_method("1 actor", "2 method", never_runs);
    cluster_serve();
}

#endif

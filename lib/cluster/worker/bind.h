/*
 * Gives each worker CPUs of its own. Ray counts CPUs but does not name them, so workers claim
 * them among themselves, each by binding an abstract socket: there is no file, and a claim ends
 * with its process.
 */
#ifndef CLUSTER_BIND_H
#define CLUSTER_BIND_H

#include <hwloc.h>
#include <stdbool.h>
#include <stddef.h>

struct binding {
    int *claims;
    size_t count;
};

/*
 * Binds this process to `cpus` unclaimed CPUs of its affinity, if there are that many. If the node
 * has `offered` fewer CPUs than that has cores, unknown others use the rest, and it does not.
 */
struct binding binding_claim(unsigned cpus, unsigned offered, const char *gpus);
void binding_release(struct binding *binding);

/*
 * Picks `count` CPUs of `allowed` for which `claim` succeeds, into `chosen`: near the first of
 * `gpus` if it can, and a lone CPU on an empty core if it can. Returns whether it found them all.
 */
bool binding_choose(hwloc_topology_t topology, hwloc_const_cpuset_t allowed, unsigned count,
                    const char *gpus, bool (*claim)(unsigned cpu, void *context), void *context,
                    hwloc_cpuset_t chosen);

#endif

/* The drivers and workers among a node's processes. They are found in /proc alone, so they show
 * whatever state Ray is in. */
#ifndef SRAY_INSPECT_PROGRAMS_H
#define SRAY_INSPECT_PROGRAMS_H

#include "inspect/processes.h"
#include "util/record.h"

/* A list of records, each with "pid", "name", "cpus" and "memory" (with all that it has started),
 * "is_c" and a "kind": driver, task, actor, idle, or worker where only Ray knows whether it runs a
 * task or is an actor. `folder` is the cluster's.
 *
 * What waits in libcluster's programs is added to `waiting`, unless that is NULL, as records of
 * "name", "kind", "count" and "reason". */
json_t *programs_find(const struct processes *processes, const char *folder, json_t *waiting)
    NEVER_NULL;

/* Makes one record of those with the same "kind", "name" and "reason", the most numerous first. It
 * has their "count", their "cpus" and "memory" if they run, and "nodes" if they have a "node". */
json_t *programs_merge(const json_t *programs) NEVER_NULL;

#endif

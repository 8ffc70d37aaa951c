#ifndef UTIL_OOM_H
#define UTIL_OOM_H

#include <stdint.h>

/* How many processes of this job the kernel has killed on this node for want of memory; 0 where
 * Slurm does not confine memory with cgroups. */
int64_t oom_kill_count(void);

#endif

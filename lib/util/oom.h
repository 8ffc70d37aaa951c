/* How many processes the kernel has killed on this node for want of memory; 0 if that is unknown.
 * libcluster links these, so they use libc alone. */
#ifndef UTIL_OOM_H
#define UTIL_OOM_H

#include <stdint.h>

/* Of this job, which is known only where Slurm confines memory with cgroups. */
int64_t oom_kill_count(void);
/* Of anyone's. */
int64_t oom_kill_count_on_node(void);

#endif

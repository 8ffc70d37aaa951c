/* The control groups in which Slurm limits this process's memory and counts its CPU time, in
 * version 1 or 2. */
#ifndef SRAY_SLURM_CGROUP_H
#define SRAY_SLURM_CGROUP_H

#include <stdbool.h>
#include <stdint.h>

enum {
    CGROUPS_MAX = 1 << 20 /* the size of /proc/PID/cgroup */
};

struct memory_group {
    char *path; /* for the owner to free; NULL if Slurm sets no limit below the node's memory */
    bool is_version_2;
    int64_t limit;
};

/* The job's, or the step's if that has a lower limit. `membership` is the text of /proc/PID/cgroup,
 * and `root` is where the groups are mounted. */
struct memory_group memory_group_find(const char *membership, const char *root,
                                      int64_t node_memory);

/* The bytes in use that the kernel cannot free, which leaves out cached files. */
int64_t memory_group_used(const struct memory_group *group);

/* The file that counts the CPU time of the whole job, or of this step; to be freed, or NULL. */
char *cpu_group_find(const char *membership, const char *root, bool of_step);
int64_t cpu_group_ms(const char *file);

#endif

/* This user's processes on this node: which are the job's, and what they use. */
#ifndef SRAY_INSPECT_PROCESSES_H
#define SRAY_INSPECT_PROCESSES_H

#include "util/procfs.h"

enum kinship {
    KIN_OTHER_JOB,
    KIN_NEAR, /* of another step, or of no job, as in an ssh session */
    KIN_JOB,
    KIN_RAY, /* of the job, and started by its agent */
};

struct process {
    struct process_stat stat;
    enum kinship kinship;
    const struct process *parent; /* or NULL */
    double cpus;                  /* between the last two scans */
    int64_t memory;               /* its own, which leaves out files and the object store */
};

struct processes {
    /* The owner sets these, and zeroes the rest. */
    pid_t agent;
    pid_t leader; /* outside Slurm, where all that it starts is the job's; else 0 */
    bool is_step; /* only this step counts, and not the whole job */

    struct process *items; /* the oldest first */
    size_t count;
    int64_t scanned_at;
    int64_t cpu_ms; /* that the job's have used between all the scans */
    int64_t memory; /* of the job's, with the object store once */
    int64_t object_store;
};

void processes_scan(struct processes *processes);

/* The CPU time that the job used between two scans, both sorted by age. Sets the rates in `now`. */
int64_t processes_account(const struct processes *before, struct processes *now);

#endif

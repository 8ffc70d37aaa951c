/* How a pool's job is submitted.
 *
 * A pool's definition is a record of "flags" (for sbatch), "settings" (those of Ray's options that
 * differ from the cluster's) and "container_flags" (pyxis's). */
#ifndef SRAY_SLURM_POOL_JOB_H
#define SRAY_SLURM_POOL_JOB_H

#include "util/record.h"

enum {
    POOL_JOB_LEAST_MINUTES = 10 /* that a job asks for, if its flags give no time */
};

/* The flags for one node like `node` of `job`; see slurm/job.h. `memory` may be 0 for the site's
 * default. */
struct strv pool_job_flags_like(const json_t *job, const json_t *node, int64_t cpus,
                                int64_t memory);

/* Adds what makes a job with these flags end within `seconds`, unless that is 0. */
void pool_job_add_deadline(struct strv *line, const struct strv *flags, int64_t seconds);

/* The sbatch line, with that deadline. */
struct strv pool_job_line(const struct strv *flags, const char *name, const char *output,
                          int64_t seconds);

/* This process's, less all that belongs to its own job. */
struct strv pool_job_environment(void);

#endif

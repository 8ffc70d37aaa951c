/* This user's running jobs, and the clusters among them. */
#ifndef SRAY_SLURM_OWN_JOBS_H
#define SRAY_SLURM_OWN_JOBS_H

#include "util/record.h"

/* A list of records of "id", "name", "batch_host", "node_count", "seconds_run" and, if the job has
 * a time limit, "seconds_left". With a `name`, only the jobs that have it. Dies on failure. */
json_t *own_jobs(const char *name) NEVER_NULL;

/* The clusters of those jobs, as `sray list --json` has them. A job that only lends its nodes has
 * none. One that cannot be asked gets a warning. */
json_t *own_clusters(const json_t *jobs, const char *site_range) NEVER_NULL;

#endif

/* From a job's id to the places where its cluster could be. */
#ifndef SRAY_SLURM_LOOKUP_H
#define SRAY_SLURM_LOOKUP_H

#include "proto/locate.h"

/* The record of a running job of this user's. For any other, dies with the reason. */
json_t *lookup_running_job(const char *name, int64_t *step) NEVER_NULL;

/* Adds the job's batch host and the first node of each of `steps` to a search. */
void lookup_add_hosts(struct search *search, const json_t *job, const json_t *steps,
                      const char *site_range);

/* For a search's `authenticate`: gets keys from those hosts. */
char *lookup_fetch_keys(struct search *search, const struct strv *ids);

/* Calls the cluster of a job named JOBID[.STEP], or dies with the reason. A job that has only just
 * started gets time to open its port. */
struct finding lookup_cluster(const char *name, const char *site_range);

/* The same in four parts, for a caller that waits between them. Only the search never dies. */
json_t *lookup_own_job(const char *name, int64_t *step) NEVER_NULL;
void lookup_require_running(const char *name, const json_t *job);
struct finding lookup_search(const json_t *job, const json_t *steps, int64_t step,
                             const char *site_range, int64_t persist_ms);
void lookup_require_found(const char *name, const json_t *job, const struct finding *found);

#endif

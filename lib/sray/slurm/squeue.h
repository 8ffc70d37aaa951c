/* Questions about jobs that do not hold up the loop. */
#ifndef SRAY_SLURM_SQUEUE_H
#define SRAY_SLURM_SQUEUE_H

#include "core/events.h"

/* `nodes` is empty if the job does not run, or Slurm would not say. While an earlier question of
 * this kind is unanswered, a new one does nothing. */
typedef void nodes_fn(void *context, uint32_t job, const struct strv *nodes);
void squeue_ask_nodes(uint32_t job, nodes_fn *callback, void *context);

/* All the user's jobs that Slurm remembers, in one request. `count` may be SLURM_WAS_SILENT. Those
 * with the name, which may be NULL, are of a pool. */
typedef void jobs_fn(void *context, const struct listed_job *jobs, int64_t count);
void squeue_list_jobs(const char *pool_job_name, jobs_fn *callback, void *context);

/* Reads one line of that answer, which it changes and `job` then points into. */
bool squeue_parse_job(char *line, const char *pool_job_name, int64_t now, struct listed_job *job);

/* Splits a line of squeue's at each "|", in place. The first cell must be a job's id. The last is
 * the rest of the line, and so can be the user's text. */
bool squeue_split_line(char *line, char **cells, size_t count, int64_t *id);

#endif

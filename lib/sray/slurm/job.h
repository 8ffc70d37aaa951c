/* What Slurm gave a job, from `scontrol -d show job`. */
#ifndef SRAY_SLURM_JOB_H
#define SRAY_SLURM_JOB_H

#include "util/record.h"
#include "values.h"

/* A job is a record of "id" (for a heterogeneous job, its first component's), "uid", "user",
 * "state", "reason", "seconds_run", "partition", "batch_host" and "nodes". An array's element also
 * has "array_job" and "array_task". For more jobs like it there are "account", "qos", "features"
 * and "reservation", if it has them, and "time_limit" (seconds, or 0). For a requeue there are
 * "is_batch", "can_requeue" and "restarts".
 *
 * Each node is a record of "name", "job" and "component" (if it is heterogeneous), "cpu_ids",
 * "memory" (bytes; 0 if Slurm does not allocate it), "gpus", "gpu_type" and "other_gres" (what else
 * the job asked for with --gres).
 *
 * Where Slurm keeps the nodes private, the job has "hides_shares", and each node
 * "is_share_unknown". Its "memory" and "gpus" are then what the job asked for on each node, and may
 * be 0 if it asked for "memory_per_cpu", or for "all_gpus" on all its nodes together. */

/* The job with that id, or with 0 the first. NULL if the text does not describe it. */
json_t *job_parse(const char *text, uint32_t id);

/* On failure returns NULL, and *error, to be freed, is Slurm's complaint. */
json_t *job_query(const struct job_name *name, char **error);

/* The same, but it waits so long for a controller that does not answer, and dies on failure. */
json_t *job_query_patiently(const struct job_name *name, int64_t seconds) NEVER_NULL;

/* The id with which scontrol changes this job alone, to be freed. That of an array's last element
 * would stand for the whole array. */
char *job_exact_id(const json_t *job) NEVER_NULL;

/* Whether Slurm allocates memory on that node of a job. */
bool job_node_has_memory(const json_t *node);

/* 0 if it has no time limit. */
int64_t job_time_left_ms(const json_t *job);

/* A node's record without its share, for a step that needs none. */
json_t *job_place_of(const json_t *node) NEVER_NULL;

/* The job's running srun steps: a list of records of "step" and "first_nodes", which are those on
 * which its first task may be. */
json_t *job_steps(const json_t *job) NEVER_NULL;

/* The same for a job, or one component, of which only the id is known. */
json_t *job_steps_of(int64_t id) NEVER_NULL;

#endif

/* The variables with which Slurm describes a whole job. In a step, srun drops some and gives others
 * the step's values, so the leader hands the job's own to its agents under other names. */
#ifndef SRAY_SLURM_JOB_VARIABLES_H
#define SRAY_SLURM_JOB_VARIABLES_H

#include <stdint.h>

#include "util/env.h"

bool is_job_variable(const char *entry);

/* Adds those in `job_env` to a step's environment. `component` is 0 unless it is heterogeneous. */
void job_variables_hand_over(const struct strv *job_env, int64_t component, struct strv *step_env);

/* Puts those that were handed over, if any were, in place of the step's. */
void job_variables_restore(struct strv *env);

/* The CPUs that a step has on its node, counting only the threads that the job asked to use. */
int job_variables_cpus(const struct strv *env, const char *node);

#endif

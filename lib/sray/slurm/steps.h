/* The srun lines that put one task on each of a job's nodes, with all of the job's share there,
 * beside whatever else runs. */
#ifndef SRAY_SLURM_STEPS_H
#define SRAY_SLURM_STEPS_H

#include "util/record.h"

/* `nodes` are records of "name", "job", "component" and "gpus". Returns a list of steps, each a
 * record of "job", "nodes" (names) and "flags" (for srun). One step does for most jobs. */
json_t *steps_plan(const json_t *nodes) NEVER_NULL;

/* srun and a step's flags, to which the caller adds more flags and the command. */
struct strv step_command(const json_t *step);

#endif

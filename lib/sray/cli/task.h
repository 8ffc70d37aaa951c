#ifndef SRAY_CLI_TASK_H
#define SRAY_CLI_TASK_H

#include "server/plan.h"

/* Tells a `sray run` that srun started that it is for the whole job, not for that step. */
#define VARIABLE_WHOLE_JOB "_SRAY_WHOLE_JOB"

/* Plays this task's part in a plan: in a step, only the first task leads. `argv` is sray's own, for
 * when it must run again on one of the job's nodes. */
int task_take_part(struct plan *plan, char **argv);

#endif

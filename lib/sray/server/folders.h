/* The paths that --ray-logs, --ray-report and --ray-spill name, for this job and its nodes. */
#ifndef SRAY_SERVER_FOLDERS_H
#define SRAY_SERVER_FOLDERS_H

#include "server/plan.h"

/* As the leader's own node has it. Each is to be freed, or NULL if the option is not set. */
char *folders_logs(const struct plan *plan);
char *folders_report(const struct plan *plan);

/* What %x stands for in them, or NULL outside Slurm. */
const char *folders_job_name(const struct plan *plan);

/* If the option is set, gives each of the plan's nodes its own folder as "spill". */
void folders_put_spill(struct plan *plan);

#endif

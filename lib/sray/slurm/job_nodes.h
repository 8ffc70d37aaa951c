/* Asks Slurm which nodes a running job has now, without holding up the loop. */
#ifndef SRAY_SLURM_JOB_NODES_H
#define SRAY_SLURM_JOB_NODES_H

#include <stdint.h>

#include "util/strv.h"

/* `nodes` is empty if the job does not run, or Slurm would not say. */
typedef void job_nodes_fn(void *context, uint32_t job, const struct strv *nodes);

/* While an earlier question is unanswered, does nothing. */
void job_nodes_ask(uint32_t job, job_nodes_fn *callback, void *context);

#endif

/* Questions about a running job that do not hold up the loop. While an earlier one of the same kind
 * is unanswered, a new one does nothing. */
#ifndef SRAY_SLURM_SQUEUE_H
#define SRAY_SLURM_SQUEUE_H

#include <stdint.h>

#include "util/strv.h"

/* `nodes` is empty if the job does not run, or Slurm would not say. */
typedef void nodes_fn(void *context, uint32_t job, const struct strv *nodes);
void squeue_ask_nodes(uint32_t job, nodes_fn *callback, void *context);

/* The seconds until Slurm ends a job that it is preempting; -1 for any other, or if it would not
 * say. */
typedef void grace_fn(void *context, int64_t seconds);
void squeue_ask_grace(uint32_t job, grace_fn *callback, void *context);

#endif

/* Where Slurm keeps the nodes private, a job that asked for a total of GPUs is not told how many
 * are on each node. But Slurm refuses a step that asks a node for more than the job has there. */
#ifndef SRAY_SLURM_GPU_SHARES_H
#define SRAY_SLURM_GPU_SHARES_H

#include "util/record.h"

/* Fills in the "gpus" of a job's nodes that have "all_gpus"; see slurm/job.h. */
void gpu_shares_find(json_t *nodes);

#endif

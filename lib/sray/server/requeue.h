/* requeue=TIME: whether this run of the job can have another, and asking Slurm for it. */
#ifndef SRAY_SERVER_REQUEUE_H
#define SRAY_SERVER_REQUEUE_H

#include "core/core.h"
#include "server/leader.h"

/* Fills in the requeue's part of `config`, and says which run this is. */
void requeue_configure(const struct plan *plan, struct config *config);

/* Then JOB_REQUEUED. */
void requeue_ask_slurm(struct leader *leader);

#endif

/* The agent: sray's process on each node. It does as the supervisor says. */
#ifndef SRAY_AGENT_AGENT_H
#define SRAY_AGENT_AGENT_H

#include "proto/locate.h"

/* Sent to a step whose first task gave up, to release the others while they look for it. */
#define SIGNAL_NO_CLUSTER SIGURG

/* Finds the supervisor and serves it. `job` is this node's own, which may not be the cluster's. */
int agent_run(struct search *search, uint32_t job);

/* `sray _agent CLUSTER_JOB STEP JOB ADDRESS...` */
int agent_main(int argc, char **argv);

/* Slurm's name for this node; outside Slurm, the host's. */
const char *own_node_name(void) NEVER_NULL;

/* `sray _stacks`, which an agent runs. */
int stacks_main(int argc, char **argv);

#endif

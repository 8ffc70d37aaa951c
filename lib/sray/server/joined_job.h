#ifndef SRAY_SERVER_JOINED_JOB_H
#define SRAY_SERVER_JOINED_JOB_H

#include "proto/locate.h"
#include "proto/ports.h"
#include "server/plan.h"

/* Lends the plan's nodes to the cluster that `host` found, for as long as the command runs. */
_Noreturn void join_cluster(const struct plan *plan, struct port_block *ports, struct finding host);

#endif

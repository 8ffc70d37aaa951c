/* The supervisor: the leader of a cluster, on its head. */
#ifndef SRAY_SERVER_SUPERVISOR_H
#define SRAY_SERVER_SUPERVISOR_H

#include "proto/ports.h"
#include "server/plan.h"

/* Forms the cluster, runs the command, and exits as it did. */
_Noreturn void supervise(const struct plan *plan, struct port_block *ports);

#endif

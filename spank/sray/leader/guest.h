#ifndef SRAY_LEADER_GUEST_H
#define SRAY_LEADER_GUEST_H

#include "leader/plan.h"
#include "net/locate.h"
#include "net/ports.h"

/* Lends the plan's nodes to the cluster that `host` found, for as long as the command runs. */
_Noreturn void be_guest(const struct plan *plan, struct port_block *ports, struct finding host);

#endif

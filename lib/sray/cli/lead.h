/* Decides whether the leader supervises a cluster or joins one. */
#ifndef SRAY_CLI_LEAD_H
#define SRAY_CLI_LEAD_H

#include "server/plan.h"

/* Takes the leader's part to its end, and exits as the command did. */
_Noreturn void lead(struct plan *plan);

#endif

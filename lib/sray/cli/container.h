/* The container that a job or a step asked pyxis for, which the plugin has kept pyxis from
 * starting. */
#ifndef SRAY_CLI_CONTAINER_H
#define SRAY_CLI_CONTAINER_H

#include "server/plan.h"

/* Puts it in the plan's settings, if there is one. Dies if it cannot work. */
void container_take_over(struct plan *plan);

#endif

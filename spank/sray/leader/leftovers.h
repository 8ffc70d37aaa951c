/* Lines of the hand-written start-up that a converted script should no longer have. */
#ifndef SRAY_LEADER_LEFTOVERS_H
#define SRAY_LEADER_LEFTOVERS_H

#include "base/strv.h"

/* A warning for the first `ray start`, `ray symmetric-run` and `ray stop` in a shell script, and
 * for the first line that would lose the client hook. */
struct strv leftovers_find(const char *script, bool has_hook);

/* Says them, if `command` is a shell script or runs one. */
void leftovers_warn(char *const *command, bool has_hook);

#endif

/* Lines of the hand-written start-up that a converted script should no longer have. */
#ifndef SRAY_SERVER_SCRIPT_LINT_H
#define SRAY_SERVER_SCRIPT_LINT_H

#include "util/strv.h"

/* A warning for the first `ray start`, `ray symmetric-run` and `ray stop` in a shell script, and
 * for the first line that would lose the client hook. */
struct strv script_lint_find(const char *script, bool has_hook);

/* Says them, if `command` is a shell script or runs one. */
void script_lint_warn(char *const *command, bool has_hook);

#endif

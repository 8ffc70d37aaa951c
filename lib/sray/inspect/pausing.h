/* Whether a tracer can pause a thread without harm. signal(7) lists the system calls that the
 * kernel does not resume afterwards, and that fail with EINTR. */
#ifndef SRAY_INSPECT_PAUSING_H
#define SRAY_INSPECT_PAUSING_H

#include <sys/types.h>

/* Why not, as a line for its stack; or NULL. */
const char *pausing_objection(pid_t pid, pid_t thread);

#endif

/* A process's umask and soft limits, as a record of "umask" and "soft" (by the kernel's numbers,
 * with -1 for no limit). */
#ifndef UTIL_LIMITS_H
#define UTIL_LIMITS_H

#include <sys/types.h>

#include "util/record.h"

/* NULL if the process has gone. */
json_t *limits_of(pid_t pid);

/* Gives them to this process, as far as its hard limits allow and a daemon can live with them.
 * Returns 0, or -1 with errno set. */
int limits_adopt(const json_t *limits);

#endif

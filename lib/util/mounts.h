/* Where the files that a container sees are outside it. */
#ifndef UTIL_MOUNTS_H
#define UTIL_MOUNTS_H

#include <sys/types.h>

#include "util/strv.h"

/* This process's path for what `pid` has mounted at `point`, to be freed; or NULL. */
char *mount_source(pid_t pid, const char *point);

/* The paths that it may be, from the texts of the two processes' mountinfo. */
struct strv mount_candidates(const char *theirs, const char *ours, const char *point);

#endif

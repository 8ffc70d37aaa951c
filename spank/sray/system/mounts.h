/* Where the files that a container sees are outside it. */
#ifndef SRAY_SYSTEM_MOUNTS_H
#define SRAY_SYSTEM_MOUNTS_H

#include <sys/types.h>

#include "base/strv.h"

/* This process's path for what `pid` has mounted at `point`, to be freed; or NULL. */
char *mount_source(pid_t pid, const char *point);

/* The paths that it may be, from the texts of the two processes' mountinfo. */
struct strv mount_candidates(const char *theirs, const char *ours, const char *point);

#endif

/* Keeps the rows of util/activity.h. A process that cannot have them only shows no names. */
#ifndef CLUSTER_ACTIVITY_H
#define CLUSTER_ACTIVITY_H

#include "util/activity.h"

/* For a process on a Ray cluster, once the registry is frozen. It lasts as long as the process. */
void activity_open(const char *name);

void activity_add(uint32_t function, enum activity_count count, int64_t amount);

#endif

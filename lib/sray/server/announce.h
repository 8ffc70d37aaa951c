/* What a leader tells the user of its cluster. Each call takes a status record. */
#ifndef SRAY_SERVER_ANNOUNCE_H
#define SRAY_SERVER_ANNOUNCE_H

#include "util/record.h"

/* "2 nodes, 32 CPUs, 4 GPUs, 15.6 GiB", to be freed. */
char *describe_resources(const json_t *status) NEVER_NULL;

void announce_ready(const json_t *status);
void announce_how_to_connect(const json_t *status);

#endif

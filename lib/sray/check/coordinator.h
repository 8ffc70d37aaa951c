/* Leads the probes through the schedule. */
#ifndef SRAY_CHECK_COORDINATOR_H
#define SRAY_CHECK_COORDINATOR_H

#include <jansson.h>

/* `nodes` are records with a distinct "name", an "address" and "link_mbps". Each of `sockets` is
 * the stdin and stdout of some of their probes, and is closed here.
 *
 * Returns a record of "passed", "nodes" and "links", as verdict.h has them. */
json_t *conduct_check(json_t *nodes, const int *sockets, size_t count);

#endif

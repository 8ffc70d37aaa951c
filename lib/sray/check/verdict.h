/* Turns measured links into a verdict on each node. */
#ifndef SRAY_CHECK_VERDICT_H
#define SRAY_CHECK_VERDICT_H

#include <jansson.h>
#include <stdbool.h>

/* `nodes` are records with a "name", the "link_mbps" that its interface claims, its number of
 * "rdma_ports", and an "error" if its probe failed. `links` have "from" and "to" (names) and what
 * tcp_measure and rdma_measure put there.
 *
 * Adds to each node its best "round_trip_ns", "send_mbps", "receive_mbps", "rdma_round_trip_ns"
 * and "rdma_mbps", a "status" ("ok", "slow", "failed" or "untested") and, unless it is ok, the
 * "problem". Returns whether all are ok or merely slow. */
bool verdict_decide(json_t *nodes, const json_t *links);

/* Why a link is broken, over TCP or RDMA; or NULL. */
const char *verdict_link_error(const json_t *link);

#endif

/* The node's RDMA ports, and which of them a job should use. */
#ifndef SRAY_HARDWARE_FABRIC_H
#define SRAY_HARDWARE_FABRIC_H

#include <jansson.h>
#include <sys/resource.h>

#include "util/strv.h"

/* A record for each port: "device", "port", "kind" ("infiniband", "roce", "efa" or "iwarp"),
 * "state", "active", "mbps" and "gids", which are records of "index", "type" ("ib", "roce-v1" or
 * "roce-v2") and "address" (dotted where it is IPv4). */
json_t *fabric_survey(struct strv *warnings);

/* Lifts the soft limit, which Slurm copies from the login node, to the hard one. Returns it. */
rlim_t fabric_raise_locked_memory(void);

/* A new list of the active ports of one kind and rate that together carry the most. */
json_t *fabric_best_ports(const json_t *ports);

/* A port's RoCE v2 GID for `address`; if that is NULL, its first for IPv4, else its first that can
 * be routed. NULL if there is none. */
const json_t *fabric_gid(const json_t *port, const char *address);

/* Adds what would make RDMA fail or crawl. */
void fabric_warn(const json_t *ports, rlim_t locked_memory, struct strv *warnings);

/* The Mb/s in a port's rate, such as "800 Gb/sec (4X XDR)"; or 0. */
int64_t fabric_parse_rate(const char *text);

#endif

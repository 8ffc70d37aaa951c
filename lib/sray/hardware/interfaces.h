/* The node's IPv4 addresses. */
#ifndef SRAY_HARDWARE_INTERFACES_H
#define SRAY_HARDWARE_INTERFACES_H

#include <jansson.h>

#include "util/strv.h"

/* A record for each address on a link that is up: "name", "address", "prefix" (its length), "mbps"
 * (0 if unknown) and "kind": "infiniband", "roce", "ethernet", "loopback", or "private" for one
 * that leads to no other node. `rdma` is from fabric_survey. */
json_t *interfaces_survey(const json_t *rdma, struct strv *warnings);

/* Whether it belongs to containers, virtual machines or the node's management controller. */
bool interface_is_private(const char *name, const char *address);

#endif

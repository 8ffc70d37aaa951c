/* The Python process that is the driver's Ray client, and the JSON that passes between them. */
#ifndef CLUSTER_BRIDGE_H
#define CLUSTER_BRIDGE_H

#include "cluster/driver/driver.h"

#include <jansson.h>

struct bridge {
    pid_t pid; /* or 0 */
    struct link link;
};

int bridge_start(struct driver *driver, struct bridge *bridge, loop_fn *ready);
/* Waits for it to hand over the workers' last output, and end. */
void bridge_stop(struct bridge *bridge);

/* `format` and what follows are json_pack()'s. A failure breaks the link. */
void bridge_send(struct bridge *bridge, struct blob *payload, const char *format, ...);

json_t *needs_to_json(const struct resources *needs);
/* From an object of objects, {node: {resource: amount}}, to an array of struct node. */
int nodes_from_json(const char *text, size_t size, struct blob **nodes);
/* From what libcluster_nodes.py writes. On failure, `outlook` is left as it was. */
int outlook_from_json(const char *text, size_t size, struct outlook *outlook);

#endif

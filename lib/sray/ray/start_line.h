#ifndef SRAY_RAY_START_LINE_H
#define SRAY_RAY_START_LINE_H

#include "util/record.h"

/* Changes the counts in a node's record to those that the user's flags give Ray. */
void ray_apply_counts(json_t *node, const json_t *settings);

/* The words after `ray` that start one node. `status` is the cluster's record, of which this needs
 * no list of nodes, and `node` is that node's. `client_env` may be NULL. */
struct strv ray_start_line(const json_t *status, const json_t *node, const json_t *settings,
                           const json_t *client_env);

#endif

/* Which variables Ray's processes get. */
#ifndef SRAY_RAY_ENVIRONMENT_H
#define SRAY_RAY_ENVIRONMENT_H

#include "base/env.h"

/* Removes the variables that sray added, unless the user has changed them since. */
void environment_forget_added(struct strv *env);

/* Removes those too that belong to a node, a step or a shell, leaving what every node can take. */
void environment_make_portable(struct strv *env);

/* Adds the few of a node's own that a task should see. None makes it look like an srun rank. */
void environment_add_node(struct strv *env, const struct strv *node_env);

/* The names that `client` has and `workers` lack, or have with another value. Those that only
 * record which environment is active are left out. */
struct strv environment_lacking(const struct strv *client, const struct strv *workers);

#endif

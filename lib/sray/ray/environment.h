/* Which variables Ray's processes get. */
#ifndef SRAY_RAY_ENVIRONMENT_H
#define SRAY_RAY_ENVIRONMENT_H

#include "util/env.h"

/* Remove the variables that sray added, unless the user has changed them since: those that suit
 * one node alone, or all. */
void environment_forget_nodes_defaults(struct strv *env);
void environment_forget_added(struct strv *env);

/* Removes those too that belong to a node, a step or a shell, leaving what every node can take. */
void environment_make_portable(struct strv *env);

/* Adds the few of a node's own that a task should see. None makes it look like an srun rank. */
void environment_add_node(struct strv *env, const struct strv *node_env);

/* TMPDIR, if a script or a program has changed it from the node's own; otherwise NULL. */
const char *environment_chosen_tmpdir(const struct strv *env);

/* Whether a variable only records which environment is active. */
bool environment_is_bookkeeping(const char *entry);

/* The names that `client` has and `workers` lack, or have with another value, but bookkeeping. */
struct strv environment_lacking(const struct strv *client, const struct strv *workers);

#endif

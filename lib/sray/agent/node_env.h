/* A node env is a client env made good for one node: a record of "env", "directory", "limits" and
 * "prefix" (the words that lead into a container, if any). `sray exec` has the same one as Ray. */
#ifndef SRAY_AGENT_NODE_ENV_H
#define SRAY_AGENT_NODE_ENV_H

#include "agent/state.h"

/* From the daemons' PREPARE. Also writes the files that `argv`, the line that runs launch.py,
 * needs. Reports a failure itself, and returns NULL. */
json_t *node_env_build(struct agent *agent, struct strv *argv);

/* Adds what the node and the cluster give to a portable environment. */
void node_env_complete(const struct agent *agent, struct strv *env);

/* Each warns if a client's folder is of no use on this node. */
bool node_env_can_use_tmpdir(struct agent *agent, const char *tmpdir, const char *directory);
bool node_env_can_use_directory(struct agent *agent, const char *directory);

/* Once the setup script has run, takes in what it exported, and saves them for `sray exec`. */
void node_env_publish(struct agent *agent, json_t *node_env);

/* Adapts a command and its environment to the node env's pyxis container, if it has one. Returns
 * the directory to start it in, or NULL with errno set. */
const char *node_env_enter(const json_t *node_env, struct strv *argv, struct strv *env);

#endif

/* Surroundings are a profile made good for one node: a record of "env", "directory" and "prefix"
 * (the words that lead into a container, if any). `sray exec` has the same ones as Ray. */
#ifndef SRAY_AGENT_SURROUNDINGS_H
#define SRAY_AGENT_SURROUNDINGS_H

#include "agent/state.h"

/* From a PREPARE order. Also writes the files that `argv`, the line that runs launch.py, needs.
 * Reports a failure itself, and returns NULL. */
json_t *surroundings_build(struct agent *agent, const json_t *order, struct strv *argv);

/* Once the setup script has run, takes in what it exported, and saves them for `sray exec`. */
void surroundings_publish(struct agent *agent, json_t *surroundings);

#endif

/* Reads stacks from outside a process, with eu-stack and py-spy. It runs the loop. */
#ifndef SRAY_INSPECT_TRACING_H
#define SRAY_INSPECT_TRACING_H

#include "util/record.h"

/* Returns the stacks (stacks.h) of the programs (programs.h), after dumps_collect has added what it
 * can. The tools are looked for on PATH. */
json_t *tracing_take_stacks(const json_t *programs, const char *node) NEVER_NULL;

#endif

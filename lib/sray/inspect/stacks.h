/* A set of stacks, in which equal ones are merged. It is a record that can be sent. */
#ifndef SRAY_INSPECT_STACKS_H
#define SRAY_INSPECT_STACKS_H

#include "util/record.h"

json_t *stacks_new(void) NEVER_NULL;

/* `process` has "node", "pid", "name" and perhaps "rank". With no frames, it is at rest. */
void stacks_add(json_t *stacks, const struct strv *frames, const json_t *process);

/* Something that the reader should know, such as why a stack is missing. Each is kept once. */
void stacks_note(json_t *stacks, const char *pattern, ...) PRINTF_LIKE(2);

/* Merges a list of sets, in time that is linear in their size. */
json_t *stacks_merge(const json_t *sets) NEVER_NULL;

bool stacks_show_work(const json_t *stacks);

/* The rarest stack first. To be freed, and safe for a terminal. */
char *stacks_text(const json_t *stacks) NEVER_NULL;

#endif

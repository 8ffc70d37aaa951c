/* The other side of ray/hook/_sray_stacks.py, with which each Python driver and worker writes its
 * own stacks to a file. */
#ifndef SRAY_INSPECT_DUMPS_H
#define SRAY_INSPECT_DUMPS_H

#include "inspect/processes.h"
#include "util/record.h"

/* Asks every Python among the programs (programs.h), and gives each that answers a "python" record
 * (frames.h), with this node's thread ids. One that is held by C code also gets "holds_lock". */
void dumps_collect(const json_t *programs);

/* At Slurm's SIGTERM, for those that wait in C and so do not run their handler. Waits for nothing.
 */
void dumps_ask_for_last(const struct processes *processes);

/* The stacks (stacks.h) that processes have written as SIGTERM ended them, in the last minute.
 * `folder` is the cluster's. */
json_t *dumps_of_ended(const char *folder, const char *node) NEVER_NULL;

#endif

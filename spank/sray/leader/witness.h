/* Slurm and terminals send some signals to the leader alone, and others to every process. Only the
 * first kind may be passed on, or the command would get two. The witness is an idle child that
 * blocks all signals: one that is pending there went to everybody. */
#ifndef SRAY_LEADER_WITNESS_H
#define SRAY_LEADER_WITNESS_H

#include <stdbool.h>

/* Returns the line on which to ask it. Dies on failure. */
int witness_start(void);

/* Whether the witness got that signal too, since it was last asked. */
bool witness_saw(int line, int signal);

#endif

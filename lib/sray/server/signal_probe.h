/* Slurm and terminals send some signals to the leader alone, and others to every process. Only the
 * first kind may be passed on, or the command would get two. The signal probe is an idle child that
 * blocks all signals: one that is pending there went to everybody. */
#ifndef SRAY_SERVER_SIGNAL_PROBE_H
#define SRAY_SERVER_SIGNAL_PROBE_H

#include <stdbool.h>

/* Returns the line on which to ask it. Dies on failure. */
int signal_probe_start(void);

/* Whether the signal probe got that signal too, since it was last asked. */
bool signal_probe_saw(int line, int signal);

#endif

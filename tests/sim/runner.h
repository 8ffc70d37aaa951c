/* A simulator's command line: --seeds N runs seeds 1 to N, and --seed S replays one with its trace.
 */
#ifndef SIM_RUNNER_H
#define SIM_RUNNER_H

#include <stdint.h>
#include <stdio.h>

/* Returns what was broken, or NULL, and adds to `steps`. `trace` may be NULL. */
typedef const char *seed_fn(uint64_t seed, FILE *trace, uint64_t *steps);

/* `target` is the make target that runs it. Returns the exit status. */
int run_seeds(int argc, char **argv, const char *target, seed_fn *run);

#endif

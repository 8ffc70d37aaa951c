/* Running one of Slurm's commands without holding up the loop. */
#ifndef SRAY_SLURM_CALL_H
#define SRAY_SLURM_CALL_H

#include "core/events.h"

/* `output` has the lines of its stdout, and `complaint` those of its stderr, as one. */
typedef void slurm_answer_fn(void *context, enum slurm_result result, const struct strv *output,
                             const char *complaint);

/* `words` start with the command's name. `env` may be NULL for slurm_environment(). The callback
 * always comes, since a command that takes minutes is ended. */
void slurm_call(char *const *words, const struct strv *env, slurm_answer_fn *callback,
                void *context);

#endif

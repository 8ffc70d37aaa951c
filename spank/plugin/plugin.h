/* The plugin's parts, one for each place where Slurm runs it. */
#ifndef SPANK_PLUGIN_H
#define SPANK_PLUGIN_H

#include <slurm/spank.h>

#include "options.h"

struct request {
    struct options site, user;
    const char *refusal; /* found early, and kept for where it fails the job and not the node */
};

static inline bool wants_ray(const struct request *request)
{
    char *const *given = request->user.values;

    return given[OPTION_CLUSTER] || given[OPTION_WORKERS] || given[OPTION_JOIN];
}

/* submit.c: in sbatch, salloc and srun. */
void submit_forget_outer_job(void);
void submit_check_for_swallowed_script(void);
void submit_check(const struct request *request);
_Noreturn void submit_refuse(const char *reason);

/* relaunch.c: in srun. Runs it again, once, adjusted for a step that is a cluster. */
void relaunch_srun(void);
/* Has `sray _srun` run it again. Returns only if sray is not there. */
void relaunch_through_sray(char *purpose);
/* Whether the variable marks this very process as run again. */
bool relaunch_was_for(const char *variable);
/* Also in sbatch and salloc. The command's words, never freed and ending with NULL; or NULL. */
char **relaunch_words(void);
/* Runs the command again as it was started, with one more variable, and a flag unless it is NULL.
 */
_Noreturn void relaunch_with(char *variable, char *flag, size_t place);

/* resubmit.c: in sbatch, salloc and srun, before and after they read their options. */
void resubmit_prepare(const struct request *request);
void resubmit_if_needed(const struct request *request);

/* open_mode.c: in sbatch. A cluster that is requeued must append to its output. */
void open_mode_guess(const struct request *request, size_t option_words);
void open_mode_update(const struct request *request);
/* Puts the environment back, and returns whether the guess was right. */
bool open_mode_finish(const struct request *request);

/* dependency.c: in sbatch, salloc and srun. */
void dependency_note_inherited(void);
/* The user's own, as far as Slurm shows it; or NULL. */
const char *dependency_given(void);
/* A --dependency that also waits for the job to join, never freed; NULL if none is needed. */
char *dependency_flag(const struct request *request);

/* task.c: in slurmstepd. task_wrap runs as the user, in the task's own process. */
void task_recover_options(spank_t spank, struct request *request);
void task_wrap(spank_t spank, const struct request *request);
void task_hand_over_share(spank_t spank, bool of_job);
bool task_has_variable(spank_t spank, const char *name);

/* sweep.c: in slurmstepd, as root, when a step is over. */
void sweep_after_step(spank_t spank, const struct request *request);

/* pyxis.c: the first in sbatch, salloc and srun, and the second in slurmstepd. */
void pyxis_adapt_command(spank_t spank, const struct request *request);
void pyxis_keep_out(spank_t spank);

#endif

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
void submit_check(const struct request *request);
_Noreturn void submit_refuse(const char *reason);

/* relaunch.c: in srun. Runs it again, once, adjusted for a step that is a cluster. */
void relaunch_srun(void);
/* Has `sray _srun` run it again. Returns only if sray is not there. */
void relaunch_through_sray(char *purpose);
/* Whether the variable marks this very process as run again. */
bool relaunch_was_for(const char *variable);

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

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

/* task.c: in slurmstepd. task_wrap runs as the user, in the task's own process. */
void task_recover_options(spank_t spank, struct request *request);
void task_wrap(spank_t spank, const struct request *request);
void task_hand_over_share(spank_t spank, bool of_job);
bool task_has_variable(spank_t spank, const char *name);

/* sweep.c: in slurmstepd, as root, when a step is over. */
void sweep_after_step(spank_t spank, const struct request *request);

/* pyxis enters its container after sray would have been looked for outside it. It takes an image or
 * a container's name from an option, which Slurm notes in a variable, or from one of its own. */
#define PYXIS_VARIABLES(prefix)                                                                    \
    {                                                                                              \
        prefix "_SLURM_SPANK_OPTION_pyxis_container_image",                                        \
            prefix "_SLURM_SPANK_OPTION_pyxis_container_name", "PYXIS_CONTAINER_IMAGE",            \
            "PYXIS_CONTAINER_NAME", NULL                                                           \
    }
#define PYXIS_REFUSAL                                                                              \
    "Ray's options do not combine with pyxis's --container-image or --container-name; give "       \
    "--ray-launcher='enroot start --mount /tmp:/tmp IMAGE' instead, and run the driver with "      \
    "`sray exec`; see sray(7)"

#endif

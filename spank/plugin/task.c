/* In slurmstepd: put sray in front of the task's command. */
#include "plugin/plugin.h"

#include <errno.h>
#include <inttypes.h>
#include <slurm/slurm.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "handover.h"
#include "paths.h"

static uint32_t step_id(spank_t spank)
{
    uint32_t step;

    return spank_get_item(spank, S_JOB_STEPID, &step) == ESPANK_SUCCESS ? step : NO_VAL;
}

/* Up to 23.11, sbatch --export loses our options, but keeps the copies meant for later sruns. */
void task_recover_options(spank_t spank, struct request *request)
{
    static char value[OPTION_VALUE_MAX + 1];
    char name[OPTION_VARIABLE_MAX];

    if (step_id(spank) != SLURM_BATCH_SCRIPT)
        return;
    for (int id = 0; id < OPTION_COUNT; id++) {
        if (option_specs[id].scope == SCOPE_SITE || request->user.values[id])
            continue;
        option_variable(name, SLURM_INHERITED_PREFIX "ray_", id);
        if (spank_getenv(spank, name, value, sizeof(value)) == ESPANK_SUCCESS &&
            !options_set(&request->user, id, value, "--ray-"))
            request->refusal = request->user.error;
    }
}

/* Ends the task alone, and does so whether the plugin is `required` or `optional`. */
static _Noreturn void fail_task(const char *what, const char *why)
{
    dprintf(STDERR_FILENO, "sray: %s%s\n", what, why);
    _exit(EXIT_CLUSTER_FAILED);
}

/* With no value, removes what the user's environment may have under that name. */
static void hand_over(spank_t spank, const char *name, const char *value)
{
    spank_err_t result = value ? spank_setenv(spank, name, value, 1) : spank_unsetenv(spank, name);

    if (result != ESPANK_SUCCESS)
        fail_task("cannot set the task's environment: ", spank_strerror(result));
}

static void hand_over_number(spank_t spank, const char *name, bool is_known, uint64_t number)
{
    char text[32];

    is_known = is_known && snprintf(text, sizeof(text), "%" PRIu64, number) > 0;
    hand_over(spank, name, is_known ? text : NULL);
}

void task_hand_over_share(spank_t spank, bool of_job)
{
    uint64_t megabytes = 0;
    uint32_t job = 0;
    char *cores = NULL;
    bool has_job = spank_get_item(spank, S_JOB_ID, &job) == ESPANK_SUCCESS;
    bool has_memory = spank_get_item(spank, of_job ? S_JOB_ALLOC_MEM : S_STEP_ALLOC_MEM,
                                     &megabytes) == ESPANK_SUCCESS;
    bool has_cores = spank_get_item(spank, of_job ? S_JOB_ALLOC_CORES : S_STEP_ALLOC_CORES,
                                    &cores) == ESPANK_SUCCESS;

    hand_over_number(spank, HANDOVER_COMPONENT, has_job, job);
    hand_over_number(spank, HANDOVER_MEMORY, has_memory, megabytes);
    hand_over(spank, HANDOVER_CORES, has_cores ? cores : NULL);
}

/* Either way the task prolog, the limits and later plugins still apply, unlike with an exec. */
static void put_sray_first(spank_t spank)
{
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 11, 0)
    const char *argv[] = {SRAY_PATH};
    spank_err_t result = spank_prepend_task_argv(spank, 1, argv);

    if (result != ESPANK_SUCCESS)
        fail_task("cannot wrap the command: ", spank_strerror(result));
    hand_over(spank, HANDOVER_COMMAND, NULL);
#else
    /* This is the very array that the task will exec, in the task's own copy of memory. */
    static char sray[] = SRAY_PATH;
    char **argv;
    int argc;

    if (spank_get_item(spank, S_JOB_ARGV, &argc, &argv) != ESPANK_SUCCESS || argc < 1)
        fail_task("cannot wrap the command: ", "Slurm does not show it");
    hand_over(spank, HANDOVER_COMMAND, argv[0]);
    argv[0] = sray;
#endif
}

bool task_has_variable(spank_t spank, const char *name)
{
    char value[1];

    return spank_getenv(spank, name, value, sizeof(value)) != ESPANK_ENV_NOEXIST;
}

void task_wrap(spank_t spank, const struct request *request)
{
    uint32_t step = step_id(spank);
    char name[OPTION_VARIABLE_MAX];

    if (step == SLURM_EXTERN_CONT)
        return;
    if (request->refusal)
        fail_task(request->refusal, "");
    if (access(SRAY_PATH, X_OK) < 0)
        fail_task("ask your admin to install " SRAY_PATH " on this node: ", strerror(errno));

    for (int id = 0; id < OPTION_COUNT; id++) {
        const char *given = request->user.values[id];

        hand_over(spank, option_variable(name, HANDOVER_OPTION, id),
                  given ? given : request->site.values[id]);
    }
    bool is_whole_job = step == SLURM_BATCH_SCRIPT || step == SLURM_INTERACTIVE_STEP;
    hand_over(spank, HANDOVER_TASK, is_whole_job ? HANDOVER_JOB : HANDOVER_STEP);
    task_hand_over_share(spank, false);
    put_sray_first(spank);
}

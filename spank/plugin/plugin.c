/* SPANK's hooks. In slurmstepd none of them ever returns an error, since that drains the node. */
#include "plugin/plugin.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "handover.h"

SPANK_PLUGIN(ray, 1)

static struct request request;

static int on_option(int id, const char *value, int remote)
{
    if (!options_set(&request.user, id, value, "--ray-")) {
        if (!remote)
            submit_refuse(request.user.error);
        request.refusal = request.user.error;
    }
    open_mode_update(&request);
    return 0;
}

/* srun checks for a command before it calls any later hook, so this cannot wait. */
static int on_way_in(int id, const char *value, int remote)
{
    if (spank_context() == S_CTX_LOCAL)
        relaunch_srun();
    return on_option(id, value, remote);
}

static void register_option(spank_t spank, enum option_id id)
{
    const struct option_spec *spec = &option_specs[id];
    char name[SPANK_OPTION_MAXLEN];
    struct spank_option option = {
        .name = name,
        .arginfo = spec->type ? (char *)spec->type->placeholder : NULL,
        .usage = (char *)spec->help,
        .has_arg = option_has_arg(id),
        .val = (int)id,
        .cb = spec->scope == SCOPE_WAY_IN ? on_way_in : on_option,
    };

    if (snprintf(name, sizeof(name), "ray-%s", spec->name) < 0 ||
        spank_option_register(spank, &option) != ESPANK_SUCCESS)
        slurm_error("spank_ray: cannot add the option --ray-%s", spec->name);
}

int slurm_spank_init(spank_t spank, int argc, char **argv)
{
    spank_context_t context = spank_context();

    if (context != S_CTX_LOCAL && context != S_CTX_ALLOCATOR && context != S_CTX_REMOTE)
        return 0;
    if (context == S_CTX_REMOTE)
        pyxis_keep_out(spank);
    else
        submit_forget_outer_job();
    for (int i = 0; i < argc; i++) {
        if (!options_set_site_key(&request.site, argv[i]))
            request.refusal = request.site.error;
    }
    for (int id = 0; id < OPTION_COUNT; id++) {
        bool is_for_steps = id == OPTION_WORKERS;

        if (option_specs[id].scope != SCOPE_SITE && !(is_for_steps && context == S_CTX_ALLOCATOR))
            register_option(spank, id);
    }
    if (context != S_CTX_REMOTE)
        resubmit_prepare(&request);
    return 0;
}

int slurm_spank_init_post_opt(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    if (spank_context() == S_CTX_REMOTE) {
        task_recover_options(spank, &request);
        return 0;
    }
    submit_check(&request);
    pyxis_adapt_command(spank, &request);
    resubmit_if_needed(&request);
    return 0;
}

/* srun answers SIGTERM by killing its step. pyxis would then remove a container's files from under
 * a script that is still handling the same signal. */
int slurm_spank_local_user_init(spank_t spank, int argc, char **argv)
{
    sigset_t term;

    (void)spank, (void)argc, (void)argv;
    if (getenv(HANDOVER_OUTLAST) && signal(SIGTERM, SIG_IGN) != SIG_ERR &&
        sigemptyset(&term) == 0 && sigaddset(&term, SIGTERM) == 0)
        (void)sigprocmask(SIG_UNBLOCK, &term, NULL); /* or the thread that waits for it gets it */
    return 0;
}

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    if (wants_ray(&request))
        task_wrap(spank, &request);
    else if (task_has_variable(spank, HANDOVER_ASK_SHARE))
        task_hand_over_share(spank, true);
    return 0;
}

int slurm_spank_exit(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    if (spank_context() == S_CTX_REMOTE)
        sweep_after_step(spank, &request);
    return 0;
}

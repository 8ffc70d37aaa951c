/* pyxis enters its container before the task's command is looked up, and sray is not in there. So a
 * step that is a cluster starts outside, and sray then has pyxis start the container. */
#include "plugin/plugin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "handover.h"

/* It takes an image or a container's name from an option, which Slurm notes in a variable, or from
 * a variable of its own. */
static const char *const naming_container[] = {PYXIS_OPTION_PREFIX "container_image",
                                               PYXIS_INHERITED_PREFIX "container_image",
                                               PYXIS_VARIABLE_PREFIX "IMAGE",
                                               PYXIS_OPTION_PREFIX "container_name",
                                               PYXIS_INHERITED_PREFIX "container_name",
                                               PYXIS_VARIABLE_PREFIX "NAME",
                                               NULL};

static bool is_wanted(spank_t spank)
{
    for (const char *const *name = naming_container; *name; name++) {
        if (spank_remote(spank) == 1 ? task_has_variable(spank, *name) : getenv(*name) != NULL)
            return true;
    }
    return false;
}

void pyxis_adapt_command(spank_t spank, const struct request *request)
{
    const char *apart = getenv(PYXIS_OPTION_PREFIX "container_unshare");

    if (!is_wanted(spank))
        return;
    if (wants_ray(request) && apart && strstr(apart, "net"))
        submit_refuse(PYXIS_NETWORK_REFUSAL);
    if (spank_context() != S_CTX_LOCAL)
        return;
    if (wants_ray(request)) {
        relaunch_through_sray(HANDOVER_SRUN_CLUSTER);
        submit_refuse("with pyxis's options, Ray's need sray on this host; ask your admin for it");
    }
    if (getenv("SRAY_CONTROL") && !getenv(HANDOVER_OUTLAST) &&
        !relaunch_was_for(HANDOVER_CONNECTED))
        relaunch_through_sray(HANDOVER_SRUN_CLIENT);
}

static bool has_prefix(const char *entry, const char *prefix)
{
    return strncmp(entry, prefix, strlen(prefix)) == 0 && strchr(entry, '=');
}

/* Returns whether it found one, since each change moves the others. */
static bool hide_one(spank_t spank)
{
    char **entry, *hidden;

    if (spank_get_item(spank, S_JOB_ENV, &entry) != ESPANK_SUCCESS || !entry)
        return false;
    while (*entry && !has_prefix(*entry, PYXIS_OPTION_PREFIX) &&
           !has_prefix(*entry, PYXIS_INHERITED_PREFIX) &&
           !has_prefix(*entry, PYXIS_VARIABLE_PREFIX))
        entry++;
    if (!*entry || asprintf(&hidden, HANDOVER_HIDDEN "%s", *entry) < 0)
        return false;

    char *value = strchr(hidden, '=');
    *value++ = '\0';
    bool is_hidden = spank_setenv(spank, hidden, value, 1) == ESPANK_SUCCESS &&
                     spank_unsetenv(spank, hidden + strlen(HANDOVER_HIDDEN)) == ESPANK_SUCCESS;
    free(hidden);
    return is_hidden;
}

/* Before any option is read, so only variables can say that this step is a cluster. */
void pyxis_keep_out(spank_t spank)
{
    bool is_cluster = task_has_variable(spank, HANDOVER_KEYS) ||
                      task_has_variable(spank, SLURM_INHERITED_PREFIX "ray_cluster") ||
                      task_has_variable(spank, SLURM_INHERITED_PREFIX "ray_join");

    if (is_cluster && is_wanted(spank)) {
        while (hide_one(spank))
            continue;
    }
}

#include "cli/container.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/agent.h"
#include "handover.h"
#include "slurm/pyxis.h"
#include "util/env.h"
#include "util/files.h"
#include "util/message.h"

#define START_TIMEOUT "30m" /* an image may have to be downloaded */

/* The command gets them as it would from pyxis, which removes Slurm's own copies. */
static void restore_hidden_variables(void)
{
    AUTO_STRV struct strv env = env_current();

    for (size_t i = 0; i < env.count; i++) {
        AUTO_FREE char *name = env_name(env.items[i]);
        const char *value = env_get(&env, name);
        bool is_hidden = starts_with(name, HANDOVER_HIDDEN);
        bool is_kept =
            is_hidden && value && !starts_with(name, HANDOVER_HIDDEN PYXIS_OPTION_PREFIX);

        if ((is_kept && setenv(name + strlen(HANDOVER_HIDDEN), value, 1) < 0) ||
            ((is_hidden || strcmp(name, HANDOVER_PYXIS_FLAGS) == 0) && unsetenv(name) < 0))
            die("cannot change the environment: %s", strerror(errno));
    }
}

static json_t *take_request(void)
{
    const char *text = getenv_or(HANDOVER_PYXIS_FLAGS, "{}");
    json_auto_t *handed = record_decode(text, strlen(text));
    AUTO_STRV struct strv flags = get_strv(handed, "flags");
    AUTO_FREE char *directory = getcwd(NULL, 0);

    restore_hidden_variables();

    AUTO_STRV struct strv env = env_current();
    return pyxis_request(&flags, &env, directory ? directory : "/");
}

/* slurmd keeps it where no container looks. */
static const char *batch_script(const struct plan *plan)
{
    bool is_script = plan->extent == EXTENT_JOB && plan->command &&
                     strcmp(path_leaf(plan->command[0]), "slurm_script") == 0;

    return is_script ? plan->command[0] : NULL;
}

void container_take_over(struct plan *plan)
{
    json_t *request = take_request();
    const char *launcher = setting(plan->settings, OPTION_LAUNCHER);
    const char *apart = pyxis_value(request, "unshare");
    const char *timeout = option_specs[OPTION_START_TIMEOUT].name;

    if (!request)
        return;
    if (launcher)
        die("Ray cannot run in both pyxis's container and the launcher '%s'; drop one", launcher);
    if (apart && strstr(apart, "net"))
        die(PYXIS_NETWORK_REFUSAL);
    if (!json_object_get(plan->settings, timeout))
        put_text(plan->settings, timeout, START_TIMEOUT);
    put_text(request, "node", plan->command ? own_node_name() : NULL);
    put_text(request, "script", batch_script(plan));
    put(plan->settings, SETTING_CONTAINER, request);
}

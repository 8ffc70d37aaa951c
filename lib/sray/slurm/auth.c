#include "slurm/auth.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/credentials.h"
#include "proto/keys.h"
#include "slurm/commands.h"
#include "slurm/config.h"
#include "slurm/steps.h"
#include "util/env.h"
#include "util/message.h"
#include "util/process.h"

#define KEY_MARK "@sray " /* a site's prologs may print too */

bool auth_follow_site(void)
{
    const char *config = slurm_config(NULL);
    AUTO_FREE char *socket = config_munge_socket(config);

    if ((socket ? setenv(VARIABLE_MUNGE_SOCKET, socket, 1) : unsetenv(VARIABLE_MUNGE_SOCKET)) < 0)
        die("cannot change the environment: %s", strerror(errno));
    return config_has_munge(config);
}

void auth_prepare_leader(void)
{
    if (auth_follow_site())
        munge_require(getenv_or("SLURMD_NODENAME", "this host"));
    else
        keys_choose_own();
}

/* Adds the lines that hold no key to `complaints`. */
static bool fetch_from_step(const json_t *step, const struct strv *ids, char **complaints)
{
    AUTO_STRV struct strv argv = step_command(step), env = slurm_environment();
    bool succeeded, has_any = false;

    strv_add_all(&argv, (char *[]){"--gres=none", "--job-name=sray", "--chdir=/",
                                   (char *)process_self(), "_keys", NULL});
    strv_add_all(&argv, ids->items);

    AUTO_FREE char *output =
        process_output(argv.items, &env, "waiting for Slurm to start a step", &succeeded);
    AUTO_STRV struct strv lines = strv_split(output, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        const char *mark = strstr(lines.items[i], KEY_MARK);

        has_any |= mark != NULL;
        if (mark)
            keys_add(mark + strlen(KEY_MARK));
        else if (!succeeded)
            append(complaints, "\n    %s", lines.items[i]);
    }
    return has_any;
}

char *auth_fetch_keys(const json_t *nodes, const struct strv *ids)
{
    json_auto_t *steps = steps_plan(nodes);
    AUTO_FREE char *complaints = NULL;
    const json_t *step;
    bool has_any = false;
    size_t i;

    json_array_foreach (steps, i, step)
        has_any |= fetch_from_step(step, ids, &complaints);
    return has_any || !complaints ? NULL : format("cannot fetch its key with srun:%s", complaints);
}

int keys_main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        const char *key = keys_find(argv[i]);

        if (key)
            print(KEY_MARK "%s\n", key);
    }
    return EXIT_SUCCESS;
}

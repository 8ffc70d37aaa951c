/* `sray _srun WHAT COUNT SRUN WORD...`: the plugin's way to run srun again, when it has pyxis's
 * options. Its first COUNT words are its name and its options. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/subcommands.h"
#include "handover.h"
#include "paths.h"
#include "ray/hook.h"
#include "slurm/pyxis.h"
#include "util/env.h"
#include "util/message.h"
#include "util/process.h"

/* sray must start outside the container, so the leader gets all that pyxis would have. */
static void keep_pyxis_out(struct strv *words, size_t count, struct strv *env)
{
    static const char *const of_this_run[] = {PYXIS_OPTION_PREFIX "*", NULL};
    static const char *const for_pyxis[] = {PYXIS_INHERITED_PREFIX "*", PYXIS_VARIABLE_PREFIX "*", NULL};
    AUTO_STRV struct strv flags = pyxis_take_flags(words, count), hidden = {0};
    json_auto_t *record = record_new();

    if (strv_contains(words, ":"))
        die("one srun cannot have Ray's options, pyxis's and several components; give them to sbatch");
    put_strv(record, "flags", &flags);

    AUTO_FREE char *encoded = record_encode(record);
    env_set(env, HANDOVER_PYXIS_FLAGS, encoded);
    env_unset_matching(env, of_this_run);
    for (size_t i = 0; i < env->count; i++) {
        if (env_matches(env->items[i], for_pyxis))
            strv_addf(&hidden, HANDOVER_HIDDEN "%s", env->items[i]);
    }
    env_unset_matching(env, for_pyxis);
    env_merge(env, &hidden);
}

/* Once it has ended, its folder is gone from the other nodes, and pyxis could not mount that. */
static bool does_cluster_run(void)
{
    bool succeeded;
    AUTO_FREE char *text = process_output((char *[]){(char *)process_self(), "env", NULL}, NULL, NULL, &succeeded);

    return succeeded;
}

/* The step's programs need the cluster's token and sockets, and may have to start Ray. */
static void connect_container(struct strv *words, size_t count, struct strv *env)
{
    const char *folder = getenv_or("SRAY_FOLDER", "");
    AUTO_STRV struct strv options = {0}, rest = {0};
    AUTO_FREE char *directory = getcwd(NULL, 0);

    strv_add_all(&options, words->items);

    AUTO_STRV struct strv flags = pyxis_take_flags(&options, count);
    json_auto_t *request = pyxis_request(&flags, env, directory ? directory : "/");
    env_setf(env, HANDOVER_CONNECTED, "%d", getpid());
    if (!request || strv_contains(words, ":") || !*folder || !does_cluster_run())
        return;

    AUTO_FREE char *encoded = record_encode(request);
    const char *users = getenv_or(PYXIS_VARIABLE_PREFIX "MOUNTS", NULL);
    env_set(env, VARIABLE_CONTAINER, encoded);
    strv_add(&rest, words->items[0]);
    if (users && !getenv(PYXIS_OPTION_PREFIX "container_mounts")) /* or ours would hide them */
        strv_addf(&rest, "--container-mounts=%s", users);
    strv_addf(&rest, "--container-mounts=%s:%s", folder, folder);
    if (env_get(env, VARIABLE_HOOK) && pyxis_can_mount(HOOK_FOLDER))
        strv_add(&rest, "--container-mounts=" HOOK_FOLDER ":" HOOK_FOLDER ":ro");
    strv_add_all(&rest, words->items + 1);
    strv_clear(words);
    strv_add_all(words, rest.items);
}

int srun_main(int argc, char **argv)
{
    AUTO_STRV struct strv words = {0}, env = env_current();

    if (argc < 4)
        die_usage("_srun is for sray's own use");
    strv_add_all(&words, argv + 3);
    if (strcmp(argv[1], HANDOVER_SRUN_CLUSTER) == 0)
        keep_pyxis_out(&words, strtoul(argv[2], NULL, 10), &env);
    else
        connect_container(&words, strtoul(argv[2], NULL, 10), &env);
    process_become(&(struct launch){.argv = words.items, .env = &env});
    die("cannot run %s: %s", words.items[0], strerror(errno));
}

/* `sray _srun WHAT COUNT SRUN WORD...`: the plugin's way to run srun again, when it has pyxis's
 * options. Its first COUNT words are its name and its options. */
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/subcommands.h"
#include "handover.h"
#include "paths.h"
#include "ray/hook.h"
#include "ray/variables.h"
#include "slurm/pyxis.h"
#include "util/env.h"
#include "util/files.h"
#include "util/message.h"
#include "util/process.h"

/* sray must start outside the container, so the leader gets all that pyxis would have. */
static void keep_pyxis_out(struct strv *words, size_t count, struct strv *env)
{
    static const char *const of_this_run[] = {PYXIS_OPTION_PREFIX "*", NULL};
    static const char *const for_pyxis[] = {PYXIS_INHERITED_PREFIX "*", PYXIS_VARIABLE_PREFIX "*",
                                            NULL};
    AUTO_STRV struct strv flags = pyxis_take_flags(words, count), hidden = {0};
    json_auto_t *record = record_new();

    if (strv_contains(words, ":"))
        die("one srun cannot have Ray's options, pyxis's and several components; give them to "
            "sbatch");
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

/* pyxis fails a step on a node that lacks the cluster's folder. */
static bool is_on_clusters_nodes(const struct strv *options, size_t count)
{
    bool has_whole_job = getenv_number(VARIABLE_OWN_STEP, -1) < 0 ||
                         getenv_number("SRAY_NODES", 0) >= getenv_number("SLURM_JOB_NUM_NODES", 0);

    for (size_t i = 0; i < count && i < options->count; i++) {
        if (starts_with(options->items[i], "--jobi"))
            return false;
    }
    return getenv("SLURM_JOB_ID") && has_whole_job && !strv_contains(options, ":");
}

/* Once it has ended, its folder is gone from the other nodes. */
static bool does_cluster_run(void)
{
    bool succeeded;
    AUTO_FREE char *text =
        process_output((char *[]){(char *)process_self(), "env", NULL}, NULL, NULL, &succeeded);

    return succeeded;
}

/* pyxis lets an image's PYTHONPATH replace the job's. Python itself can put the hook back, and so
 * needs no shell in the image. */
static void keep_hook(struct strv *words, size_t count)
{
    static const char again[] =
        "import os, sys; hook, path = os.environ['" VARIABLE_HOOK "'], os.getenv('PYTHONPATH'); "
        "os.environ['PYTHONPATH'] = path if hook in (path or '') else ':'.join(filter(None, "
        "[hook, path])); os.execvp(sys.argv[1], sys.argv[1:])";
    const char *name = count < words->count ? path_leaf(words->items[count]) : "";
    AUTO_STRV struct strv wrapped = {0};

    if (strcmp(name, "python") != 0 && fnmatch("python[0-9]*", name, 0) != 0)
        return;
    for (size_t i = 0; i <= count; i++)
        strv_add(&wrapped, words->items[i]);
    strv_add_all(&wrapped, (char *[]){"-S", "-E", "-c", (char *)again, NULL});
    strv_add_all(&wrapped, words->items + count);
    strv_clear(words);
    strv_add_all(words, wrapped.items);
}

/* The step's programs need the cluster's token and sockets, and may have to start Ray. */
static void connect_container(struct strv *words, size_t count, struct strv *env)
{
    AUTO_STRV struct strv others = {0}, folders = {0}, hook = {0};
    AUTO_FREE char *directory = getcwd(NULL, 0);

    strv_add_all(&others, words->items);
    if (getenv(VARIABLE_HOOK))
        keep_hook(&others, count);
    strv_add_all(&folders, (char *[]){getenv("SRAY_FOLDER"), NULL});
    strv_add_all(&hook, (char *[]){getenv(VARIABLE_HOOK) ? HOOK_FOLDER : NULL, NULL});
    env_setf(env, HANDOVER_CONNECTED, "%d", getpid());

    AUTO_STRV struct strv flags = pyxis_take_flags(&others, count);
    json_auto_t *request = pyxis_request(&flags, env, directory ? directory : "/");
    if (!request || folders.count == 0 || !pyxis_can_mount(folders.items[0]) ||
        !is_on_clusters_nodes(words, count) || !does_cluster_run())
        return;

    AUTO_FREE char *encoded = record_encode(request),
                   *mounts = pyxis_mounts_flag(request, &folders, &hook);
    env_set(env, VARIABLE_CONTAINER, encoded);
    strv_clear(words);
    strv_add(words, others.items[0]);
    strv_add_all(words, flags.items);
    strv_add(words, mounts);
    strv_add_all(words, others.items + 1);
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

#include "slurm/commands.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "handover.h"
#include "paths.h"
#include "util/env.h"
#include "util/process.h"
#include "util/socket.h"

struct strv slurm_environment(void)
{
    static const char *const inputs[] = {"SLURM_*",
                                         "SLURMD_*",
                                         "SRUN_*",
                                         "SQUEUE_*",
                                         "SCONTROL_*",
                                         "SCANCEL_*",
                                         "_SLURM_SPANK_*",
                                         "PYXIS_CONTAINER_*",
                                         (HANDOVER_PREFIX "*"),
                                         NULL};
    static const char *const kept[] = {
        /* Where Slurm is, and what the site's other plugins pass along */
        "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_WORKING_CLUSTER", "SLURM_CLUSTERS",
        "SLURM_SACK_SOCKET", "SLURM_SPANK_*",
        /* What tasks are told of their job, and a step has only by inheritance */
        "SLURM_ARRAY_*", "SLURM_SUBMIT_DIR", "SLURM_RESTART_COUNT", "SLURM_CLUSTER_NAME",
        "SLURM_TMPDIR", NULL};
    static const char *const wrappers[] = {SLURM_INHERITED_PREFIX "*", "*_pyxis_*", NULL};
    struct strv env = env_current();

    for (size_t i = env.count; i-- > 0;) {
        if (env_matches(env.items[i], inputs) && !env_matches(env.items[i], kept))
            strv_remove(&env, i);
    }
    env_unset_matching(&env, wrappers);
    /* Or with OOMKillStep, one task's overrun would end Ray on every node. */
    env_set(&env, "SLURM_OOM_KILL_STEP", "0");

    /* A list is for sbatch to choose from. scontrol refuses it, and a job's own is the local one.
     */
    const char *clusters = env_get(&env, "SLURM_CLUSTERS");
    if (clusters && (strchr(clusters, ',') || strcasecmp(clusters, "all") == 0))
        env_unset(&env, "SLURM_CLUSTERS");
    return env;
}

/* With --export=NONE, or after `module purge`, PATH may lack Slurm. */
char *slurm_command_path(const char *name)
{
    char *path = process_find(name, getenv("PATH"), NULL);

    return path ? path : process_find(name, SLURM_BINDIR ":/usr/bin:/usr/local/bin", NULL);
}

char *slurm_ask(bool *succeeded, const char *name, ...)
{
    AUTO_FREE char *path = slurm_command_path(name);
    AUTO_STRV struct strv argv = {0}, env = slurm_environment();
    va_list arguments;

    strv_add(&argv, path ? path : name);
    va_start(arguments, name);
    for (const char *word; (word = va_arg(arguments, const char *));)
        strv_add(&argv, word);
    va_end(arguments);

    AUTO_FREE char *notice = format("waiting for Slurm's controller to answer %s", name);
    return process_output(argv.items, &env, notice, succeeded);
}

char *slurm_field(const char *text, const char *key)
{
    AUTO_FREE char *wanted = format("%s=", key);

    for (const char *at = text; (at = strstr(at, wanted)); at++) {
        const char *value = at + strlen(wanted);

        if (at == text || isspace((unsigned char)at[-1]))
            return copy_part(value, strcspn(value, " \n"));
    }
    return copy("");
}

char *slurm_version(void)
{
    bool answered;
    AUTO_FREE char *answer = slurm_ask(&answered, "scontrol", "--version", NULL);
    const char *space = strrchr(answer, ' '); /* in "slurm-wlm 22.05.8" */

    return copy(answered && space ? space + 1 : "");
}

struct strv slurm_node_addresses(const char *node)
{
    bool known;
    AUTO_FREE char *answer = slurm_ask(&known, "scontrol", "show", "node", node, NULL);
    AUTO_FREE char *address = slurm_field(answer, "NodeAddr");

    return resolve_host(known && *address ? address : node);
}

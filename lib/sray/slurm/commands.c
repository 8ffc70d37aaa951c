#include "slurm/commands.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "handover.h"
#include "paths.h"
#include "util/clock.h"
#include "util/env.h"
#include "util/hostlist.h"
#include "util/message.h"
#include "util/process.h"
#include "util/record.h"
#include "util/socket.h"

enum {
    LONGEST_PAUSE_S = 16
};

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

    /* A node's own cluster is the job's, whatever a profile names. A list is for sbatch alone. */
    const char *clusters = env_get(&env, "SLURM_CLUSTERS");
    if (clusters &&
        (getenv("SLURMD_NODENAME") || strchr(clusters, ',') || strcasecmp(clusters, "all") == 0))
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

bool slurm_lacked_controller(const char *complaint)
{
    static const char *const signs[] = {"Unable to contact slurm controller", "Socket timed out",
                                        "Zero Bytes were transmitted",        "standby mode",
                                        "Connection reset by peer",           "Transport endpoint"};

    for (size_t i = 0; i < LENGTH(signs); i++) {
        if (strstr(complaint, signs[i]))
            return true;
    }
    return false;
}

struct patience slurm_patience(int64_t seconds)
{
    return (struct patience){clock_ms() + seconds * 1000, 1};
}

bool slurm_wait_to_retry(struct patience *patience, const char *complaint)
{
    if (clock_ms() >= patience->deadline)
        return false;
    if (patience->pause == 1)
        say("waiting for Slurm's controller: %s", complaint);
    (void)sleep(patience->pause); /* a signal that cuts it short does no harm */
    patience->pause += patience->pause < LONGEST_PAUSE_S ? patience->pause : 0;
    return true;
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

static json_t *node_addresses; /* NodeAddr, by name */

void slurm_learn_addresses(const struct strv *nodes)
{
    AUTO_STRV struct strv unknown = {0};
    bool succeeded;

    if (!node_addresses)
        node_addresses = record_new();
    for (size_t i = 0; i < nodes->count; i++) {
        if (!get_text_or(node_addresses, nodes->items[i], NULL) &&
            !strv_contains(&unknown, nodes->items[i]))
            strv_add(&unknown, nodes->items[i]);
    }
    if (unknown.count == 0)
        return;

    AUTO_FREE char *list = hostlist_compress(&unknown);
    AUTO_FREE char *answer =
        slurm_ask(&succeeded, "scontrol", "--oneliner", "show", "node", list, NULL);
    if (!succeeded && slurm_lacked_controller(answer))
        return;

    AUTO_STRV struct strv lines = strv_split(succeeded ? answer : "", "\n");
    /* A site that hides its nodes would not say more if it were asked again. */
    for (size_t i = 0; i < unknown.count; i++)
        put_text(node_addresses, unknown.items[i], unknown.items[i]);
    for (size_t i = 0; i < lines.count; i++) {
        AUTO_FREE char *name = slurm_field(lines.items[i], "NodeName");
        AUTO_FREE char *address = slurm_field(lines.items[i], "NodeAddr");

        if (*address)
            put_text(node_addresses, name, address);
    }
}

struct strv slurm_node_addresses(const char *node)
{
    slurm_learn_addresses(&(struct strv){(char *[]){(char *)node, NULL}, 1});
    return resolve_host(get_text_or(node_addresses, node, node));
}

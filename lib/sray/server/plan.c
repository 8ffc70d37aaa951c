#include "server/plan.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/agent.h"
#include "handover.h"
#include "ray/client_env.h"
#include "server/folders.h"
#include "slurm/auth.h"
#include "slurm/config.h"
#include "slurm/gpu_shares.h"
#include "slurm/job.h"
#include "slurm/site.h"
#include "util/env.h"
#include "util/files.h"
#include "util/hostlist.h"
#include "util/message.h"
#include "util/process.h"
#include "util/units.h"

static json_t *this_machine(void)
{
    json_t *nodes = list_new(), *node = record_new();

    put_text(node, "name", own_node_name());
    list_add(nodes, node);
    return nodes;
}

static json_t *names_in_step(void)
{
    const char *list = getenv_or("SLURM_STEP_NODELIST", "");
    AUTO_STRV struct strv names = {0};
    json_t *set = record_new();

    if (!hostlist_expand(list, &names) || names.count == 0)
        die("cannot read the step's nodes from SLURM_STEP_NODELIST='%s'", list);
    for (size_t i = 0; i < names.count; i++)
        put_flag(set, names.items[i], true);
    return set;
}

/* A step of a heterogeneous job covers one component, unless it says otherwise. */
static bool is_in_step(const json_t *node, const json_t *names, int64_t own_component)
{
    return get_flag(names, get_text(node, "name")) &&
           (get_number(node, "job") == own_component || !text_is(node, "name", own_node_name()));
}

static void take_nodes(struct plan *plan)
{
    json_auto_t *in_step = plan->extent == EXTENT_STEP ? names_in_step() : NULL;
    int64_t own_component = getenv_number(HANDOVER_COMPONENT, plan->job);
    json_t *node;
    size_t i;

    plan->nodes = list_new();
    json_array_foreach (json_object_get(plan->slurm_job, "nodes"), i, node) {
        bool is_own = !plan->is_on_its_nodes && text_is(node, "name", own_node_name());

        if (in_step && !is_in_step(node, in_step, own_component))
            continue;
        if (json_array_insert(plan->nodes, is_own ? 0 : json_array_size(plan->nodes), node) < 0)
            die("out of memory");
        plan->is_on_its_nodes |= is_own;
    }
    if (json_array_size(plan->nodes) == 0)
        die("job %u has no nodes: it is %s", plan->job, get_text(plan->slurm_job, "state"));
}

static void ask_slurm(struct plan *plan)
{
    struct job_name name;

    if (!parse_job(getenv_or("SLURM_JOB_ID", ""), &name))
        die("SLURM_JOB_ID is not a job's id");
    plan->slurm_job =
        job_query_patiently(&name, setting_seconds(plan->settings, OPTION_START_TIMEOUT));
    plan->job = (uint32_t)get_number(plan->slurm_job, "id");
    if (plan->extent == EXTENT_JOB) /* a step's agents learn theirs */
        gpu_shares_find(json_object_get(plan->slurm_job, "nodes"));
    take_nodes(plan);
    auth_prepare_leader();
    if (config_has(slurm_config(NULL), "CommunicationParameters", "DisableIPv4"))
        die("this site has CommunicationParameters=DisableIPv4, and a Ray cluster needs IPv4");

    site_require_partitions(setting(plan->settings, OPTION_PARTITIONS),
                            get_text(plan->slurm_job, "partition"));
}

static char *submit_folder(const struct plan *plan)
{
    const char *named = plan->extent == EXTENT_MACHINE ? "" : getenv_or("SLURM_SUBMIT_DIR", "");

    return access(named, W_OK) == 0 ? copy(named) : path_absolute(".");
}

/* Not with the logs, whose folder may be one that only this node has. */
char *plan_pool_output(const struct plan *plan)
{
    AUTO_FREE char *folder = submit_folder(plan);

    return access(folder, W_OK) == 0 ? format("%s/%s-pools.out", folder, path_leaf(plan->logs))
                                     : format("%s-pools.out", plan->logs);
}

/* A requeued job has its old id, and must not overwrite its old logs. */
static char *choose_log_folder(const struct plan *plan)
{
    AUTO_FREE char *given = folders_logs(plan);
    AUTO_FREE char *parent = given ? copy(given) : submit_folder(plan);
    AUTO_FREE char *real = NULL, *stem = NULL;

    if (given && (make_folders(given, S_IRWXU) < 0 || access(given, W_OK) < 0))
        die("cannot keep logs in %s: %s; change --ray-logs", given, strerror(errno));
    if (given && is_below_planted(given))
        die("cannot keep logs in %s: another user made it or a folder above it; change --ray-logs",
            given);
    real = realpath(parent, NULL);
    append(&stem, "%s/ray-%u", real ? real : parent, plan->job ? plan->job : (uint32_t)getpid());
    if (plan->step != STEP_WHOLE_JOB)
        append(&stem, ".%lld", (long long)plan->step);

    char *path = copy(stem);
    for (int run = 2; access(path, F_OK) == 0; run++) {
        free(path);
        path = format("%s-%d", stem, run);
    }
    return path;
}

/* Only a cluster that can use a grace time has Ray outlive its start. A step's leader would not. */
static bool must_outlive_sigterm(const struct plan *plan)
{
    AUTO_FREE char *preemption =
        plan->extent == EXTENT_JOB ? config_value(slurm_config(NULL), "PreemptType") : NULL;

    return preemption && starts_with(preemption, "preempt/") &&
           strcmp(preemption, "preempt/none") != 0 &&
           (setting(plan->settings, OPTION_JOIN) ||
            setting_seconds(plan->settings, OPTION_REQUEUE));
}

static bool is_interactive_shell(char *const *command)
{
    if (!command || !isatty(STDIN_FILENO) || !is_shell(command[0]))
        return false;
    while (*++command) {
        if (**command != '-' || strcmp(*command, "-c") == 0)
            return false;
    }
    return true;
}

void plan_complete(struct plan *plan)
{
    plan->step = plan->extent == EXTENT_STEP ? getenv_number("SLURM_STEP_ID", 0) : STEP_WHOLE_JOB;
    plan->is_interactive = is_interactive_shell(plan->command);
    if (plan->extent == EXTENT_MACHINE) {
        plan->nodes = this_machine();
        plan->is_on_its_nodes = true;
    } else {
        ask_slurm(plan);
    }
    int64_t count = (int64_t)json_array_size(plan->nodes);
    int64_t minimum = setting_count(plan->settings, OPTION_MIN_NODES, count);
    if (minimum > count) {
        die("--ray-min-nodes=%lld, but there is no more than %s; lower it, or raise --nodes",
            (long long)minimum, count_text(count, "node").text);
    }
    put_flag(plan->settings, SETTING_OUTLIVE_SIGTERM, must_outlive_sigterm(plan));
    put_flag(plan->settings, SETTING_IS_STEP, plan->extent == EXTENT_STEP);
    folders_put_spill(plan);
    plan->client_env = client_env_from_settings(plan->settings);
    plan->logs = choose_log_folder(plan);
}

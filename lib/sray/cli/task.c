/* sray in place of a job's script or of a step's tasks. */
#include "cli/task.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "added.h"
#include "agent/agent.h"
#include "cli/container.h"
#include "cli/lead.h"
#include "cli/subcommands.h"
#include "handover.h"
#include "paths.h"
#include "proto/credentials.h"
#include "server/agent_steps.h"
#include "slurm/auth.h"
#include "slurm/commands.h"
#include "slurm/job_variables.h"
#include "slurm/lookup.h"
#include "slurm/steps.h"
#include "util/env.h"
#include "util/hostlist.h"
#include "util/message.h"
#include "util/process.h"
#include "util/socket.h"

enum {
    SMALL_STEP_NODES = 8
};

struct leader_search {
    struct search search; /* first, so that it stands for the whole */
    struct strv nodes;    /* where the step's first task may be */
    const char *site_range;
};

static void add_hosts(struct leader_search *leader, struct strv (*addresses_of)(const char *node))
{
    for (size_t i = 0; i < leader->nodes.count; i++) {
        AUTO_STRV struct strv addresses = addresses_of(leader->nodes.items[i]);

        for (size_t k = 0; k < addresses.count; k++)
            search_add_host(&leader->search, addresses.items[k], leader->site_range);
    }
}

static void ask_slurm_for_leader(struct search *search)
{
    struct leader_search *leader = (struct leader_search *)search;

    strv_clear(&search->addresses);
    add_hosts(leader, slurm_node_addresses);
    if (search->addresses.count == 0)
        die("%s: cannot find an IPv4 address for %s", own_node_name(), leader->nodes.items[0]);
}

/* Only if it must, since many nodes asking would swamp Slurm. */
static char *authenticate(struct search *search, const struct strv *key_ids)
{
    if (key_ids->count == 0 && auth_follow_site())
        munge_require(own_node_name());
    return lookup_fetch_keys(search, key_ids);
}

/* The first task on each other node is its agent, and finds the leader from the step alone. */
static int follow(const struct plan *plan)
{
    int64_t job = getenv_number("SLURM_JOB_ID", 0);
    AUTO_STRV struct strv nodes = {0};

    if (!hostlist_expand(getenv_or("SLURM_STEP_NODELIST", ""), &nodes) || nodes.count == 0)
        die("%s: cannot read the step's nodes from SLURM_STEP_NODELIST", own_node_name());

    struct leader_search leader = {
        .search.job = (uint32_t)job,
        .search.step = getenv_number("SLURM_STEP_ID", 0),
        .search.patience_ms = CALL_PATIENCE_MS,
        .search.persist_ms = setting_seconds(plan->settings, OPTION_START_TIMEOUT) * 1000,
        .search.authenticate = authenticate,
        .site_range = setting(plan->settings, OPTION_PORTS),
    };
    if (starts_with(getenv_or("SLURM_DISTRIBUTION", ""), "arbitrary"))
        strv_add_all(&leader.nodes, nodes.items);
    else
        strv_add(&leader.nodes, nodes.items[0]);
    /* A node's name is nearly always its host's, and many nodes asking would swamp Slurm. */
    if (nodes.count > SMALL_STEP_NODES)
        add_hosts(&leader, resolve_host);
    if (leader.search.addresses.count > 0)
        leader.search.widen = ask_slurm_for_leader;
    else
        ask_slurm_for_leader(&leader.search);

    int status = agent_run(&leader.search, (uint32_t)getenv_number(HANDOVER_COMPONENT, job));
    strv_clear(&leader.search.addresses);
    strv_clear(&leader.nodes);
    return status;
}

/* salloc's shell may be on a login node, but a driver needs a raylet beside it. */
static _Noreturn void move_to_first_node(const struct plan *plan, char **argv)
{
    json_auto_t *first = list_new();
    AUTO_STRV struct strv env = slurm_environment(), job_env = env_current();

    list_add(first, json_incref(json_array_get(plan->nodes, 0)));

    json_auto_t *steps = steps_plan(first);
    AUTO_STRV struct strv line = step_command(json_array_get(steps, 0));
    if (plan->is_interactive)
        strv_add(&line, "--pty");
    strv_add(&line, process_self());
    strv_add_all(&line, argv + 1);
    env_set(&env, VARIABLE_WHOLE_JOB, "1");
    job_variables_hand_over(&job_env, 0, &env);
    process_become(&(struct launch){.argv = line.items, .env = &env});
    die("cannot run srun: %s", strerror(errno));
}

/* Until the loop takes them: a job's warning must not kill sray, nor a release go unheard. */
static void hold_early_signals(void)
{
    sigset_t early;

    if (sigemptyset(&early) < 0 || sigaddset(&early, SIGUSR1) < 0 ||
        sigaddset(&early, SIGUSR2) < 0 || sigaddset(&early, SIGNAL_NO_CLUSTER) < 0 ||
        sigprocmask(SIG_BLOCK, &early, NULL) < 0)
        die("cannot block signals: %s", strerror(errno));
}

int task_take_part(struct plan *plan, char **argv)
{
    hold_early_signals();
    keys_take_from_environment();
    if (plan->extent == EXTENT_STEP && getenv_number("SLURM_PROCID", 0) != 0)
        return getenv_number("SLURM_LOCALID", 0) == 0 ? follow(plan) : EXIT_SUCCESS;
    if (plan->extent == EXTENT_STEP)
        agent_steps_release_step_on_exit();

    added_forget_own(ADDED_FOR_NODE);
    added_forget_own(ADDED_FOR_CLUSTER);
    plan_complete(plan);
    if (!plan->is_on_its_nodes && (!argv || getenv(VARIABLE_WHOLE_JOB)))
        die("%s is not one of job %u's nodes", own_node_name(), plan->job);
    if (!plan->is_on_its_nodes)
        move_to_first_node(plan, argv);
    lead(plan);
}

int added_main(int argc, char **argv)
{
    const char *text = getenv_or(HANDOVER_POOL, "");
    struct plan plan = {.extent = EXTENT_JOB, .pool = record_decode(text, strlen(text))};

    (void)argc, (void)argv;
    if (!(plan.settings = json_incref(json_object_get(plan.pool, "settings"))))
        die_usage("_added is for sray's own use");
    if (json_object_del(plan.pool, "settings") < 0 || unsetenv(HANDOVER_POOL) < 0)
        die("cannot change the environment: %s", strerror(errno));
    return task_take_part(&plan, NULL);
}

static json_t *handed_over_settings(void)
{
    struct options options = {0};
    char name[OPTION_VARIABLE_MAX];

    for (int id = 0; id < OPTION_COUNT; id++) {
        const char *value = getenv(option_variable(name, HANDOVER_OPTION, id));

        if (value && !options_set(&options, id, value, "--ray-"))
            die("%s", options.error);
    }
    json_t *settings = settings_from(&options);
    options_clear(&options);
    return settings;
}

int task_main(int argc, char **argv)
{
    bool is_step = strcmp(getenv_or(HANDOVER_TASK, ""), HANDOVER_STEP) == 0;
    struct plan plan = {.extent = is_step ? EXTENT_STEP : EXTENT_JOB,
                        .settings = handed_over_settings()};
    char *replaced = getenv(HANDOVER_COMMAND);

    /* The agents, the cleanup process and the check are sray too, and must not take themselves for
     * this. */
    if (unsetenv(HANDOVER_TASK) < 0)
        die("cannot change the environment: %s", strerror(errno));
    if (replaced)
        argv[0] = replaced;
    else
        argc--, argv++;
    if (is_step && argc > 0 && strcmp(argv[argc - 1], HANDOVER_LAST_WORD) == 0)
        argv[--argc] = NULL;
    plan.command = argc > 0 ? argv : NULL;
    container_take_over(&plan);
    return task_take_part(&plan, NULL);
}

/* The cluster's whole life. Read the table at the end first: each row is a move, with the condition
 * for it and what is done then. Those are above it, in the same order. */
#include <stdlib.h>

#include "core/parts.h"

enum {
    FIRST_REPORT_MS = 30000,
    REPORT_EVERY_MS = 60000,
    CHECK_PATIENCE_MS = 300000, /* beyond start-timeout, which is for its steps to start */
};

static bool all_are(const struct core *core, enum node_state state)
{
    const size_t *count = core->count;

    return count[state] + count[NODE_STOPPING] + count[NODE_GONE] == core->node_count;
}

/* ---- Forming: the agents report, and find a network on which all reach the head ---- */

static bool all_have_reported(const struct core *core)
{
    return all_are(core, NODE_SURVEYED);
}

static void choose_network(struct core *core)
{
    core->is_choosing_network = true;
    actions_add(core->out, ACTION_CHOOSE_NETWORK, 0);
}

static const struct node *unreachable_node(const struct core *core)
{
    const struct node *node;

    for_each_node (node, core) {
        if (node_is_alive(node) && node->probe_error)
            return node;
    }
    return NULL;
}

void cluster_on_network(struct core *core, int64_t left, const char *text)
{
    const struct node *unreachable = unreachable_node(core);
    struct node *node;

    if (core->state != CLUSTER_PROBING)
        return;
    core->is_choosing_network = false;
    core->networks_left = left;
    if (left == 0) {
        cluster_fail(core, "%s", text);
        return;
    }
    if (unreachable) {
        actions_say(core->out, "warning: %s: %s; trying %s", unreachable->name,
                    unreachable->probe_error, text);
    }
    for_each_node (node, core) {
        if (node->state == NODE_SURVEYED || node->state == NODE_IDLE)
            node_enter(core, node, NODE_PROBING);
    }
}

static bool all_have_probed(const struct core *core)
{
    return !core->is_choosing_network && all_are(core, NODE_IDLE);
}

static bool network_fails(const struct core *core)
{
    return all_have_probed(core) && unreachable_node(core);
}

static void try_another_network(struct core *core)
{
    const struct node *node = unreachable_node(core);

    if (core->networks_left > 1) {
        choose_network(core);
        return;
    }
    cluster_fail(core, "%s: %s; check the link and the firewall, or change --ray-iface", node->name,
                 node->probe_error);
}

static bool is_dry_run(const struct core *core)
{
    return core->config.is_dry_run && all_have_probed(core);
}

static void print_plan(struct core *core)
{
    services_choose(core, true);
    core->command.runs = true; /* the printing stands in for it */
    actions_add(core->out, ACTION_PRINT_PLAN, 0);
}

static bool must_check(const struct core *core)
{
    return core->config.checks_network && all_have_probed(core);
}

static void run_check(struct core *core)
{
    core->check_deadline =
        core->time.now + own_allocation(core)->offer.start_timeout.ms + CHECK_PATIENCE_MS;
    actions_add(core->out, ACTION_RUN_CHECK, 0);
}

void cluster_on_check(struct core *core, int64_t status)
{
    core->check_deadline = 0;
    core->has_passed_check = status == 0;
    if (core->state == CLUSTER_CHECKING && status != 0)
        cluster_fail(core, "the network check failed, so the command was not run");
}

static bool has_passed_check(const struct core *core)
{
    return core->has_passed_check;
}

static bool is_check_overdue(const struct core *core)
{
    return is_due(&core->time, core->check_deadline);
}

static void give_up_check(struct core *core)
{
    cluster_fail(core, "the network check did not end, so the command was not run; raise "
                       "--ray-start-timeout, or give --ray-check=off");
}

/* ---- The command runs, and Ray starts when somebody wants it ---- */

static void run_command(struct core *core)
{
    core->monitor.idle_since = core->time.now;
    actions_add(core->out, ACTION_OPEN_PROXY, 0);
    if (core->config.starts_at_once)
        cluster_want_ray(core, ENV_OF_OPTIONS, 0, false);
    if (core->config.has_command)
        command_run(&core->command, core->out);
}

static bool is_ray_wanted(const struct core *core)
{
    return core->wanted_env != ENV_OF_NOBODY;
}

static void start_ray(struct core *core)
{
    core->start_began = core->time.now;
    actions_add(core->out, ACTION_ADOPT_ENV, core->wanted_by)->number = core->wanted_env;
}

static bool has_start_failed(const struct core *core)
{
    return core->start_failure != NULL;
}

static void tell_those_who_wait(struct core *core)
{
    if (core->start_failure)
        requests_fail_start(core, core->start_failure);
    free(core->start_failure);
    core->start_failure = NULL;
}

/* The first client is ended. The others dial again, and each then gets a start of its own. */
static void undo_start(struct core *core)
{
    struct node *node;

    tell_those_who_wait(core);
    for_each_node (node, core) {
        bool has_first_client = core->wanted_env == ENV_OF_CLIENT && core->wanted_by == node->id;

        if (node->has_agent && node_is_alive(node))
            node_order(core, node, MESSAGE_DISMISS)->dismiss.pid =
                has_first_client ? core->first_client_pid : 0;
    }
    nodes_abandon_start(core, NODE_PREPARING);
    core->wanted_env = ENV_OF_NOBODY;
    core->expects_outsider = core->is_first_client_driver = false;
}

static bool all_run(const struct core *core)
{
    return all_are(core, NODE_RUNNING);
}

static void let_drivers_in(struct core *core)
{
    core->has_been_ready = true;
    core->start_ms = core->time.now - core->start_began;
    core->monitor.idle_since = core->time.now;
    actions_add(core->out, ACTION_ANNOUNCE, 0);
    services_start(core);
    load_want_soon(core);
    actions_add(core->out, ACTION_ADMIT_DRIVERS, 0);
}

/* ---- The end ---- */

static bool may_have_jobs(const struct core *core)
{
    return core_is_serving(core) && core->dashboard != DASHBOARD_NONE &&
           !core->monitor.have_jobs_ended;
}

static bool must_stop(const struct core *core)
{
    const struct command *command = &core->command;
    bool has_ended_well = command->status == 0 && !core->is_shutting_down &&
                          !command_is_being_ended(command, &core->time);

    return core->is_ending || (command->is_over && !requeue_needs_cluster(core) &&
                               !(has_ended_well && may_have_jobs(core)));
}

static bool is_command_over(const struct core *core)
{
    return core->command.is_over && !requeue_needs_cluster(core);
}

static void stop_nodes(struct core *core)
{
    const struct command *command = &core->command;
    bool is_being_ended = command_is_being_ended(command, &core->time);
    struct node *node;

    core->is_ending = true;
    if (!core->has_failed && !is_being_ended)
        faults_report_undecided(core);
    /* If it is due to be ended, that comes first, or a script would go on after `sray start`. */
    command_step(&core->command, &(struct event){.type = EVENT_TICK}, &core->time, core->out);
    tell_those_who_wait(core);
    if (core->check_deadline)
        actions_add(core->out, ACTION_END_CHECK, 0);
    core->check_deadline = 0;
    actions_add(core->out, ACTION_CLOSE_PROXY, 0);

    bool may_end_badly = core->has_failed || is_being_ended || command->runs || command->status;
    for_each_node (node, core)
        node_stop(core, node, may_end_badly && node->allocation == own_allocation(core), false);
}

static bool all_are_gone(const struct core *core)
{
    return core->count[NODE_GONE] == core->node_count;
}

static void name_logs(struct core *core)
{
    if (own_allocation(core)->has_kept_logs)
        actions_say(core->out, "Ray's logs are in %s", own_allocation(core)->offer.logs);
}

static bool is_nothing_left(const struct core *core)
{
    return command_is_finished(&core->command) && pool_jobs_are_withdrawn(core) &&
           core->requeue.state < REQUEUE_DUE && !core->reporting.write_deadline;
}

static void exit_as_command_did(struct core *core)
{
    actions_add(core->out, ACTION_EXIT, 0)->number =
        command_exit_status(&core->command, core->has_failed);
}

/* The first row that applies is taken. */
#define FROM(state) (1U << CLUSTER_##state)
#define BEFORE(state) (FROM(state) - 1)
/* clang-format off */
static const struct transition {
    unsigned from;
    enum cluster_state to;
    bool (*when)(const struct core *core);
    void (*then)(struct core *core);
} life[] = {
    {BEFORE(STOPPING), CLUSTER_STOPPING,      must_stop,         stop_nodes},

    {FROM(GATHERING),  CLUSTER_PROBING,       all_have_reported, choose_network},
    {FROM(PROBING),    CLUSTER_PROBING,       network_fails,     try_another_network},
    {FROM(PROBING),    CLUSTER_WAITING,       is_dry_run,        print_plan},
    {FROM(PROBING),    CLUSTER_CHECKING,      must_check,        run_check},
    {FROM(PROBING),    CLUSTER_WAITING,       all_have_probed,   run_command},
    {FROM(CHECKING),   CLUSTER_WAITING,       has_passed_check,  run_command},
    {FROM(CHECKING),   CLUSTER_CHECKING,      is_check_overdue,  give_up_check},
    {FROM(WAITING),    CLUSTER_STARTING,      is_ray_wanted,     start_ray},
    {FROM(STARTING),   CLUSTER_WAITING,       has_start_failed,  undo_start},
    {FROM(STARTING),   CLUSTER_READY,         all_run,           let_drivers_in},
    {FROM(READY),      CLUSTER_AWAITING_JOBS, is_command_over,   NULL},

    {FROM(STOPPING),   CLUSTER_STOPPED,       all_are_gone,      name_logs},
    {FROM(STOPPED),    CLUSTER_EXITED,        is_nothing_left,   exit_as_command_did},
};
/* clang-format on */

/* While nodes are awaited, those that take long are named. */
static void report_progress(struct core *core)
{
    if (core->state > CLUSTER_PROBING && core->state != CLUSTER_STARTING) {
        core->progress_at = 0;
    } else if (!core->progress_at) {
        core->progress_at = core->time.now + FIRST_REPORT_MS;
    } else if (is_due(&core->time, core->progress_at)) {
        core->progress_at = core->time.now + REPORT_EVERY_MS;
        for (enum node_state state = 0; state < NODE_STATE_COUNT; state++) {
            AUTO_FREE char *nodes = nodes_in_state(core, state);

            if (core->count[state] > 0 && node_rules[state].awaited)
                actions_say(core->out, "still waiting for %s on %s", node_rules[state].awaited,
                            nodes);
        }
    }
}

bool cluster_advance(struct core *core)
{
    report_progress(core);
    for (const struct transition *row = life; row < life + LENGTH(life); row++) {
        if ((row->from & 1U << core->state) && row->when(core)) {
            core->state = row->to;
            core->must_advance_nodes = true;
            if (row->then)
                row->then(core);
            if (core->state >= CLUSTER_WAITING)
                monitor_restart(core);
            return true;
        }
    }
    return false;
}

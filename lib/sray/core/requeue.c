/* requeue=TIME: warn the program before the job's end, end the command, and have Slurm run the job
 * again. */
#include "core/parts.h"

enum {
    LAST_CALL_MS = 30000,     /* before the end, when the command is ended whatever it does */
    LAST_REQUEST_MS = 12000,  /* likewise, when Slurm is asked even if nodes are still stopping */
    UNKNOWN_GRACE_MS = 60000, /* Slurm does not show the end of a job that has no time limit */
    REPORT_PATIENCE_MS = 15000,
    ASK_AGAIN_MS = 2000,
    SLURM_PATIENCE_MS = 60000,
};

static int64_t end_of(const struct core *core)
{
    const struct allocation *own = own_allocation(core);

    return own->end ? own->end : core->requeue.warned_at + UNKNOWN_GRACE_MS;
}

/* A short warning is shared between the program and the ending. */
static int64_t last_call(const struct core *core)
{
    int64_t warning = end_of(core) - core->requeue.warned_at;

    return end_of(core) - (warning > LAST_CALL_MS * 4 / 3 ? LAST_CALL_MS : warning / 2);
}

/* The script is held first, since its next line would run as soon as a driver had returned. */
static void hold_command(struct core *core, bool holds)
{
    if (core->requeue.is_command_held != holds && core->command.runs)
        actions_add(core->out, holds ? ACTION_HOLD_COMMAND : ACTION_RESUME_COMMAND, 0);
    core->requeue.is_command_held = holds;
}

static void warn(struct core *core)
{
    struct requeue *requeue = &core->requeue;
    struct node *node;

    requeue->state = REQUEUE_WARNED;
    requeue->warned_at = core->time.now;
    requeue->report_deadline = core->time.now + REPORT_PATIENCE_MS;
    actions_say(
        core->out, "the job %s; warning the program, which has %lld s to save its work",
        own_allocation(core)->is_preempted ? "is being preempted" : "is near its time limit",
        (long long)(last_call(core) > core->time.now ? last_call(core) - core->time.now : 0) /
            1000);
    if (core_is_serving(core))
        hold_command(core, true);
    for_each_node (node, core) {
        if (node->state != NODE_RUNNING || !core_is_serving(core))
            continue;

        struct message *order = node_order(core, node, MESSAGE_DRAIN_NODE);
        order->drain_node.left_ms =
            last_call(core) > core->time.now ? last_call(core) - core->time.now : 1;
        order->drain_node.signals_drivers = true;
        node->drivers = DRIVERS_UNREPORTED;
    }
}

void requeue_on_drivers(struct core *core, struct node *node, int64_t running)
{
    if (node->drivers == DRIVERS_UNREPORTED)
        core->requeue.signalled += running;
    node->drivers = running > 0 ? DRIVERS_SIGNALLED : DRIVERS_NONE;
}

void requeue_forgo(struct core *core)
{
    if (core->requeue.state > REQUEUE_WARNED)
        return;
    hold_command(core, false);
    core->requeue = (struct requeue){REQUEUE_OFF};
}

static bool has_node_with(const struct core *core, enum driver_state drivers)
{
    const struct node *node;

    for_each_node (node, core) {
        if (node_is_alive(node) && node->drivers == drivers)
            return true;
    }
    return false;
}

bool requeue_needs_cluster(const struct core *core)
{
    return core->requeue.state == REQUEUE_WARNED &&
           (core->requeue.report_deadline || core->requeue.signalled > 0);
}

static void end_command(struct core *core)
{
    bool can_requeue = !core->config.requeue_obstacle;

    if (can_requeue) {
        actions_say(core->out, "ending this run, to requeue the job");
    } else {
        actions_say(core->out, "ending the job with its work unfinished, since %s",
                    core->config.requeue_obstacle);
    }
    core->requeue = (struct requeue){can_requeue ? REQUEUE_DUE : REQUEUE_OFF,
                                     .warned_at = core->requeue.warned_at};
    core->has_failed |= !can_requeue;
    cluster_end_with_command(core);
}

static void follow_warning(struct core *core)
{
    struct requeue *requeue = &core->requeue;
    bool is_late = core->time.now >= last_call(core);
    bool has_lost_ray = core->command.is_over && core->has_failed;

    if (is_due(&core->time, requeue->report_deadline) || !has_node_with(core, DRIVERS_UNREPORTED))
        requeue->report_deadline = 0;
    hold_command(core, requeue_needs_cluster(core));
    requeue->deadline = is_late ? 0 : last_call(core);
    if (requeue->signalled > 0) {
        if (is_late || (!requeue->report_deadline && !has_node_with(core, DRIVERS_SIGNALLED)))
            end_command(core);
    } else if (core->command.is_over && core->state >= CLUSTER_STOPPING && !has_lost_ray) {
        requeue_forgo(core);
    } else if ((is_late || has_lost_ray) && !core->config.requeue_obstacle) {
        end_command(core);
    }
}

static void await_warning(struct core *core)
{
    const struct allocation *own = own_allocation(core);
    const struct command *command = &core->command;
    int64_t moment = own->end - core->config.requeue_ms;
    bool is_due_now = own->is_preempted || (own->end && moment <= core->time.now);
    bool is_done =
        command->is_over && core->state >= CLUSTER_STOPPING && command->grace != GRACE_AWAITED;

    core->requeue.deadline = own->end && !is_due_now ? moment : 0;
    if (is_due_now && !is_done)
        warn(core);
}

static void ask_when_all_has_ended(struct core *core)
{
    struct requeue *requeue = &core->requeue;
    int64_t latest = end_of(core) - LAST_REQUEST_MS;
    bool has_ended = core->state == CLUSTER_STOPPED && pool_jobs_are_withdrawn(core);

    requeue->deadline = sooner(requeue->retry_at, latest > core->time.now ? latest : 0);
    if (requeue->retry_at > core->time.now)
        return;
    requeue->retry_at = 0;
    requeue->deadline = latest > core->time.now ? latest : 0;
    if (requeue->deadline && (core->command.runs || !has_ended))
        return;
    requeue->state = REQUEUE_ASKED;
    requeue->deadline = 0;
    actions_add(core->out, ACTION_REQUEUE, 0);
}

void requeue_on_answer(struct core *core, int64_t result, const char *complaint)
{
    struct requeue *requeue = &core->requeue;

    if (requeue->state != REQUEUE_ASKED)
        return;
    if (result == SLURM_DID_IT) {
        requeue->state = REQUEUE_GRANTED;
        requeue->deadline = core->time.now + SLURM_PATIENCE_MS;
    } else if (result == SLURM_WAS_SILENT && core->time.now < end_of(core) + SLURM_PATIENCE_MS) {
        requeue->state = REQUEUE_DUE;
        requeue->retry_at = core->time.now + ASK_AGAIN_MS;
    } else {
        actions_say(core->out, "cannot requeue the job: %s", complaint);
        *requeue = (struct requeue){REQUEUE_OFF};
        core->has_failed = true;
    }
}

/* Slurm's signal means that the job is cancelled, out of time, or requeued already. */
void requeue_advance(struct core *core)
{
    struct requeue *requeue = &core->requeue;

    if (command_is_being_ended(&core->command, &core->time) && requeue->state >= REQUEUE_WARNED) {
        hold_command(core, false);
        *requeue = (struct requeue){REQUEUE_OFF};
    }
    if (requeue->state == REQUEUE_UNWARNED && !command_is_being_ended(&core->command, &core->time))
        await_warning(core);
    else if (requeue->state == REQUEUE_UNWARNED)
        requeue->deadline = 0;
    if (requeue->state == REQUEUE_WARNED)
        follow_warning(core);
    if (requeue->state == REQUEUE_DUE)
        ask_when_all_has_ended(core);
    if (requeue->state == REQUEUE_GRANTED && is_due(&core->time, requeue->deadline))
        *requeue = (struct requeue){REQUEUE_OFF};
}

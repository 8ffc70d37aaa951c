/* What a node's failure leads to: a restart, going on without it, or the cluster's end. */
#include <stdlib.h>

#include "core/parts.h"
#include "util/hostlist.h"
#include "util/units.h"

enum {
    SLURM_PATIENCE_MS = 3000,
};

/* An agent that vanishes does not know that its job was made smaller. Slurm gets one
 * question at a time, so a node of another job asks again when its turn comes. */
static void ask_slurm(struct core *core, const struct node *node)
{
    if (core->slurm_deadline || command_is_being_ended(&core->command, &core->time))
        return;
    core->slurm_job = node->job;
    core->slurm_deadline = core->time.now + SLURM_PATIENCE_MS;
    actions_add(core->out, ACTION_ASK_SLURM, 0)->number = node->job;
}

static void record(struct core *core, struct node *node, struct failure failure)
{
    struct failure *known = &node->failure;

    if (node->state == NODE_FAILING) { /* the first account is the cause */
        known->is_for_good |= failure.is_for_good;
        known->is_by_slurm |= failure.is_by_slurm;
        free(failure.text);
        return;
    }
    free(known->text);
    *known = failure;
    known->state = node->state;
    known->attempt = core->attempt;
    node_enter(core, node, NODE_FAILING);
}

void node_fail(struct core *core, struct node *node, struct failure failure)
{
    /* At once, and from any node: one that is leaving would be gone before a decision. */
    if (failure.has_exposed_token && !core->is_ending) {
        cluster_fail(core, "the token may be known to another user, so the cluster ends: %s: %s",
                     node->name, failure.text);
    }
    /* A report that crossed the order to halt is of the Ray that is being ended. */
    if (!node_is_alive(node) || (node->state == NODE_HALTING && !failure.is_for_good)) {
        free(failure.text);
        return;
    }
    bool is_news = failure.is_for_good && !node->failure.is_for_good;

    record(core, node, failure);
    if (is_news && node->job != 0) {
        node->failure.awaits_slurm = true;
        ask_slurm(core, node);
    }
}

/* Whatever the node's state: the command can end for want of Ray before anything is decided. */
void faults_on_slurms_signal(struct core *core, const struct node *node, bool had_client)
{
    if (!node->allocation->was_signalled && core->requeue.state == REQUEUE_UNWARNED)
        listing_want_now(core);
    node->allocation->was_signalled = true;
    node->allocation->had_client |= had_client;
    if (node->allocation == own_allocation(core))
        command_lose_ray(&core->command, had_client || core->state == CLUSTER_AWAITING_JOBS,
                         &core->time, core->out);
}

/* It starts a grace time, ends the job, or comes from `scancel`. Only Slurm knows which. */
void faults_on_outlived_signal(struct core *core, struct node *node, bool had_client)
{
    if (node->signal_listing)
        return;
    node->signal_listing = core->listing.serial + 1;
    node->had_client = had_client;
    if (command_is_being_ended(&core->command, &core->time))
        faults_end_by_signal(core, node);
    else
        listing_want_now(core);
}

void faults_end_by_signal(struct core *core, struct node *node)
{
    faults_on_slurms_signal(core, node, node->had_client);
    node_fail(core, node,
              (struct failure){copy(SLURMS_SIGTERM), .is_for_good = true, .is_by_slurm = true});
}

void faults_on_listing(struct core *core, bool is_answered)
{
    struct node *node;

    for_each_node (node, core) {
        if (!node->signal_listing || !node_is_alive(node) || node->allocation->is_preempted)
            continue;
        if (is_answered && node->signal_listing <= core->listing.serial)
            faults_end_by_signal(core, node);
        else
            listing_want_in(core, 0);
    }
}

void faults_on_slurm_silence(struct core *core)
{
    struct node *node;

    core->slurm_deadline = 0;
    for_each_node (node, core)
        node->failure.awaits_slurm = false;
}

void faults_on_slurm_answer(struct core *core, uint32_t job, const struct strv *nodes)
{
    AUTO_STRV struct strv taken = {0};
    AUTO_FREE bool *is_listed = allocate(core->node_count * sizeof(*is_listed));
    size_t count = nodes ? nodes->count : 0;
    struct node *node;

    if (job == core->slurm_job)
        core->slurm_deadline = 0;
    for (size_t i = 0; i < count; i++) {
        if ((node = core_find_node(core, job, nodes->items[i])))
            is_listed[node->id] = true;
    }
    for_each_node (node, core) {
        node->failure.awaits_slurm &= node->job != job;
        if (count > 0 && node->job == job && node_is_alive(node) && !is_listed[node->id]) {
            strv_add(&taken, node->name);
            record(core, node, (struct failure){.is_for_good = true});
        }
    }
    /* Slurm may have ended the agents' whole step for it. */
    AUTO_FREE char *list = hostlist_compress(&taken);
    for_each_node (node, core) {
        if (taken.count > 0 && node->job == job && node->state == NODE_FAILING &&
            node->failure.is_for_good) {
            free(node->failure.text);
            node->failure.text = format("Slurm took %s from the job, which was made smaller or "
                                        "lost a node; --ray-min-nodes lets a cluster go on",
                                        list);
            node->failure.is_by_slurm = false;
        }
    }
}

/* A node that is failing is left to faults_decide, which alone may bring it back. */
void nodes_abandon_start(struct core *core, enum node_state earliest)
{
    struct node *node;

    core->attempt++;
    for_each_node (node, core) {
        if (node->state >= earliest && node->state <= NODE_RUNNING)
            node_enter(core, node, NODE_HALTING);
    }
}

/* Those that have met the head's GCS must start again with it. */
static void retry_patiently(struct core *core, struct node *node)
{
    node->is_slow = true;
    if (node == head_of(core))
        nodes_abandon_start(core, NODE_STARTING);
    node_enter(core, node, NODE_HALTING);
}

static void restart(struct core *core, struct node *node, const char *text)
{
    allocation_say(core, node->allocation, "warning: starting Ray again (%d of %d) on %s",
                   ++node->restarts, RESTARTS_MAX, text);
    draining_on_refusal(core, node); /* the order went to its last raylet */
    node_enter(core, node, NODE_HALTING);
}

static void go_on_without(struct core *core, struct node *node, const char *text)
{
    struct allocation *allocation = node->allocation;

    node_stop(core, node, true, false);
    allocation_say(core, allocation, "warning: %s", text);
    allocation_say(core, allocation, "going on with %s",
                   count_text((int64_t)alive_in(allocation), "node").text);
}

static void fail_joined_job(struct core *core, struct node *node, const char *text)
{
    struct allocation *allocation = node->allocation;

    if (!allocation->wants_to_leave) {
        replace_text(&allocation->failure, text);
        actions_send(core->out, ACTION_TELL, allocation->id, MESSAGE_FAILED, text)
            ->failed.by_slurm = node->failure.is_by_slurm;
    }
    allocation->wants_to_leave = allocation->keeps_logs = true;
}

/* A shell's user, or someone outside the job, can mend their environment and ask again. */
static void give_up_this_start(struct core *core, struct node *node, const char *text)
{
    if (!core->start_failure) {
        actions_say(core->out, "%s", text);
        core->start_failure = copy(text);
    }
    node_enter(core, node, NODE_HALTING);
}

/* The command may have a grace time to use, up to idle-timeout. */
static void leave_to_slurm(struct core *core, const char *text)
{
    int64_t idle_ms = own_allocation(core)->offer.idle_timeout.ms;

    if (idle_ms > 0)
        command_cut_short(&core->command, &core->time, idle_ms);
    cluster_fail_leaving_command(core, text);
}

/* If the head fails too, the environment is at fault, and the next try should have every node. */
static bool must_wait_for_head(const struct core *core, const struct node *node)
{
    const struct node *head = head_of(core);

    return node != head &&
           (head->state == NODE_PREPARING || head->state == NODE_FAILING || core->start_failure);
}

static bool is_of_ray(const struct failure *failure)
{
    return !failure->is_for_good && failure->state >= NODE_PREPARING;
}

enum remedy {
    REMEDY_NONE,
    REMEDY_HALT, /* it is of a start that was abandoned */
    REMEDY_PATIENCE,
    REMEDY_RESTART,
};

static enum remedy remedy_for(const struct core *core, const struct node *node)
{
    const struct failure *failure = &node->failure;

    if (!is_of_ray(failure))
        return REMEDY_NONE;
    if (failure->attempt != core->attempt)
        return REMEDY_HALT;
    if (failure->state != NODE_RUNNING)
        return failure->is_from_slowness && !node->is_slow ? REMEDY_PATIENCE : REMEDY_NONE;
    if (node != head_of(core) && core->has_been_ready && node->restarts < RESTARTS_MAX)
        return REMEDY_RESTART;
    return REMEDY_NONE;
}

/* Unless Slurm has ended it, which its job must hear of. */
static bool is_leaving_anyway(const struct core *core, const struct node *node)
{
    return node != head_of(core) && !node->failure.is_by_slurm &&
           (node->drain > DRAIN_IDLE || core->requeue.state >= REQUEUE_WARNED);
}

void faults_decide(struct core *core, struct node *node)
{
    const struct failure *failure = &node->failure;
    const struct allocation *allocation = node->allocation;
    AUTO_FREE char *text = format("%s: %s", node->name, failure->text);
    bool is_head = node == head_of(core);
    enum remedy remedy = remedy_for(core, node);
    bool may_be_tried_again =
        is_of_ray(failure) && core->state == CLUSTER_STARTING && core->can_retry_start;

    if (failure->awaits_slurm)
        ask_slurm(core, node);
    if (command_is_being_ended(&core->command, &core->time))
        core->is_ending = true;
    else if (is_leaving_anyway(core, node))
        draining_finish(core, node, false);
    else if (remedy == REMEDY_HALT)
        node_enter(core, node, NODE_HALTING);
    else if (remedy == REMEDY_PATIENCE)
        retry_patiently(core, node);
    else if (remedy == REMEDY_RESTART)
        restart(core, node, text);
    else if (failure->awaits_slurm || (may_be_tried_again && must_wait_for_head(core, node)))
        node_set_deadline(core, &node->deadline, EXPLANATION_MS);
    else if (!is_head && alive_in(allocation) > allocation->offer.minimum)
        go_on_without(core, node, text);
    else if (allocation != own_allocation(core))
        fail_joined_job(core, node, text);
    else if (may_be_tried_again)
        give_up_this_start(core, node, text);
    else if (failure->is_by_slurm)
        leave_to_slurm(core, text);
    else
        cluster_fail(core, "%s", text);
}

/* The command can notice a loss, and end, before anything has been decided. What would have been
 * mended is named, but does not fail the cluster. */
void faults_report_undecided(struct core *core)
{
    const struct allocation *own = own_allocation(core);
    const struct node *node, *named = NULL;
    size_t lost = 0;

    for_each_node (node, core) {
        if (node->state != NODE_FAILING || node->allocation != own)
            continue;

        bool is_lost = remedy_for(core, node) == REMEDY_NONE;
        if (!named || (is_lost && lost == 0))
            named = node;
        lost += is_lost;
        core->has_failed |=
            is_lost && (node == head_of(core) || alive_in(own) - lost < own->offer.minimum);
    }
    if (named)
        actions_say(core->out, "%s: %s", named->name, named->failure.text);
}

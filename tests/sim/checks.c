/* What must hold at every step. These checks keep their own account of what the core has been told
 * and has ordered, so that they do not share its mistakes. */
#include <string.h>

#include "world.h"

enum {
    NODES_PER_CHECK = 64, /* a larger cluster's state is looked at only every few steps */
};

void require(bool holds, const char *invariant)
{
    if (!holds && !world.broken) {
        world.broken = copy(invariant);
        trace("BROKEN: %s", invariant);
    }
}

static void note_loss(struct machine *machine)
{
    const struct options *own = &OWN_JOB->options;

    if (machine->job == OWN_JOB && !machine->seen.lost && !world.seen.ending &&
        !machine->seen.may_drain && !world.seen.warned) {
        size_t left = own->nodes - ++world.seen.own_losses;

        world.seen.fatal_loss |=
            machine == HEAD || left < (own->minimum ? own->minimum : own->nodes);
    }
    machine->seen.lost = true;
}

static void note_message(struct machine *machine, const struct message *message)
{
    machine->seen.reported |=
        message->type == MESSAGE_SURVEYED && machine->node->state == NODE_SURVEYING;
    machine->seen.gcs_up |= message->type == MESSAGE_GCS_UP && !machine->seen.halting;
    machine->seen.started |= message->type == MESSAGE_STARTED && !machine->seen.halting;
    machine->seen.has_served |= machine->seen.started && world.seen.ready;
    if (message->type == MESSAGE_PREPARED)
        machine->seen.tokens = message->prepared.has_tokens;
    if (message->type == MESSAGE_HALTED)
        machine->seen.halting = machine->seen.launched = false;
    if (message->type != MESSAGE_FAILED)
        return;
    machine->job->lacked_ray |= message->failed.had_client && machine->node->state != NODE_GONE &&
                                machine->job->has_run_command;
    machine->seen.gcs_up = machine->seen.started = false;
    world.seen.exposed_token |= message->failed.exposed && !world.seen.ending;
    /* Only a failure of Ray can be mended. */
    if (message->failed.for_good || message->failed.exposed || !machine->seen.launched)
        note_loss(machine);
}

static void note_node_event(struct machine *machine, const struct event *event)
{
    enum event_type type = event->type;

    machine->seen.called |= type == EVENT_AGENT_CALLED;
    machine->seen.closed |= type == EVENT_AGENT_GONE;
    if (type == EVENT_AGENT_CUT_OFF || type == EVENT_AGENT_BACK)
        machine->seen.cut_off = type == EVENT_AGENT_CUT_OFF;
    else if (type == EVENT_AGENT_GONE || type == EVENT_AGENT_MISSING)
        note_loss(machine);
    else if (type == EVENT_AGENT_SAID)
        note_message(machine, event->message);
}

void check_event(const struct event *event)
{
    reporting_check_event(event);
    if (event->type >= EVENT_AGENT_CALLED && event->type <= EVENT_LOG_STORED) {
        note_node_event(machine_of(event->id), event);
    } else if (event->type == EVENT_REQUEST_MADE) {
        world.callers[event->id].has_asked = true;
        world.seen.stop_request |= event->message->type == MESSAGE_SHUT_DOWN;
        world.seen.stopped_before_requeue |=
            world.seen.stop_request && !world.seen.ended_for_requeue;
    } else if (event->type == EVENT_REQUEST_GONE) {
        world.callers[event->id].has_hung_up = true;
    } else if (event->type == EVENT_CHECK_ENDED) {
        world.seen.check = false;
    } else if (event->type == EVENT_PEER_SAID && event->message->type == MESSAGE_LEAVE) {
        job_of(event->id)->may_leave = true;
    }
}

static void check_order(struct machine *machine, enum message_type type)
{
    bool carries_on = type == MESSAGE_SURVEY || type == MESSAGE_PROBE || type == MESSAGE_PREPARE ||
                      type == MESSAGE_START || type == MESSAGE_HALT;

    require(machine->seen.called && !machine->seen.closed, "an order goes to no agent");
    require(!carries_on || !machine->seen.lost, "a failed node is revived");
    require(!machine->seen.stopped || type == MESSAGE_MORE_LOG, "a stopped node gets an order");
    require(type != MESSAGE_PREPARE || !machine->seen.launched, "Ray is launched twice on a node");
    require(type != MESSAGE_START || machine == HEAD || HEAD->seen.gcs_up,
            "a worker starts before the GCS is up");
    require(type != MESSAGE_START || HEAD->seen.tokens, "a Ray with no tokens is started");
    require(type != MESSAGE_DISMISS || world.seen.may_retry || OWN_JOB->options.is_interactive,
            "a batch job goes on after its own start failed");

    machine->seen.launched |= type == MESSAGE_PREPARE;
    machine->seen.stopped |= type == MESSAGE_STOP;
    if (type == MESSAGE_ASK)
        world.seen.asked_at = world.now;
    if (type == MESSAGE_HALT) {
        require(!world.seen.ready || !machine->has_raylet || machine->is_dead_to_gcs ||
                    world.gcs.is_dead,
                "a sound raylet is restarted");
        require(machine->seen.launched && !machine->seen.halting, "a node is halted twice");
        machine->seen.restarts += machine->seen.has_served;
        require(machine->seen.restarts <= RESTARTS_MAX, "a raylet is restarted too often");
        machine->seen.halting = true;
        machine->seen.gcs_up = machine->seen.started = machine->seen.has_served = false;
    }
}

static void check_all_have_joined(const struct job *job, const char *invariant)
{
    for_each_machine (machine, job) {
        require(!node_is_alive(machine->node) || machine->seen.started, invariant);
        machine->seen.has_served = true;
    }
}

/* Ray is asked only now and then, so its work is known only roughly. The core cannot tell a short
 * suspension from running, so each may count for a moment. */
static void check_idleness(const struct job *job)
{
    int64_t limit = SECONDS(job->options.idle_timeout_s);
    int64_t known_until = world.seen.ready ? world.seen.asked_at : world.now;
    int64_t shortest = world.suspended ? limit / 2 : limit;
    bool has_worked = world.work_from < known_until && world.work_until > known_until - limit / 2 &&
                      world.work_until - world.work_from > limit / 2;

    require(limit > 0 && known_until - world.seen.idle_since >= shortest && !has_worked,
            "a cluster that is not idle is taken for idle");
    for_each_caller (caller)
        require(!caller->runs_command || caller->has_hung_up, "`sray exec` is taken for idleness");
}

/* Unless something keeps Slurm's answer from coming in time. */
static void check_cause(const char *text)
{
    const struct job *own = OWN_JOB;

    if (!strstr(text, "Slurm ended Ray") || world.is_slurm_down || world.suspended ||
        own->leader.frozen_until || own->is_cancelled || own->command.is_dead ||
        world.seen.stop_request)
        return;
    for_each_job (job) {
        for_each_machine (machine, job) {
            if (!machine->is_only_taken)
                continue;
            AUTO_FREE char *claim = format("%s: Slurm ended Ray", machine->name);
            require(!strstr(text, claim), "a job that was made smaller is told another cause");
        }
    }
}

static void check_words(const struct job *job, const char *text)
{
    check_cause(text);
    require(world.seen.faults || !starts_with(text, "warning"), "a warning, with no fault");
    if (job == OWN_JOB && strstr(text, "has been idle")) {
        check_idleness(job);
        world.seen.idle = true;
    }
    world.seen.warned |= strstr(text, "warning the program") != NULL;
    world.seen.ended_for_requeue |= strstr(text, "to requeue the job") != NULL;
    OWN_JOB->may_fail |= strstr(text, "with its work unfinished") || strstr(text, "cannot requeue");
    world.seen.wait_for_job |= strstr(text, "waiting for 1 job") != NULL;
}

static void check_answer(struct caller *caller, enum message_type answer)
{
    const struct message *request = &caller->request;

    require(!caller->is_answered && !caller->has_hung_up, "an answer goes to nobody");
    caller->is_answered = true;
    if (request->type == MESSAGE_BRING_UP && answer == MESSAGE_STATUS)
        require(world.seen.ready, "`sray start` returns before every node has joined");
    if (request->type == MESSAGE_SHUT_DOWN)
        require(!what_runs_on_nodes(), "`sray stop` returns before the nodes have stopped");
}

static void check_tell(struct job *job, enum message_type type)
{
    require(!job->is_forgotten, "a joined job is told something after it was forgotten");
    if (type == MESSAGE_JOINED && world.seen.ready)
        check_all_have_joined(job, "a joined job is let in before its nodes have joined");
    if (type == MESSAGE_JOINED)
        job->joined_at = world.now;
    if (type == MESSAGE_RELEASE && !job->may_be_released && !world.seen.warned)
        check_idleness(job);
    job->may_leave |= type == MESSAGE_FAILED;
}

static void check_cluster_action(const struct action *action)
{
    struct machine *machine;

    switch (action->type) {
    case ACTION_ADD_NODE:
        machine = machine_of(action->id);
        require(action->number < (int64_t)machine->job->options.nodes, "a node is added twice");
        if (!world.broken)
            machine->node = world.core.nodes[action->id];
        break;
    case ACTION_ORDER:
        check_order(machine_of(action->id), action->message.type);
        break;
    case ACTION_HANG_UP:
        machine = machine_of(action->id);
        require(machine->seen.stopped || machine->seen.cut_off, "an agent is not told to stop");
        machine->seen.closed = true;
        break;
    case ACTION_TELL:
        check_tell(job_of(action->id), action->message.type);
        break;
    case ACTION_FORGET:
        job_of(action->id)->is_forgotten = true;
        break;
    case ACTION_ANSWER:
        check_answer(&world.callers[action->id], action->message.type);
        break;
    case ACTION_ALL_CALLED:
        for_each_machine (own, OWN_JOB)
            require(own->seen.called, "the search ends before every agent has called");
        break;
    case ACTION_RUN_CHECK:
    case ACTION_END_CHECK:
        world.seen.check = action->type == ACTION_RUN_CHECK;
        break;
    case ACTION_OPEN_PROXY:
        world.seen.idle_since = world.now;
        break;
    case ACTION_ADOPT_ENV:
        require(!world.core.config.is_dry_run, "a dry run starts Ray");
        world.seen.may_retry = action->number == ENV_OF_ALLOCATION ||
                               action->number == ENV_OF_COMMAND ||
                               (action->number == ENV_OF_REQUEST &&
                                world.callers[action->id].request.bring_up.outside);
        break;
    case ACTION_ADMIT_DRIVERS:
        check_all_have_joined(OWN_JOB, "a client gets in before every node has joined");
        world.seen.ready = true;
        world.seen.idle_since = world.now;
        break;
    case ACTION_ADMIT_ALL:
        require(world.seen.ready, "a client gets in before every node has joined");
        break;
    case ACTION_CLOSE_PROXY:
        world.seen.ending = true;
        /* Slurm has ended Ray, and the signal that would explain it has not come yet. */
        OWN_JOB->may_fail |= OWN_JOB->is_cancelled && !OWN_JOB->was_signalled;
        break;
    default:
        break;
    }
}

void check_action(struct job *job, const struct action *action)
{
    require(!job->is_exiting, "an action follows EXIT");
    if (job == OWN_JOB)
        reporting_check_action(action);
    if (action->type == ACTION_SAY) {
        check_words(job, action->text);
    } else if (action->type == ACTION_RUN_COMMAND || action->type == ACTION_PRINT_PLAN) {
        require(!job->has_run_command, "the command runs twice");
        job->has_run_command = true;
    } else if (action->type == ACTION_END_COMMAND) {
        job->was_cut_short = true;
    } else if (action->type == ACTION_EXIT) {
        const char *left = what_is_left(job);

        require(!left, left);
        check_exit_status(job, action->number);
        job->is_exiting = true;
    } else if (job == OWN_JOB) {
        check_cluster_action(action);
        elastic_check_action(action);
    }
}

/* Even a node that is still starting, and so gets no order to drain. */
static bool has_reason_to_drain(const struct job *job)
{
    return job != OWN_JOB &&
           (job->pool || job->grace_end || (job->end && job->end - world.now < SECONDS(310)));
}

/* A sound node goes only with its job, or with the head. */
static void check_nodes(struct job *job, struct totals *totals)
{
    bool is_excused = world.seen.ending || job->may_leave || job->is_cancelled || is_harmed(HEAD) ||
                      OWN_JOB->is_cancelled || world.seen.warned;

    for_each_machine (machine, job) {
        bool is_alive = machine->node && node_is_alive(machine->node);
        int64_t gpus = machine->has.gpus;

        require(is_alive || !machine->node || is_excused || is_harmed(machine) ||
                    machine->seen.may_drain || has_reason_to_drain(job),
                "a sound node is dropped");
        if (!is_alive || !machine->seen.reported)
            continue;
        totals->nodes++;
        totals->sum.cpus += machine->has.cpus;
        totals->sum.gpus += gpus;
        totals->sum.memory += machine->has.memory;
        totals->sum.object_store += machine->has.object_store;
        if (gpus > 0 && (!totals->fewest_gpus || gpus < totals->fewest_gpus))
            totals->fewest_gpus = gpus;
    }
}

void check_state(void)
{
    size_t nodes = world.core.node_count;
    struct totals totals = {0};

    if (nodes > NODES_PER_CHECK && world.steps % (nodes / 8) != 0 && !OWN_JOB->is_exiting)
        return;

    const char *broken = core_check(&world.core);
    require(!broken, broken);
    for_each_job (job)
        check_nodes(job, &totals);
    require(memcmp(&totals, &world.core.totals, sizeof(totals)) == 0,
            "the totals are not those of the living nodes");
}

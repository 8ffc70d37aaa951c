/* What happens to one node, and how far it can then go. */
#include <stdlib.h>
#include <string.h>

#include "core/parts.h"

enum {
    SLOW_LOAD_MS = 4000 /* for Python to start and import Ray */
};

static void on_surveyed(struct core *core, struct node *node, const struct message *answer)
{
    node->has = (struct resources){answer->surveyed.cpus, answer->surveyed.gpus,
                                   answer->surveyed.memory, answer->surveyed.object_store};
    node->has_reported = true;
    totals_add(&core->totals, node);
    if (node == head_of(core))
        core->head_memory = answer->surveyed.job_memory;
}

/* Why the head's Ray will not do, or NULL. */
static char *objection_to_head(const struct core *core, const struct message *answer)
{
    if (core->config.has_token && !answer->prepared.has_tokens) {
        return format("Ray %s in %s has no tokens, so anyone here could run code as you; upgrade "
                      "it to " RELEASE_WITH_TOKENS " or later",
                      answer->prepared.ray, answer->prepared.executable);
    }
    if (core->config.recovers && !answer->prepared.can_recover) {
        return format(
            "Ray %s in %s cannot keep its GCS on disk, which --ray-recover needs; upgrade "
            "it to " RELEASE_WITH_RECOVERY " or later, or give --ray-recover=off",
            answer->prepared.ray, answer->prepared.executable);
    }
    if (core->dashboard == DASHBOARD_WANTED && !answer->prepared.has_dashboard) {
        return format("the dashboard is not installed in %s; run `pip install 'ray[default]'` "
                      "there, or give --ray-dashboard=off",
                      answer->prepared.executable);
    }
    return NULL;
}

static char *objection_to_worker(const struct software *here, const struct software *head)
{
    bool is_ray = strcmp(here->ray, head->ray) != 0;

    if (!is_ray && strcmp(here->python, head->python) == 0)
        return NULL;
    return format("%s %s here but %s on the head; use one environment, or --ray-python=PATH",
                  is_ray ? "Ray" : "Python", is_ray ? here->ray : here->python,
                  is_ray ? head->ray : head->python);
}

static void on_prepared(struct core *core, struct node *node, const struct message *answer)
{
    replace_text(&node->software.ray, answer->prepared.ray);
    replace_text(&node->software.python, answer->prepared.python);
    node->is_slow |= answer->prepared.load_ms > SLOW_LOAD_MS;
    if (node != head_of(core))
        return;
    replace_text(&node->software.executable, answer->prepared.executable);
    services_choose(core, answer->prepared.has_dashboard);

    char *objection = objection_to_head(core, answer);
    if (objection)
        node_fail(core, node, (struct failure){.text = objection});
}

static void on_answer(struct core *core, struct node *node, const struct message *answer)
{
    const struct node_rule *rule = &node_rules[node->state];

    if (answer->type == MESSAGE_UNKNOWN || answer->type != rule->answer)
        return; /* to an order that events have overtaken */
    node_enter(core, node, rule->after_answer);
    if (answer->type == MESSAGE_SURVEYED)
        on_surveyed(core, node, answer);
    else if (answer->type == MESSAGE_PROBED)
        replace_text(&node->probe_error, answer->probed.error);
    else if (answer->type == MESSAGE_PREPARED)
        on_prepared(core, node, answer);
}

static void on_drained(struct core *core, struct node *node)
{
    if (node == head_of(core))
        node_fail(core, node, (struct failure){.text = copy("the raylet has drained and exited")});
    else
        draining_finish(core, node, true);
}

static void on_message(struct core *core, struct node *node, const struct message *message)
{
    switch (message->type) {
    case MESSAGE_FAILED:
        if (message->failed.by_slurm)
            faults_on_slurms_signal(core, node, message->failed.had_client);
        node_fail(core, node,
                  (struct failure){.text = copy(message->failed.text),
                                   .is_for_good = message->failed.for_good,
                                   .is_by_slurm = message->failed.by_slurm,
                                   .is_from_slowness = message->failed.slow,
                                   .has_exposed_token = message->failed.exposed});
        break;
    case MESSAGE_WARNING:
        node_warn(core, node, message->warning.text);
        break;
    case MESSAGE_GCS_UP:
        if (node == head_of(core) && node->state == NODE_STARTING)
            core->has_gcs = core->must_advance_nodes = true;
        break;
    case MESSAGE_SERVICES_STARTED:
        services_on_started(core, message->services_started.dashboard);
        break;
    case MESSAGE_DAEMON_DIED:
        recovery_on_death(core, message->daemon_died.name, message->daemon_died.text);
        break;
    case MESSAGE_DAEMON_RESTARTED:
        recovery_on_restart(core, message->daemon_restarted.name);
        break;
    case MESSAGE_CLIENT:
        clients_on_client(core, node, message);
        break;
    case MESSAGE_IDENTIFIED:
        clients_on_identified(core, node);
        break;
    case MESSAGE_ACTIVITY:
        monitor_on_activity(core, message);
        break;
    case MESSAGE_LOAD:
        load_on_answer(core, message);
        break;
    case MESSAGE_DRAINED:
        on_drained(core, node);
        break;
    case MESSAGE_DRAIN_REFUSED:
        draining_on_refusal(core, node);
        break;
    case MESSAGE_DRIVERS:
        requeue_on_drivers(core, node, message->drivers.running);
        break;
    case MESSAGE_SIGNALLED:
        faults_on_outlived_signal(core, node, message->signalled.had_client);
        break;
    case MESSAGE_LOG:
        if (node->state == NODE_STOPPING)
            actions_add(core->out, ACTION_STORE_LOG, node->id);
        break;
    default:
        if (!polls_on_answer(node, message->type))
            on_answer(core, node, message);
    }
}

static void on_log_stored(struct core *core, struct node *node, const char *error)
{
    if (error) {
        allocation_say(core, node->allocation, "warning: %s", error);
        node_enter(core, node, NODE_GONE);
        return;
    }
    node->allocation->has_kept_logs = true;
    node_await_stop(core, node);
    node_order(core, node, MESSAGE_MORE_LOG);
}

/* One cut usually takes many nodes, so only the first and the last are named. */
static void set_cut_off(struct core *core, struct node *node, const char *why)
{
    struct allocation *allocation = node->allocation;

    if (node->is_cut_off == (why != NULL))
        return;
    node->is_cut_off = why != NULL;
    if (why && allocation->cut_off++ == 0) {
        allocation_say(core, allocation, "warning: %s: the connection broke (%s); waiting for it",
                       node->name, why);
    } else if (!why && --allocation->cut_off == 0) {
        allocation_say(core, allocation, "%s is connected again; going on", node->name);
    }
}

static void on_gone(struct core *core, struct node *node, const char *why)
{
    node->has_agent = false;
    if (node->signal_listing && !why) {
        faults_end_by_signal(core, node);
        return;
    }
    char *text = why ? format("lost touch (%s); the node or its network is down", why)
                     : copy("sray's agent was killed, or the node went down");
    node_fail(core, node, (struct failure){.text = text, .is_for_good = true});
}

static void on_call(struct core *core, struct node *node)
{
    node->has_agent = true;
    node_enter(core, node, NODE_SURVEYING);
    if (node->allocation == own_allocation(core) && core->count[NODE_EXPECTED] == 0 &&
        core->count[NODE_FAILING] == 0 && alive_in(node->allocation) == node->allocation->size)
        actions_add(core->out, ACTION_ALL_CALLED, 0);
}

void node_on_event(struct core *core, struct node *node, const struct event *event)
{
    enum event_type type = event->type;

    if (node->state == NODE_GONE)
        return;
    if (node->state == NODE_STOPPING && (type == EVENT_AGENT_GONE || type == EVENT_AGENT_CUT_OFF))
        node_enter(core, node, NODE_GONE);
    else if (type == EVENT_AGENT_CALLED && node->state == NODE_EXPECTED)
        on_call(core, node);
    else if (type == EVENT_AGENT_MISSING && node->state == NODE_EXPECTED)
        node_fail(core, node, (struct failure){.text = copy(event->text), .is_for_good = true});
    else if (type == EVENT_AGENT_SAID)
        on_message(core, node, event->message);
    else if (type == EVENT_AGENT_CUT_OFF || type == EVENT_AGENT_BACK)
        set_cut_off(core, node, event->text);
    else if (type == EVENT_AGENT_GONE)
        on_gone(core, node, event->text);
    else if (type == EVENT_CLIENT_ARRIVED)
        clients_on_arrival(core, node);
    else if (type == EVENT_LOG_STORED && node->state == NODE_STOPPING)
        on_log_stored(core, node, event->text);
    node_advance(core, node);
}

/* Before the GCS is up, a worker would send the token to whoever has its port. */
static void start_when_possible(struct core *core, struct node *node)
{
    const struct node *head = head_of(core);

    if (node != head && !core->has_gcs)
        return;

    char *objection = objection_to_worker(&node->software, &head->software);
    node->is_slow |= head->is_slow;
    if (objection)
        node_fail(core, node, (struct failure){.text = objection});
    else
        node_enter(core, node, NODE_STARTING);
}

/* Until the cluster has its network, cluster.c moves all nodes together. */
void node_advance(struct core *core, struct node *node)
{
    bool is_ray_wanted = core->state >= CLUSTER_STARTING && !core->start_failure;

    if (core->state < CLUSTER_WAITING || core->is_ending)
        return;
    if (node->state == NODE_SURVEYED)
        node_enter(core, node, NODE_PROBING);
    else if (node->state == NODE_IDLE && node->probe_error)
        node_fail(core, node, (struct failure){.text = copy(node->probe_error)});
    else if (node->state == NODE_IDLE && is_ray_wanted)
        node_enter(core, node, NODE_PREPARING);
    else if (node->state == NODE_PREPARED && is_ray_wanted)
        start_when_possible(core, node);
}

static struct failure frozen(void)
{
    return (struct failure){.text = copy("sray's agent does not answer; the node is frozen"),
                            .is_for_good = true};
}

static struct failure timed_out(const struct core *core, const struct node *node)
{
    if (node->state == NODE_HALTING)
        return frozen();
    /* Only one failure is told in full, and a list for each of many nodes would take long. */
    bool is_first = core->count[NODE_FAILING] == 0 || node == head_of(core);
    AUTO_FREE char *nodes = is_first ? nodes_in_state(core, node->state) : copy(node->name);
    return (struct failure){
        .text = format("waited %s for %s on %s; if that is only slow, raise --ray-start-timeout",
                       node->allocation->offer.start_timeout.text, node_rules[node->state].awaited,
                       nodes)};
}

static void on_deadline(struct core *core, struct node *node)
{
    if (node->state == NODE_STOPPING)
        node_enter(core, node, NODE_GONE);
    else if (node->state == NODE_FAILING && !core->is_ending)
        faults_decide(core, node);
    else if (node->state == NODE_PREPARED) /* it waits for the head, which has its own deadline */
        node_set_deadline(core, &node->deadline, node->allocation->offer.start_timeout.ms);
    else if (node->state != NODE_FAILING)
        node_fail(core, node, timed_out(core, node));
}

static void meet_deadlines(struct core *core)
{
    struct node *node;

    core->nodes_deadline = 0;
    for_each_node (node, core) {
        if (is_due(&core->time, node->identify_deadline)) {
            node->identify_deadline = 0;
            node_fail(core, node, frozen());
        }
        if (is_due(&core->time, node->deadline))
            on_deadline(core, node);
        core->nodes_deadline =
            sooner(core->nodes_deadline, sooner(node->deadline, node->identify_deadline));
    }
}

void nodes_advance(struct core *core)
{
    struct node *node;

    if (is_due(&core->time, core->slurm_deadline))
        faults_on_slurm_silence(core);
    if (is_due(&core->time, core->nodes_deadline))
        meet_deadlines(core);
    if (!core->must_advance_nodes)
        return;
    core->must_advance_nodes = false;
    for_each_node (node, core)
        node_advance(core, node);
}

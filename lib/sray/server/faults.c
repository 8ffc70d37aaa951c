/* What a node's failure leads to: a restart, going on without it, or the cluster's end. */
#include <stdlib.h>

#include "server/cluster.h"
#include "util/message.h"
#include "util/units.h"

enum {
    RESTARTS_MAX = 3
};

static bool can_be_mended(const struct failure *failure)
{
    return !failure->is_for_good && !failure->has_exposed_token;
}

static void halt(struct node *node)
{
    node_set_state(node, NODE_HALTING);
    node_start_deadline(node);
    channel_send(node->channel, message_new(MESSAGE_HALT));
}

static void halt_all(struct cluster *cluster, enum node_state earliest)
{
    struct node *node;

    for_each_node (node, cluster) {
        if (node->state >= earliest && node->state <= NODE_FAILING && can_be_mended(&node->failure))
            halt(node);
    }
}

/* A shell's user, or someone outside the job, can mend their environment and ask again. */
static void give_up_this_start(struct cluster *cluster, const char *text)
{
    struct node *node, *client_node = cluster->first_client_node;

    say("%s", text);
    cluster->state = CLUSTER_WAITING;
    cluster->expects_outsider = false;
    cluster->first_client_node = NULL;
    json_array_clear(cluster->early_clients);
    timer_stop(&cluster->progress);
    requests_fail_start(cluster, text);
    for_each_node (node, cluster)
        client_dismiss(node, node == client_node ? cluster->first_client_pid : 0);
    halt_all(cluster, NODE_PREPARING);
}

/* Those that have met the head's GCS must start again with it. */
static void retry_patiently(struct node *node)
{
    node->is_slow = true;
    if (node == node->cluster->head)
        halt_all(node->cluster, NODE_STARTING);
    else
        halt(node);
}

static void go_on_without(struct node *node, const char *text)
{
    struct party *party = node->party;

    node_stop(node, true, false);
    party_say(party, "warning: %s", text);
    party_say(party, "going on with %s", count_text((int64_t)party->alive, "node").text);
}

/* If the head fails too, the environment is at fault, and the next try should have every node. */
static bool is_undecided(const struct node *head)
{
    return head->state == NODE_PREPARING || head->state == NODE_FAILING;
}

static void judge(void *context)
{
    struct node *node = context;
    struct cluster *cluster = node->cluster;
    struct party *party = node->party;
    struct failure failure = node->failure;
    AUTO_FREE char *text = format("%s: %s", node_name(node), failure.text);
    bool is_head = node == cluster->head;
    bool may_be_tried_again =
        cluster->state == CLUSTER_STARTING && cluster->can_retry_start && !failure.is_for_good;

    if (command_is_being_ended(&cluster->command)) {
        cluster_stop(cluster);
    } else if (failure.has_exposed_token) {
        cluster_fail(cluster, "the token may be known to another user, so the cluster ends: %s",
                     text);
    } else if (failure.is_from_slowness && !failure.is_for_good && !failure.was_running &&
               !node->is_slow) {
        retry_patiently(node);
    } else if (failure.was_running && !failure.is_for_good && !is_head &&
               cluster->state == CLUSTER_READY && node->restarts++ < RESTARTS_MAX) {
        party_say(party, "warning: starting Ray again (%d of %d) on %s", node->restarts,
                  RESTARTS_MAX, text);
        halt(node);
    } else if (!is_head && may_be_tried_again && is_undecided(cluster->head)) {
        timer_start(&node->timer, EXPLANATION_MS, judge, node);
    } else if (!is_head && party->alive > party->minimum) {
        go_on_without(node, text);
    } else if (party != &cluster->own) {
        guest_fail(party, text, failure.is_by_slurm);
    } else if (may_be_tried_again) {
        give_up_this_start(cluster, text);
    } else if (failure.is_by_slurm) {
        command_leave_to_slurm(&cluster->command);
        cluster_fail_leaving_command(cluster, text);
    } else {
        cluster_fail(cluster, "%s", text);
    }
    cluster_advance(cluster);
}

void node_fail(struct node *node, struct failure failure)
{
    if (!node_is_alive(node) || (failure.is_of_old_start && can_be_mended(&failure))) {
        free(failure.text);
    } else if (node->state == NODE_FAILING) { /* the first account is the cause */
        node->failure.is_for_good |= failure.is_for_good;
        node->failure.is_by_slurm |= failure.is_by_slurm;
        node->failure.has_exposed_token |= failure.has_exposed_token;
        free(failure.text);
    } else {
        free(node->failure.text);
        node->failure = failure;
        node->failure.was_running = node->state == NODE_RUNNING;
        node_set_state(node, NODE_FAILING);
        timer_start(&node->timer, EXPLANATION_MS, judge, node);
    }
}

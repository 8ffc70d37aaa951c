/* Stopping nodes, and the cluster. */
#include <signal.h>

#include "server/cluster.h"
#include "util/message.h"

enum {
    STOP_PATIENCE_MS = 30000
};

void node_drop(struct node *node)
{
    timer_stop(&node->timer);
    channel_close(node->channel);
    node->channel = NULL;
    node_set_state(node, NODE_GONE);
    cluster_advance(node->cluster);
}

static void on_stop_overdue(void *context)
{
    node_drop(context);
}

void node_await_stop(struct node *node)
{
    timer_start(&node->timer, node->channel ? STOP_PATIENCE_MS : 0, on_stop_overdue, node);
}

void node_stop(struct node *node, bool keep_logs, bool gracefully)
{
    if (!node_is_alive(node))
        return;

    json_t *order = message_new(MESSAGE_STOP);
    put_flag(order, "logs", keep_logs || setting(party_settings(node->party), OPTION_LOGS));
    put_flag(order, "graceful", gracefully);
    channel_send(node->channel, order);
    node_set_state(node, NODE_STOPPING);
    node_await_stop(node);
}

/* The command can notice a loss, and end, before the loss has been judged. */
static void report_unjudged_failure(struct cluster *cluster)
{
    const struct node *node;

    for_each_node (node, cluster) {
        if (node->state == NODE_FAILING && node->party == &cluster->own) {
            say("%s: %s", node_name(node), node->failure.text);
            cluster->has_failed =
                node == cluster->head || cluster->own.alive <= cluster->own.minimum;
            return;
        }
    }
}

void cluster_stop(struct cluster *cluster)
{
    bool is_being_ended = command_is_being_ended(&cluster->command);
    struct node *node;

    if (cluster->state >= CLUSTER_STOPPING)
        return;
    if (!cluster->has_failed && !is_being_ended)
        report_unjudged_failure(cluster);
    if (cluster->check.pid)
        (void)kill(cluster->check.pid, SIGTERM); /* a child, so it is there */

    bool may_end_badly = cluster->has_failed || is_being_ended || command_runs(&cluster->command) ||
                         command_failed(&cluster->command);
    cluster->state = CLUSTER_STOPPING;
    timer_stop(&cluster->progress);
    timer_stop(&cluster->inquiry);
    gcs_proxy_close(&cluster->proxy);
    for_each_node (node, cluster)
        node_stop(node, may_end_badly && node->party == &cluster->own, false);
    cluster_advance(cluster);
}

void cluster_conclude_stop(struct cluster *cluster)
{
    cluster->state = CLUSTER_STOPPED;
    if (cluster->own.has_kept_logs)
        say("Ray's logs are in %s", cluster->plan->logs);
}

void cluster_fail_leaving_command(struct cluster *cluster, const char *text)
{
    say("%s", text);
    cluster->has_failed = true;
    requests_fail_start(cluster, text);
    cluster_stop(cluster);
}

void cluster_fail(struct cluster *cluster, const char *pattern, ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    AUTO_FREE char *text = vformat(pattern, arguments);
    va_end(arguments);

    if (!cluster->plan->is_interactive)
        command_cut_short(&cluster->command,
                          cluster->state == CLUSTER_READY ? FAILURE_GRACE_MS : 0);
    cluster_fail_leaving_command(cluster, text);
}

void cluster_shut_down(struct cluster *cluster, const char *why)
{
    if (cluster->state < CLUSTER_STOPPING)
        say("ending the job: %s", why);
    cluster->is_shutting_down = true;
    if (command_runs(&cluster->command))
        command_cut_short(&cluster->command, 0); /* Ray outlives it, for its last words */
    else
        cluster_stop(cluster);
}

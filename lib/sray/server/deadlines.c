/* Nodes that take long: first they are named, and at start-timeout= they have failed. */
#include "server/cluster.h"
#include "util/hostlist.h"
#include "util/message.h"

enum {
    FIRST_REPORT_MS = 30000,
    REPORT_EVERY_MS = 60000
};

static const char *const awaited[NODE_STATE_COUNT] = {
    [NODE_EXPECTED] = "sray's agent to call", [NODE_SURVEYING] = "sray's agent to report",
    [NODE_PROVING] = "the network to answer", [NODE_PREPARING] = "Python to load Ray",
    [NODE_STARTING] = "Ray to start",         [NODE_HALTING] = "Ray to end",
};

/* "Ray to start on n[3-4]", to be freed; NULL if no node is in that state. */
static char *describe_wait(const struct cluster *cluster, enum node_state state)
{
    AUTO_STRV struct strv names = {0};
    const struct node *node;

    for_each_node (node, cluster) {
        if (node->state == state)
            strv_add(&names, node_name(node));
    }
    AUTO_FREE char *list = hostlist_compress(&names);
    return names.count && awaited[state] ? format("%s on %s", awaited[state], list) : NULL;
}

static void on_deadline(void *context)
{
    struct node *node = context;
    AUTO_FREE char *wait = describe_wait(node->cluster, node->state);

    if (!wait) { /* it only waits for the head, which has its own deadline */
        node_start_deadline(node);
        return;
    }
    node_fail(node, (struct failure){
                        .text = format("waited %s for %s; if that is only slow, raise "
                                       "--ray-start-timeout",
                                       setting(party_settings(node->party), OPTION_START_TIMEOUT),
                                       wait)});
}

void node_start_deadline(struct node *node)
{
    int64_t seconds = setting_seconds(party_settings(node->party), OPTION_START_TIMEOUT);

    timer_start(&node->timer, seconds * 1000, on_deadline, node);
}

static void on_report_due(void *context)
{
    struct cluster *cluster = context;

    for (int state = 0; state < NODE_STATE_COUNT; state++) {
        AUTO_FREE char *wait = describe_wait(cluster, state);

        if (wait)
            say("still waiting for %s", wait);
    }
    timer_start(&cluster->progress, REPORT_EVERY_MS, on_report_due, cluster);
}

void cluster_report_progress(struct cluster *cluster)
{
    timer_start(&cluster->progress, FIRST_REPORT_MS, on_report_due, cluster);
}

/* Chooses the cluster's network: the best on which every node proves that it reaches the head. */
#include <stdlib.h>
#include <string.h>

#include "hardware/network_choice.h"
#include "server/cluster.h"

static json_t *report_of(const struct node *node)
{
    json_t *report = record_new(), *value;
    const char *key;

    json_object_foreach (json_object_get(node->record, "hardware"), key, value)
        put(report, key, json_incref(value));
    put_text(report, "name", node_name(node));
    put_text(report, "reached_from", get_text(node->record, "reached_from"));
    return report;
}

static void assign(struct node *node, const json_t *place)
{
    put_text(node->record, "interface", get_text(place, "interface"));
    put_text(node->record, "address", get_text(place, "address"));
}

static void order_proof(struct node *node)
{
    const struct cluster *cluster = node->cluster;
    json_t *order = message_new(MESSAGE_PROVE);

    put_text(order, "interface", get_text(node->record, "interface"));
    put_text(order, "address", get_text(node->record, "address"));
    if (cluster->plan->extent != EXTENT_MACHINE)
        put_text(order, "head", cluster->control);
    node_set_state(node, NODE_PROVING);
    node_start_deadline(node);
    channel_send(node->channel, order);
}

static void try_first_network(struct cluster *cluster)
{
    const json_t *places = json_object_get(json_array_get(cluster->networks, 0), "nodes");
    struct node *node;

    if (cluster->plan->extent != EXTENT_MACHINE) {
        free(cluster->control);
        cluster->control = format("%s:%d", get_text(json_array_get(places, 0), "address"),
                                  cluster->ports->first + PORT_CONTROL);
    }
    cluster->state = CLUSTER_PROVING;
    for_each_node (node, cluster) {
        if (node_is_alive(node)) {
            assign(node, json_array_get(places, node->report_index));
            order_proof(node);
        }
    }
}

void network_choose(struct cluster *cluster)
{
    json_auto_t *reports = list_new();
    AUTO_FREE char *error = NULL;
    struct node *node;

    for_each_node (node, cluster) {
        node->report_index = json_array_size(reports);
        if (node_is_alive(node))
            list_add(reports, report_of(node));
    }
    cluster->networks =
        network_choices(reports, setting(cluster->plan->settings, OPTION_IFACE), &error);
    if (error)
        cluster_fail(cluster, "%s", error);
    else
        try_first_network(cluster);
}

char *network_failure_of(const struct node *node)
{
    const char *error = get_text_or(node->proof, "error", NULL);

    if (!error)
        return NULL;
    return format("cannot reach the head at %s from %s (%s): %s",
                  get_text(node->cluster->head->record, "address"),
                  get_text(node->record, "address"), get_text(node->record, "interface"), error);
}

void network_conclude_proof(struct cluster *cluster)
{
    AUTO_FREE char *failure = NULL;
    struct node *node;

    for_each_node (node, cluster) {
        if (node_is_alive(node) && (failure = network_failure_of(node)))
            break;
    }
    if (!node) {
        cluster_open(cluster);
    } else if (json_array_size(cluster->networks) > 1 &&
               json_array_remove(cluster->networks, 0) == 0) {
        party_say(&cluster->own, "warning: %s: %s; trying %s", node_name(node), failure,
                  get_text(json_array_get(cluster->networks, 0), "subnet"));
        try_first_network(cluster);
    } else {
        cluster_fail(cluster, "%s: %s; check the link and the firewall, or change --ray-iface",
                     node_name(node), failure);
    }
}

/* A guest's node must come in on the network that the head already uses. */
void network_admit(struct node *node)
{
    const struct cluster *cluster = node->cluster;
    const char *head_address = get_text(cluster->head->record, "address");
    json_auto_t *reports = list_new(), *networks = NULL;
    AUTO_FREE char *error = NULL;
    const json_t *network;
    size_t i;

    list_add(reports, report_of(cluster->head));
    list_add(reports, report_of(node));
    put_text(json_array_get(reports, 0), "reached_from", head_address);
    networks = network_choices(reports, setting(cluster->plan->settings, OPTION_IFACE), &error);
    json_array_foreach (networks, i, network) {
        const json_t *places = json_object_get(network, "nodes");

        if (strcmp(get_text(json_array_get(places, 0), "address"), head_address) == 0) {
            assign(node, json_array_get(places, 1));
            order_proof(node);
            return;
        }
    }
    node_fail(node,
              (struct failure){
                  .text = format("is not on the cluster's network, %s; start the cluster with "
                                 "a --ray-iface that all its nodes will have",
                                 get_text(json_array_get(cluster->networks, 0), "subnet"))});
}

/* The list of nodes, which the driver gives as an array of struct node. */
#include "cluster/api/client.h"

#include <stdlib.h>
#include <string.h>

int cluster_nodes(cluster_t *cluster, cluster_nodes_t **nodes)
{
    struct request request = request_new(CALL_NODES, NULL);
    cluster_future_t *future = NULL;
    const void *items;
    size_t size;

    if (nodes)
        *nodes = NULL;
    if (!cluster || !nodes)
        return fail_null("cluster or nodes");

    int error = request_submit(cluster, &request, NULL, 0, &future);
    if (!error)
        error = cluster_get(future, &items, &size);
    if (!error && !(*nodes = malloc(sizeof **nodes + size)))
        error = fail_memory();
    if (!error) {
        (*nodes)->count = size / sizeof(struct node);
        memcpy((*nodes)->items, items, size);
    }
    cluster_release(future);
    return error;
}

void cluster_nodes_free(cluster_nodes_t *nodes)
{
    free(nodes);
}

size_t cluster_nodes_count(const cluster_nodes_t *nodes)
{
    return nodes ? nodes->count : 0;
}

const char *cluster_nodes_name(const cluster_nodes_t *nodes, size_t node)
{
    return node < cluster_nodes_count(nodes) ? nodes->items[node].name : NULL;
}

const char *cluster_nodes_resource(const cluster_nodes_t *nodes, size_t node, size_t n)
{
    if (node >= cluster_nodes_count(nodes) || n >= nodes->items[node].resources.count)
        return NULL;
    return nodes->items[node].resources.items[n].name;
}

double cluster_nodes_amount(const cluster_nodes_t *nodes, size_t node, const char *resource)
{
    if (node >= cluster_nodes_count(nodes) || !resource)
        return 0;
    return (double)resources_get(&nodes->items[node].resources, resource) / UNITS;
}

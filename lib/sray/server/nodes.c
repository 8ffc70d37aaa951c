/* The table of nodes, and the parties that they belong to. */
#include <inttypes.h>
#include <stdlib.h>

#include "added.h"
#include "server/cluster.h"
#include "util/message.h"

enum {
    WARNINGS_REMEMBERED = 256
};

/* Two components of one job can share a host, so a name alone is no key. */
static char *key_of(int64_t job, const char *name)
{
    return format("%" PRId64 "/%s", job, name);
}

/* jansson's objects are the hash table that we have. */
static void index_node(struct node *node, const char *key)
{
    put_number(node->cluster->node_index, key, (int64_t)(intptr_t)node);
}

static struct node *indexed_node(const struct cluster *cluster, const char *key)
{
    struct node *node = (struct node *)(intptr_t)get_number(cluster->node_index, key); /* NOLINT */

    return node && node_is_alive(node) ? node : NULL;
}

struct node *node_add(struct party *party, json_t *share)
{
    struct cluster *cluster = party->cluster;
    struct node *node = allocate(sizeof(*node));
    AUTO_FREE char *key = key_of(get_number(share, "job"), get_text(share, "name"));

    *node = (struct node){.cluster = cluster, .party = party, .share = json_incref(share)};
    node->record = record_new();
    put_text(node->record, "name", get_text(share, "name"));
    put_number(node->record, "job", get_number(share, "job"));
    put(node->record, "component", json_null());
    put(node->record, "component", json_incref(json_object_get(share, "component")));
    put_flag(node->record, "head", !cluster->head);
    if (!cluster->head)
        cluster->head = node;

    TAILQ_INSERT_TAIL(&cluster->nodes, node, link);
    index_node(node, key);
    cluster->node_count++;
    cluster->count[NODE_EXPECTED]++;
    party->alive++;
    node_start_deadline(node);
    return node;
}

static void node_free(struct node *node)
{
    struct cluster *cluster = node->cluster;
    AUTO_FREE char *key = key_of(get_number(node->record, "job"), node_name(node));

    if (get_number(cluster->node_index, key) == (intptr_t)node)
        json_object_del(cluster->node_index, key);
    if (cluster->first_client_node == node)
        cluster->first_client_node = NULL;
    TAILQ_REMOVE(&cluster->nodes, node, link);
    cluster->node_count--;
    cluster->count[node->state]--;
    json_decref(node->record);
    json_decref(node->share);
    json_decref(node->proof);
    json_decref(node->software);
    json_decref(node->arrivals);
    free(node->failure.text);
    free(node);
}

void nodes_remove_party(struct party *party)
{
    for (struct node *node = TAILQ_FIRST(&party->cluster->nodes), *next; node; node = next) {
        next = TAILQ_NEXT(node, link);
        if (node->party == party)
            node_free(node);
    }
}

struct node *node_find(const struct cluster *cluster, int64_t job, const char *name)
{
    AUTO_FREE char *key = key_of(job, name);

    return indexed_node(cluster, key);
}

static bool has_address(const struct node *node, const char *ip)
{
    const json_t *interface, *hardware = json_object_get(node->record, "hardware");
    size_t i;

    json_array_foreach (json_object_get(hardware, "interfaces"), i, interface) {
        if (text_is(interface, "address", ip))
            return true;
    }
    return node == node->cluster->head && starts_with(ip, "127.");
}

struct node *node_at_address(const struct cluster *cluster, const char *ip)
{
    struct node *node;

    for_each_node (node, cluster) {
        if (node->channel && node_is_alive(node) && has_address(node, ip))
            break;
    }
    return node;
}

bool node_is_alive(const struct node *node)
{
    return node->state < NODE_STOPPING;
}

void node_count_in(struct node *node, int sign)
{
    struct totals *totals = &node->cluster->totals;
    int64_t gpus = get_number(node->record, "gpus");

    totals->nodes += json_object_get(node->record, "hardware") ? sign : 0;
    totals->cpus += sign * get_number(node->record, "cpus");
    totals->gpus += sign * gpus;
    totals->memory += sign * get_number(node->record, "memory");
    totals->object_store += sign * get_number(node->record, "object_store");
    if (gpus > 0 && (totals->fewest_gpus == 0 || gpus < totals->fewest_gpus))
        totals->fewest_gpus = gpus;
}

void node_set_state(struct node *node, enum node_state state)
{
    if (node_is_alive(node) && state >= NODE_STOPPING) {
        node->party->alive--;
        node_count_in(node, -1);
    }
    node->cluster->count[node->state]--;
    node->cluster->count[state]++;
    node->state = state;
}

const char *node_name(const struct node *node)
{
    return get_text(node->record, "name");
}

const char *node_state_name(enum node_state state)
{
    switch (state) {
    case NODE_IDLE:
        return "waiting";
    case NODE_RUNNING:
        return "ready";
    case NODE_STOPPING:
    case NODE_GONE:
        return "gone";
    default:
        return "starting";
    }
}

const json_t *party_settings(const struct party *party)
{
    return json_object_get(party->request, "settings");
}

/* To the output of the job whose nodes they are. */
void party_say(const struct party *party, const char *pattern, ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    AUTO_FREE char *text = vformat(pattern, arguments);
    va_end(arguments);
    if (party == &party->cluster->own)
        say("%s", text);
    else
        channel_send(party->channel, message_with_text(MESSAGE_WARNING, "%s", text));
}

/* What is wrong on one node is usually wrong on all, so only the first is named. */
void cluster_warn(struct cluster *cluster, const struct node *node, const char *text)
{
    AUTO_FREE char *key = format("%p %x", (void *)node->party, added_digest(text));

    if (get_flag(cluster->warnings_said, key))
        return;
    if (json_object_size(cluster->warnings_said) >= WARNINGS_REMEMBERED)
        json_object_clear(cluster->warnings_said);
    put_flag(cluster->warnings_said, key, true);
    party_say(node->party, "warning: %s: %s", node_name(node), text);
}

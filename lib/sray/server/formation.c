/* Moves the cluster and each node on, as far as what has happened allows. */
#include <stdlib.h>
#include <string.h>

#include "ray/client_env.h"
#include "ray/release.h"
#include "ray/start_line.h"
#include "ray/variables.h"
#include "server/announce.h"
#include "server/cluster.h"
#include "util/clock.h"

#define DASHBOARD_MEMORY (INT64_C(4) << 30)
enum {
    SLOW_LOAD_MS = 4000 /* for Python to start and import Ray */
};

static void order_prepare(struct node *node)
{
    struct cluster *cluster = node->cluster;
    json_t *own_env = json_object_get(node->party->request, "profile");
    json_t *order = message_new(MESSAGE_PREPARE);
    json_auto_t *summary = cluster_summary(cluster);
    AUTO_STRV struct strv variables = cluster_variables(summary, cluster->hosts, FOR_RAY);
    AUTO_STRV struct strv defaults = cluster_defaults(summary, FOR_RAY);
    AUTO_STRV struct strv command_defaults = cluster_defaults(summary, FOR_COMMAND);

    if (node == cluster->head) {
        strv_addf(&variables, "AUTOSCALER_METRIC_PORT=%d",
                  cluster->ports->first + PORT_AUTOSCALER_METRICS);
        strv_addf(&variables, "DASHBOARD_METRIC_PORT=%d",
                  cluster->ports->first + PORT_DASHBOARD_METRICS);
    }
    put(order, "profile", json_incref(own_env ? own_env : cluster->client_env));
    put_strv(order, "variables", &variables);
    put_strv(order, "defaults", &defaults);
    put_strv(order, "command_defaults", &command_defaults);
    node_set_state(node, NODE_PREPARING);
    node_start_deadline(node);
    channel_send(node->channel, order);
}

static void order_start(struct node *node)
{
    struct cluster *cluster = node->cluster;
    json_t *order = message_new(MESSAGE_START);
    json_auto_t *summary = cluster_summary(cluster);
    AUTO_STRV struct strv line =
        ray_start_line(summary, node->record, party_settings(node->party), cluster->client_env);

    put_strv(order, "arguments", &line);
    put_number(order, "gcs_port", node == cluster->head ? cluster->ports->first + PORT_GCS : 0);
    put_text(order, "session", get_text_or(cluster->head->software, "session", NULL));
    node->is_slow |= cluster->head->is_slow || get_number(node->software, "load_ms") > SLOW_LOAD_MS;
    put_flag(order, "slow", node->is_slow);
    node_set_state(node, NODE_STARTING);
    channel_send(node->channel, order);
}

void cluster_decide_dashboard(struct cluster *cluster, bool is_installed)
{
    bool has_room = cluster->head->memory >= DASHBOARD_MEMORY;

    cluster->has_dashboard =
        setting_switch(cluster->plan->settings, OPTION_DASHBOARD, is_installed && has_room);
}

/* Returns why the head's Ray will not do, or NULL. */
static char *judge_head(struct cluster *cluster)
{
    const json_t *software = cluster->head->software;
    const char *version = get_text(software, "ray"), *python = get_text(software, "executable");

    cluster_decide_dashboard(cluster, get_flag(software, "dashboard"));
    if (*cluster->token && !release_has_tokens(version)) {
        return format("Ray %s in %s has no tokens, so anyone here could run code as you; upgrade "
                      "it to " RELEASE_WITH_TOKENS " or later",
                      version, python);
    }
    if (cluster->has_dashboard && !get_flag(software, "dashboard")) {
        return format("the dashboard is not installed in %s; run `pip install 'ray[default]'` "
                      "there, or give --ray-dashboard=off",
                      python);
    }
    return NULL;
}

static char *judge_worker(const struct node *node)
{
    static const struct {
        const char *key, *name;
    } parts[] = {{"ray", "Ray"}, {"python", "Python"}};

    for (size_t i = 0; i < LENGTH(parts); i++) {
        const char *here = get_text(node->software, parts[i].key);
        const char *there = get_text(node->cluster->head->software, parts[i].key);

        if (strcmp(here, there) != 0) {
            return format("%s %s here but %s on the head; use one environment, or "
                          "--ray-python=PATH",
                          parts[i].name, here, there);
        }
    }
    return NULL;
}

/* Before then a worker would send the token to whoever has the port, and sleep 2 s at a time. */
static bool has_gcs(const struct node *head)
{
    return head->state == NODE_RUNNING ||
           (head->state == NODE_STARTING && json_object_get(head->software, "session"));
}

static void start_when_possible(struct node *node)
{
    struct cluster *cluster = node->cluster;
    bool is_head = node == cluster->head;

    if (!is_head && !has_gcs(cluster->head))
        return;

    char *objection = is_head ? judge_head(cluster) : judge_worker(node);
    if (objection) {
        node_fail(node, (struct failure){.text = objection});
        return;
    }
    if (is_head) { /* a port that is free for Ray is free for other users, so as late as can be */
        port_block_yield_to_ray(
            cluster->ports, get_flag(node->software, "postpones") ? PORT_GCS + 1 : PORT_FIRST_FREE);
    }
    if (node->party != &cluster->own) /* it may have spent its own time waiting for the head */
        node_start_deadline(node);
    order_start(node);
}

static void advance_all(struct cluster *cluster)
{
    struct node *node;

    for_each_node (node, cluster) {
        if (node->state != NODE_STARTING && node->state != NODE_RUNNING)
            node_advance(node);
    }
}

void node_advance(struct node *node)
{
    struct cluster *cluster = node->cluster;
    bool is_ray_wanted = cluster->state == CLUSTER_STARTING || cluster->state == CLUSTER_READY;
    char *failure;

    if (cluster->state < CLUSTER_WAITING || cluster->state > CLUSTER_READY)
        return;
    if (node->state == NODE_SURVEYED)
        network_admit(node);
    else if (node->state == NODE_IDLE && (failure = network_failure_of(node)))
        node_fail(node, (struct failure){.text = failure});
    else if (node->state == NODE_IDLE && is_ray_wanted)
        order_prepare(node);
    else if (node->state == NODE_PREPARED && is_ray_wanted)
        start_when_possible(node);
    else if (node == cluster->head && has_gcs(node))
        advance_all(cluster);
}

void cluster_start_ray(struct cluster *cluster, json_t *taken_env, bool can_retry)
{
    json_auto_t *status = cluster_status(cluster);

    free(cluster->hosts);
    cluster->hosts = cluster_hosts(status);
    json_decref(cluster->client_env);
    cluster->client_env = taken_env;
    cluster->can_retry_start = can_retry || cluster->plan->is_interactive;
    cluster->is_settled = false;
    cluster->start_began = clock_ms();
    cluster->state = CLUSTER_STARTING;
    cluster_report_progress(cluster);
    advance_all(cluster);
}

static void let_drivers_in(struct cluster *cluster)
{
    AUTO_FREE char *gcs = format("%s:%d", get_text(cluster->head->record, "address"),
                                 cluster->ports->first + PORT_GCS);

    gcs_proxy_open_to_drivers(&cluster->proxy, gcs);
}

void cluster_settle(struct cluster *cluster, bool is_dashboard_up)
{
    if (cluster->state != CLUSTER_READY)
        return;
    cluster->is_settled = true;
    cluster->has_dashboard &= is_dashboard_up;
    gcs_proxy_open_to_all(&cluster->proxy);
    requests_advance(cluster);
}

static void order_settle(struct cluster *cluster)
{
    json_t *order = message_new(MESSAGE_SETTLE), *ports = record_new();

    put_number(ports, "client", cluster->ports->first + PORT_CLIENT_SERVER);
    if (cluster->has_dashboard)
        put_number(ports, "dashboard", cluster->ports->first + PORT_DASHBOARD);
    put(order, "ports", ports);
    port_block_yield_to_ray(cluster->ports, PORT_FIRST_FREE);
    put_flag(order, "slow", cluster->head->is_slow);
    put_flag(order, "at_once",
             !cluster->first_client_node || client_env_is_of_command(cluster->client_env));
    channel_send(cluster->head->channel, order);
}

static void become_ready(struct cluster *cluster)
{
    cluster->state = CLUSTER_READY;
    cluster->start_ms = clock_ms() - cluster->start_began;
    timer_stop(&cluster->progress);

    json_auto_t *summary = cluster_summary(cluster);
    announce_ready(summary);
    if (!cluster->plan->command)
        announce_how_to_connect(summary);
    clients_compare_early_ones(cluster);
    order_settle(cluster);
    let_drivers_in(cluster);
    activity_watch(cluster);
}

static bool all_are(const struct cluster *cluster, enum node_state state)
{
    const size_t *count = cluster->count;

    return count[state] + count[NODE_STOPPING] + count[NODE_GONE] == cluster->node_count;
}

void cluster_advance(struct cluster *cluster)
{
    if (cluster->state == CLUSTER_GATHERING && all_are(cluster, NODE_SURVEYED))
        network_choose(cluster);
    else if (cluster->state == CLUSTER_PROVING && all_are(cluster, NODE_IDLE))
        network_conclude_proof(cluster);
    else if (cluster->state == CLUSTER_STARTING && all_are(cluster, NODE_RUNNING))
        become_ready(cluster);
    else if (cluster->state == CLUSTER_STOPPING && cluster->count[NODE_GONE] == cluster->node_count)
        cluster_conclude_stop(cluster);
    guests_advance(cluster);
    requests_advance(cluster);
}

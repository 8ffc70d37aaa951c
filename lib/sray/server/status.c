/* The cluster's status record. `sray status --json` prints it, so a field's name and meaning are
 * for good; sray(1) lists them. */
#include "proto/locate.h"
#include "server/cluster.h"

static const char *state_name(enum cluster_state state)
{
    static const char *const names[] = {
        [CLUSTER_GATHERING] = "forming", [CLUSTER_PROVING] = "forming",
        [CLUSTER_CHECKING] = "checking", [CLUSTER_WAITING] = "waiting",
        [CLUSTER_STARTING] = "starting", [CLUSTER_READY] = "ready",
        [CLUSTER_STOPPING] = "stopping", [CLUSTER_STOPPED] = "stopping",
    };

    return names[state];
}

static json_t *ports_record(int first)
{
    json_t *ports = record_new();

    put_number(ports, "control", first + PORT_CONTROL);
    put_number(ports, "gate", first + PORT_PROXY);
    put_number(ports, "gcs", first + PORT_GCS);
    put_number(ports, "dashboard", first + PORT_DASHBOARD);
    put_number(ports, "client", first + PORT_CLIENT_SERVER);
    put_number(ports, "autoscaler_metrics", first + PORT_AUTOSCALER_METRICS);
    put_number(ports, "dashboard_metrics", first + PORT_DASHBOARD_METRICS);
    put_number(ports, "first_free", first + PORT_FIRST_FREE);
    return ports;
}

/* What is not known yet is null, so that every field is always there. */
static void put_or_null(json_t *record, const char *key, const char *text)
{
    put(record, key, json_null());
    put_text(record, key, text);
}

static void put_addresses(json_t *status, const struct cluster *cluster)
{
    const json_t *network = json_array_get(cluster->networks, 0);
    const char *head = get_text_or(cluster->head->record, "address", NULL);
    int first = cluster->ports->first;
    AUTO_FREE char *proxy = head ? format("%s:%d", head, first + PORT_PROXY) : NULL;
    AUTO_FREE char *dashboard = head && cluster->has_dashboard
                                    ? format("http://%s:%d", head, first + PORT_DASHBOARD)
                                    : NULL;

    put_text(status, "head", node_name(cluster->head));
    put_or_null(status, "head_address", head);
    put_or_null(status, "address", proxy);
    put_or_null(status, "dashboard", dashboard);
    put_or_null(status, "control", cluster->control);
    put_or_null(status, "network", get_text_or(network, "subnet", NULL));
    put_or_null(status, "network_reason", get_text_or(network, "reason", NULL));
    put(status, "ports", ports_record(first));
}

static void put_software(json_t *status, const struct cluster *cluster)
{
    bool has_ray = cluster->state >= CLUSTER_STARTING;
    const json_t *software = has_ray ? cluster->head->software : NULL;

    put_or_null(status, "ray_version", get_text_or(software, "ray", NULL));
    put_or_null(status, "python_version", get_text_or(software, "python", NULL));
    put_or_null(status, "python", get_text_or(software, "executable", NULL));
    put_or_null(status, "environment", has_ray ? get_text(cluster->client_env, "origin") : NULL);
    put(status, "start_ms",
        cluster->state == CLUSTER_READY ? json_integer(cluster->start_ms) : json_null());
}

json_t *cluster_summary(const struct cluster *cluster)
{
    const struct plan *plan = cluster->plan;
    json_t *status = record_new();

    put_number(status, "job", plan->job);
    put(status, "step", plan->step == STEP_WHOLE_JOB ? json_null() : json_integer(plan->step));
    put_text(status, "state", state_name(cluster->state));
    put_number(status, "node_count", cluster->totals.nodes);
    put_number(status, "cpus", cluster->totals.cpus);
    put_number(status, "gpus", cluster->totals.gpus);
    put_number(status, "gpus_per_node", cluster->totals.fewest_gpus);
    put_number(status, "memory", cluster->totals.memory);
    put_number(status, "object_store", cluster->totals.object_store);
    put_addresses(status, cluster);
    put_software(status, cluster);
    put_text(status, "auth", setting(plan->settings, OPTION_AUTH));
    put_flag(status, "attach", cluster->has_hook);
    put_text(status, "folder", cluster->folder);
    put_number(status, "start_timeout", setting_seconds(plan->settings, OPTION_START_TIMEOUT));
    return status;
}

json_t *cluster_status(const struct cluster *cluster)
{
    json_t *status = cluster_summary(cluster), *nodes = list_new();
    struct node *node;

    for_each_node (node, cluster) {
        put_text(node->record, "state", node_state_name(node->state));
        put_number(node->record, "spilled", get_number(node->record, "spilled"));
        put_number(node->record, "restarts", node->restarts);
        put_number(node->record, "job_gpus", get_number(node->share, "gpus"));
        put(node->record, "variables", json_incref(json_object_get(node->proof, "variables")));
        list_add(nodes, json_incref(node->record));
    }
    put(status, "nodes", nodes);
    return status;
}

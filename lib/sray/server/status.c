/* The cluster's status record. `sray status --json` prints it, so a field's name and meaning are
 * for good; sray(1) lists them. What is not known yet is null, so that every field is there. */
#include <inttypes.h>
#include <string.h>

#include "server/state.h"

static const char *const state_names[] = {
    [CLUSTER_GATHERING] = "forming",   [CLUSTER_PROBING] = "forming",
    [CLUSTER_CHECKING] = "checking",   [CLUSTER_WAITING] = "waiting",
    [CLUSTER_STARTING] = "starting",   [CLUSTER_READY] = "ready",
    [CLUSTER_AWAITING_JOBS] = "ready", [CLUSTER_STOPPING] = "stopping",
    [CLUSTER_STOPPED] = "stopping",    [CLUSTER_EXITED] = "stopping",
};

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

static void put_addresses(json_t *status, const struct server *server)
{
    const json_t *network = json_array_get(server->networks, 0);
    const char *head = head_member(server)->address;
    int first = server->ports->first;
    AUTO_FREE char *proxy = head ? format("%s:%d", head, first + PORT_PROXY) : NULL;
    AUTO_FREE char *dashboard = head && server->core.dashboard == DASHBOARD_WANTED
                                    ? format("http://%s:%d", head, first + PORT_DASHBOARD)
                                    : NULL;

    put_text(status, "head", head_member(server)->node->name);
    put_text_or_null(status, "head_address", head);
    put_text_or_null(status, "address", proxy);
    put_text_or_null(status, "dashboard", dashboard);
    put_text_or_null(status, "control", server->control);
    put_text_or_null(status, "network", get_text_or(network, "subnet", NULL));
    put_text_or_null(status, "network_reason", get_text_or(network, "reason", NULL));
    put(status, "ports", ports_record(first));
}

static void put_software(json_t *status, const struct server *server)
{
    const struct core *core = &server->core;
    bool has_ray = core->state >= CLUSTER_STARTING;
    struct software software = has_ray ? head_member(server)->node->software : (struct software){0};

    put_text_or_null(status, "ray_version", software.ray);
    put_text_or_null(status, "python_version", software.python);
    put_text_or_null(status, "python", software.executable);
    put_text_or_null(status, "environment",
                     has_ray ? get_text(server->client_env, "origin") : NULL);
    put(status, "start_ms", core_is_serving(core) ? json_integer(core->start_ms) : json_null());
}

static void put_resources(json_t *record, const struct resources *resources)
{
    put_number(record, "cpus", resources->cpus);
    put_number(record, "gpus", resources->gpus);
    put_number(record, "memory", resources->memory);
    put_number(record, "object_store", resources->object_store);
}

static json_t *without_nodes(const struct server *server)
{
    const struct plan *plan = server->plan;
    const struct totals *totals = &server->core.totals;
    json_t *status = record_new();

    put_number(status, "job", plan->job);
    put(status, "step", plan->step == STEP_WHOLE_JOB ? json_null() : json_integer(plan->step));
    put_text(status, "state", state_names[server->core.state]);
    put_number(status, "node_count", totals->nodes);
    put_resources(status, &totals->sum);
    put_number(status, "gpus_per_node", totals->fewest_gpus);
    put_addresses(status, server);
    put_software(status, server);
    put_text(status, "auth", setting(plan->settings, OPTION_AUTH));
    put_flag(status, "attach", server->has_hook);
    put_text(status, "folder", server->folder);
    put_number(status, "start_timeout", setting_seconds(plan->settings, OPTION_START_TIMEOUT));
    return status;
}

json_t *status_summary(struct server *server)
{
    if (!server->summary)
        server->summary = without_nodes(server);
    return server->summary;
}

static json_t *as_host(const struct member *member)
{
    json_t *record = record_new();

    put_text(record, "name", member->node->name);
    put_flag(record, "head", member == head_member(member->server));
    put_text(record, "state", node_state_name(member->node));
    put_text(record, "address", member->address);
    if (member->hardware) {
        put_number(record, "allocated_cpus", member->allocated_cpus);
        put_number(record, "allocated_gpus", member->allocated_gpus);
    }
    return record;
}

static const char *pool_of(const struct member *member)
{
    const struct allocation *allocation = member->node->allocation;

    return allocation->is_of_pool ? allocation->offer.pool : NULL;
}

static void put_drain(json_t *record, const struct member *member)
{
    const struct node *node = member->node;
    bool is_draining = node->drain && node_is_alive(node);
    bool has_deadline = is_draining && node->drain > DRAIN_IDLE && node->drain_deadline;

    put_text_or_null(record, "drain_reason", is_draining ? drain_reason_text(node->drain) : NULL);
    put(record, "drain_seconds_left",
        has_deadline ? json_integer((node->drain_deadline - member->server->core.time.now) / 1000)
                     : json_null());
}

static void put_survey(json_t *record, const struct member *member)
{
    json_t *hardware = record_decode(member->hardware, strlen(member->hardware));
    json_t *labels = record_new(), *value;
    const char *key;

    put_text(labels, "sray/node", member->node->name);
    put_textf(labels, "sray/job", "%u", member->node->job);
    put_textf(labels, "sray/component", "%" PRId64, get_number(member->share, "component"));
    put_text(labels, "sray/pool", pool_of(member));
    json_object_foreach (json_object_get(hardware, "labels"), key, value)
        put(labels, key, json_incref(value));
    put_resources(record, &member->node->has);
    put_text(record, "spill", member->spill);
    put(record, "labels", labels);
    put(record, "hardware", hardware);
}

json_t *status_of_member(const struct member *member)
{
    json_t *record = as_host(member), *component = json_object_get(member->share, "component");

    put_number(record, "job", member->node->job);
    put(record, "component", component ? json_incref(component) : json_null());
    put_number(record, "job_gpus", get_number(member->share, "gpus"));
    put_text_or_null(record, "other_gres", get_text_or(member->share, "other_gres", NULL));
    put_text(record, "interface", member->interface);
    put_text(record, "reached_from", member->reached_from);
    put_number(record, "spilled", member->spilled);
    put_text_or_null(record, "pool", pool_of(member));
    put_drain(record, member);
    put_number(record, "restarts", member->node->restarts);
    if (member->variables.count > 0)
        put_strv(record, "variables", &member->variables);
    if (member->hardware)
        put_survey(record, member);
    return record;
}

json_t *status_record(const struct server *server, enum detail detail)
{
    json_t *status = without_nodes(server);
    const struct member *member;

    if (detail == DETAIL_NONE)
        return status;

    json_t *nodes = list_new();
    for_each_member (member, server)
        list_add(nodes, detail == DETAIL_ALL ? status_of_member(member) : as_host(member));
    put(status, "nodes", nodes);
    if (detail == DETAIL_ALL) {
        put(status, "pools", pool_status_list(server));
        put_number(status, "scale_limit", server->core.config.scale_limit);
    }
    return status;
}

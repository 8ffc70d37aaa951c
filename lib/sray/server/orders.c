/* The core says which order a node gets. This adds the addresses, paths and environments. */
#include "ray/start_line.h"
#include "server/state.h"

static void send_survey(struct member *member, struct message *order)
{
    const struct server *server = member->server;
    AUTO_FREE char *logs = logs_folder_of(member);

    order->survey.share = member->share;
    order->survey.settings = request_of(member)->join.settings;
    order->survey.is_head = member == head_member(server);
    order->survey.folder = server->folder;
    order->survey.token = server->token;
    order->survey.logs = logs;
    link_send(member->link, order);
}

static void send_probe(struct member *member, struct message *order)
{
    const struct server *server = member->server;

    if (!member->address && !network_admit(member))
        return;
    order->probe.interface = member->interface;
    order->probe.address = member->address;
    order->probe.head = server->plan->extent == EXTENT_MACHINE ? NULL : server->control;
    link_send(member->link, order);
}

static void send_prepare(struct member *member, struct message *order)
{
    json_t *own_env = request_of(member)->join.client_env;

    order->prepare.client_env = own_env ? own_env : member->server->client_env;
    order->prepare.status = status_summary(member->server);
    order->prepare.hosts = member->server->hosts;
    link_send(member->link, order);
}

static void send_start(struct member *member, struct message *order)
{
    struct server *server = member->server;
    json_auto_t *node = status_of_member(member);
    json_auto_t *pools = member == head_member(server) ? pools_for_ray(server) : NULL;
    AUTO_STRV struct strv line = ray_start_line(
        status_summary(server), node, request_of(member)->join.settings, server->client_env);

    /* A port that is free for Ray is free for other users, so each is let go as late as can be. */
    if (member == head_member(server)) {
        port_block_yield_to_ray(
            server->ports, server->prepared.prepared.postpones ? PORT_GCS + 1 : PORT_FIRST_FREE);
        order->start.gcs_port = server->ports->first + PORT_GCS;
        replace_text(&server->session, NULL);
    }
    order->start.arguments = line;
    order->start.pools = pools;
    order->start.recovers = server->core.config.recovers;
    order->start.session = server->session;
    link_send(member->link, order);
}

static void send_start_services(struct member *member, struct message *order)
{
    const struct server *server = member->server;

    port_block_yield_to_ray(server->ports, PORT_FIRST_FREE);
    order->start_services.client_port = server->ports->first + PORT_CLIENT_SERVER;
    if (server->core.dashboard != DASHBOARD_NONE)
        order->start_services.dashboard_port = server->ports->first + PORT_DASHBOARD;
    link_send(member->link, order);
}

static void send_identify(struct member *member, struct message *order)
{
    json_auto_t *arrivals = member->arrivals;

    member->arrivals = NULL;
    order->identify.connections = arrivals;
    link_send(member->link, order);
}

static void send_ask(struct member *member, struct message *order)
{
    const struct server *server = member->server;
    AUTO_FREE char *dashboard =
        format("http://%s:%d", member->address, server->ports->first + PORT_DASHBOARD);

    order->ask.dashboard = server->core.dashboard == DASHBOARD_NONE ? NULL : dashboard;
    link_send(member->link, order);
}

static void send_ask_load(struct member *member, struct message *order)
{
    json_auto_t *pools = pools_for_ray(member->server);

    order->ask_load.pools = pools;
    link_send(member->link, order);
}

static void send_drain_node(struct member *member, struct message *order)
{
    order->drain_node.job = member->node->job;
    order->drain_node.node = member->node->name;
    link_send(member->link, order);
}

void orders_send(struct member *member, struct message *order)
{
    static void (*const senders[MESSAGE_TYPE_COUNT])(struct member *, struct message *) = {
        [MESSAGE_SURVEY] = send_survey,
        [MESSAGE_PROBE] = send_probe,
        [MESSAGE_PREPARE] = send_prepare,
        [MESSAGE_START] = send_start,
        [MESSAGE_START_SERVICES] = send_start_services,
        [MESSAGE_IDENTIFY] = send_identify,
        [MESSAGE_ASK] = send_ask,
        [MESSAGE_ASK_LOAD] = send_ask_load,
        [MESSAGE_DRAIN_NODE] = send_drain_node,
    };

    if (senders[order->type])
        senders[order->type](member, order);
    else
        link_send(member->link, order);
}

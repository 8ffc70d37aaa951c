/* The networks that the nodes share, for the core to try from the best on. */
#include <stdlib.h>
#include <string.h>

#include "hardware/network_choice.h"
#include "server/state.h"

static json_t *report_of(const struct member *member, const char *reached_from)
{
    const char *text = member->hardware ? member->hardware : "";
    json_auto_t *hardware = record_decode(text, strlen(text));
    json_t *report = record_new();

    put(report, "host", json_incref(json_object_get(hardware, "host")));
    put(report, "interfaces", json_incref(json_object_get(hardware, "interfaces")));
    put_text(report, "name", member->node->name);
    put_text(report, "reached_from", reached_from);
    return report;
}

static void assign(struct member *member, const json_t *place)
{
    replace_text(&member->interface, get_text(place, "interface"));
    replace_text(&member->address, get_text(place, "address"));
}

static json_t *find_networks(const struct server *server, char **error)
{
    json_auto_t *reports = list_new();
    struct member *member;

    for_each_member (member, server) {
        member->place = json_array_size(reports);
        if (member == head_member(server) || node_is_alive(member->node))
            list_add(reports, report_of(member, member->reached_from));
    }
    return network_choices(reports, setting(server->plan->settings, OPTION_IFACE), error);
}

static void use_network(struct server *server, const json_t *network)
{
    struct member *member;

    for_each_member (member, server) {
        if (node_is_alive(member->node))
            assign(member, json_array_get(json_object_get(network, "nodes"), member->place));
    }
    if (server->plan->extent != EXTENT_MACHINE && head_member(server)->address) {
        free(server->control);
        server->control =
            format("%s:%d", head_member(server)->address, server->ports->first + PORT_CONTROL);
    }
}

void network_choose(struct server *server)
{
    AUTO_FREE char *error = NULL;

    if (server->networks)
        (void)json_array_remove(server->networks, 0); /* the core knows that there is another */
    else
        server->networks = find_networks(server, &error);

    const json_t *network = json_array_get(server->networks, 0);
    if (network)
        use_network(server, network);
    leader_post(&server->leader,
                (struct event){EVENT_NETWORK_CHOSEN,
                               .number = (int64_t)json_array_size(server->networks),
                               .text = error ? error : get_text(network, "subnet")});
}

/* A joined job's node must come in on the network that the head already uses. */
bool network_admit(struct member *member)
{
    const struct server *server = member->server;
    const struct member *head = head_member(server);
    json_auto_t *reports = list_new(), *networks = NULL;
    AUTO_FREE char *error = NULL;
    const json_t *network;
    size_t i;

    list_add(reports, report_of(head, head->address));
    list_add(reports, report_of(member, member->reached_from));
    networks = network_choices(reports, setting(server->plan->settings, OPTION_IFACE), &error);
    json_array_foreach (networks, i, network) {
        const json_t *places = json_object_get(network, "nodes");

        if (text_is(json_array_get(places, 0), "address", head->address)) {
            assign(member, json_array_get(places, 1));
            return true;
        }
    }
    AUTO_FREE char *text = format("is not on the cluster's network, %s; start the cluster with a "
                                  "--ray-iface that all its nodes will have",
                                  get_text(json_array_get(server->networks, 0), "subnet"));
    member_post(member, &(struct message){MESSAGE_FAILED, .failed.text = text});
    return false;
}

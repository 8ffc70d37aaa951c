/* The allocations: the cluster's own, and the links to the jobs and steps that join it. */
#include <stdlib.h>

#include "server/state.h"

static void post_offer(const struct peer *peer)
{
    const struct message *request = &peer->request;
    const json_t *settings = request->join.settings, *share;
    AUTO_FREE struct host *hosts = allocate(json_array_size(request->join.nodes) * sizeof(*hosts));
    struct offer offer = {
        .hosts = hosts,
        .count = json_array_size(request->join.nodes),
        .minimum = (size_t)setting_count(settings, OPTION_MIN_NODES, 0),
        .start_timeout = limit_from(settings, OPTION_START_TIMEOUT),
        .idle_timeout = limit_from(settings, OPTION_IDLE_TIMEOUT),
        .logs = request->join.logs,
        .always_keeps_logs = setting(settings, OPTION_LOGS) != NULL,
        .starts_ray = request->join.start != NULL,
        .has_command = request->join.has_command,
    };
    size_t i;

    /* One from an earlier run of a requeued job names a pool that this cluster lacks. */
    if (request->join.pool) {
        bool is_ours =
            text_is(request->join.pool, "job_name", peer->server->core.config.pool_job_name);

        offer.pool = is_ours ? get_text(request->join.pool, "name") : "";
    }
    json_array_foreach (request->join.nodes, i, share)
        hosts[i] = (struct host){(uint32_t)get_number(share, "job"), get_text(share, "name")};
    leader_post(&peer->server->leader, (struct event){EVENT_JOIN_ASKED, .offer = &offer});
}

static struct peer *add_peer(struct server *server, struct message request)
{
    struct peer *peer = allocate(sizeof(*peer));

    *peer = (struct peer){server, server->core.allocation_count, .request = request};
    server->peers = reallocate(server->peers, peer->id + 1, sizeof(void *));
    server->peers[peer->id] = peer;
    return peer;
}

void joins_add_own(struct server *server)
{
    const struct plan *plan = server->plan;
    struct message request = {
        MESSAGE_JOIN,
        .join = {.nodes = plan->nodes, .settings = plan->settings, .logs = plan->logs}};

    post_offer(add_peer(server, request));
}

static void on_message(void *context, const struct message *message)
{
    struct peer *peer = context;

    leader_post(&peer->server->leader,
                (struct event){EVENT_PEER_SAID, .id = peer->id, .message = message});
}

static void on_gone(void *context, const char *reason)
{
    struct peer *peer = context;

    (void)reason;
    peer->link = NULL;
    leader_post(&peer->server->leader, (struct event){EVENT_PEER_GONE, .id = peer->id});
}

void joins_on_call(struct server *server, struct channel *channel, const struct message *join)
{
    static const struct link_handler handler = {on_message, on_gone, NULL};

    if (server->core.state == CLUSTER_EXITED) {
        channel_close(channel);
    } else if (!join->join.link) {
        AUTO_FREE char *text = format(OTHER_RELEASE, server->plan->job);

        channel_send(channel, &(struct message){MESSAGE_FAILED, .failed.text = text});
        channel_close(channel);
    } else {
        struct peer *peer = add_peer(server, message_copy(join));

        peer->link = link_accept(channel, join->join.link, &handler, peer);
        post_offer(peer);
    }
}

static void tell_admitted(const struct peer *peer, struct message *message)
{
    const struct server *server = peer->server;
    const struct allocation *allocation = server->core.allocations[peer->id];
    json_auto_t *nodes = list_new();

    for (size_t i = 0; i < allocation->size; i++)
        list_add(nodes, json_incref(server->members[allocation->first_node + i]->share));
    message->admitted.nodes = nodes;
    message->admitted.control = server->control;
    link_send(peer->link, message);
}

static void tell_joined(const struct peer *peer, struct message *message)
{
    struct server *server = peer->server;
    const json_t *first = json_array_get(peer->request.join.nodes, 0);
    const struct node *leaders =
        core_find_node(&server->core, (uint32_t)get_number(first, "job"), get_text(first, "name"));
    json_auto_t *status = status_record(server, DETAIL_HOSTS);

    message->joined.status = status;
    message->joined.token = server->token;
    if (leaders)
        message->joined.here = server->members[leaders->id]->variables;
    link_send(peer->link, message);
}

void joins_tell(struct peer *peer, struct message *message)
{
    if (message->type == MESSAGE_ADMITTED)
        tell_admitted(peer, message);
    else if (message->type == MESSAGE_JOINED)
        tell_joined(peer, message);
    else
        link_send(peer->link, message);
}

void joins_forget(struct peer *peer)
{
    struct server *server = peer->server;
    const struct allocation *allocation = server->core.allocations[peer->id];

    for (size_t i = 0; i < allocation->size; i++)
        agents_forget(server->members[allocation->first_node + i]);
    server->peers[peer->id] = NULL;
    link_close(peer->link);
    message_clear(&peer->request);
    free(peer);
}

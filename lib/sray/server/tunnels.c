/* The supervisor's part of `sray forward`. For each connection, the node's agent connects to the
 * server and calls back, and the two calls are then joined. So both ends are proved to be the
 * owner's, and a login node needs no port but the one that it already uses. */
#include <stdlib.h>
#include <string.h>

#include "server/state.h"
#include "util/relay.h"
#include "util/socket.h"

enum {
    AGENT_PATIENCE_MS = 30000,
    TUNNELS_MAX = 8192
};

struct tunnel {
    int64_t id;
    char *node;
    struct channel *caller; /* until the agent has called back */
    struct timer patience;
    struct relay relay;
    LIST_ENTRY(tunnel) entry;
};

static LIST_HEAD(, tunnel) tunnels;
static size_t tunnel_count;

static void end_tunnel(void *context)
{
    struct tunnel *tunnel = context;

    LIST_REMOVE(tunnel, entry);
    tunnel_count--;
    channel_close(tunnel->caller);
    timer_stop(&tunnel->patience);
    relay_close(&tunnel->relay);
    free(tunnel->node);
    free(tunnel);
}

static void refuse(struct tunnel *tunnel, bool is_for_good, char *text)
{
    channel_send(tunnel->caller, &(struct message){MESSAGE_FAILED, .failed = {text, is_for_good}});
    end_tunnel(tunnel);
    free(text);
}

static void on_impatience(void *context)
{
    struct tunnel *tunnel = context;

    refuse(tunnel, false, format("%s does not answer", tunnel->node));
}

static void on_caller_gone(void *tunnel, struct channel *channel, const char *reason)
{
    (void)channel, (void)reason;
    end_tunnel(tunnel);
}

/* Several of the cluster's jobs can have that node, and the one that came first is taken. */
static const struct member *find_member(const struct server *server, const char *name)
{
    const struct member *member;

    for_each_member (member, server) {
        bool has_address = member->address && strcmp(member->address, name) == 0;

        if (node_is_alive(member->node) && (has_address || strcmp(member->node->name, name) == 0))
            return member;
    }
    return NULL;
}

void tunnels_on_call(struct server *server, struct channel *channel, const struct message *request)
{
    static const struct channel_handler handler = {channel_ignore_message, on_caller_gone};
    static int64_t last_id;
    const char *name = request->forward.node;
    struct tunnel *tunnel = allocate(sizeof(*tunnel));

    *tunnel = (struct tunnel){++last_id, copy(name ? name : head_member(server)->node->name),
                              .caller = channel};
    LIST_INSERT_HEAD(&tunnels, tunnel, entry);
    channel_set_handler(channel, &handler, tunnel);

    const struct member *member = find_member(server, tunnel->node);
    if (++tunnel_count > descriptor_allowance(TUNNELS_MAX)) {
        refuse(tunnel, false,
               format("the cluster forwards no more than %zu connections at once; close some",
                      descriptor_allowance(TUNNELS_MAX)));
    } else if (!member) {
        refuse(tunnel, true,
               format("the cluster has no node %s; `sray status` lists its nodes", tunnel->node));
    } else if (!member->address) {
        refuse(tunnel, false, format("%s has not joined yet", tunnel->node));
    } else {
        link_send(member->link,
                  &(struct message){MESSAGE_CONNECT, .connect = {tunnel->id, request->forward.port,
                                                                 request->forward.path}});
        timer_start(&tunnel->patience, AGENT_PATIENCE_MS, on_impatience, tunnel);
    }
}

static struct tunnel *find_waiting(int64_t id)
{
    struct tunnel *tunnel;

    LIST_FOREACH (tunnel, &tunnels, entry) {
        if (tunnel->id == id && tunnel->caller)
            return tunnel;
    }
    return NULL;
}

void tunnels_on_no_server(const struct message *report)
{
    struct tunnel *tunnel = find_waiting(report->no_server.tunnel);

    if (tunnel)
        refuse(tunnel, false, format("%s: %s", tunnel->node, report->no_server.text));
}

void tunnels_on_agent(struct channel *channel, const struct message *call)
{
    struct tunnel *tunnel = find_waiting(call->connected.tunnel);

    if (!tunnel) {
        channel_close(channel);
        return;
    }
    struct relay_end *ends = tunnel->relay.ends;
    timer_stop(&tunnel->patience);
    channel_send(tunnel->caller, &(struct message){.type = MESSAGE_OPENED});
    channel_send(channel, &(struct message){.type = MESSAGE_OPENED});

    int caller = channel_detach(tunnel->caller, &ends[0].unsent, &ends[1].unsent);
    int agent = channel_detach(channel, &ends[1].unsent, &ends[0].unsent);
    tunnel->caller = NULL;
    (void)socket_allow_pauses(caller); /* or only a long pause fails */
    (void)socket_allow_pauses(agent);
    relay_start(&tunnel->relay, caller, agent, end_tunnel, tunnel);
}

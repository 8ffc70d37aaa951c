/* The links to the agents. Their messages become events, less what only the server needs. */
#include <stdlib.h>
#include <string.h>

#include "server/state.h"

void agents_add(struct server *server, size_t id, size_t place)
{
    struct member *member = allocate(sizeof(*member));

    *member = (struct member){.server = server, .node = server->core.nodes[id]};
    member->share = json_array_get(request_of(member)->join.nodes, place);
    server->members[id] = member;
}

static void note_hardware(struct member *member, const struct message *surveyed)
{
    const json_t *hardware = surveyed->surveyed.hardware, *interface;
    size_t i;

    member->hardware = record_encode(hardware);
    member->allocated_cpus = get_number(hardware, "cpus");
    member->allocated_gpus = get_number(hardware, "gpus");
    if (get_flag(member->share, "is_share_unknown"))
        put_number(member->share, "gpus", member->allocated_gpus);
    replace_text(&member->spill, surveyed->surveyed.spill);
    json_array_foreach (json_object_get(hardware, "interfaces"), i, interface)
        strv_add(&member->addresses, get_text(interface, "address"));
    usage_add_node(member, surveyed);
}

static void on_message(void *context, const struct message *message)
{
    struct member *member = context;
    struct server *server = member->server;

    switch (message->type) {
    case MESSAGE_SURVEYED:
        if (!member->hardware && json_is_object(message->surveyed.hardware))
            note_hardware(member, message);
        break;
    case MESSAGE_PROBED:
        strv_clear(&member->variables);
        strv_add_all(&member->variables, message->probed.variables.items);
        break;
    case MESSAGE_PREPARED:
        if (member == head_member(server))
            message_keep(&server->prepared, message);
        break;
    case MESSAGE_GCS_UP:
        replace_text(&server->session, message->gcs_up.session);
        break;
    case MESSAGE_MEASURED:
        member->spilled = message->measured.spilled;
        break;
    case MESSAGE_LOOKED:
        replace_record(&member->view, message->looked.view);
        break;
    case MESSAGE_WORK:
        replace_record(&server->work, message->work.view);
        break;
    case MESSAGE_STACKS:
        replace_record(&member->stacks, message->stacks.stacks);
        break;
    case MESSAGE_CLIENT:
        gcs_proxy_identify(&server->proxy, message->client.id, !message->client.is_foreign,
                           message->client.is_driver);
        message_keep(&server->said, message);
        break;
    case MESSAGE_NO_SERVER:
        tunnels_on_no_server(message);
        return;
    case MESSAGE_LOG:
        message_keep(&server->said, message);
        break;
    default:
        break;
    }
    member_post(member, message);
    usage_on_message(member, message); /* now that the core has the time */
}

static void post(const struct member *member, enum event_type type, const char *text)
{
    leader_post(&member->server->leader,
                (struct event){type, .id = member->node->id, .text = text});
}

static void on_gone(void *context, const char *reason)
{
    struct member *member = context;

    member->link = NULL;
    post(member, EVENT_AGENT_GONE, reason);
}

static void on_cut(void *member, const char *reason)
{
    post(member, reason ? EVENT_AGENT_CUT_OFF : EVENT_AGENT_BACK, reason);
}

/* For a cluster whose nodes share no subnet, the addresses that they called with are the clue. */
static void note_route(struct member *member, int fd)
{
    AUTO_FREE char *peer = socket_peer(fd), *local = socket_local(fd);
    AUTO_FREE char *from = address_host(peer), *to = address_host(local);
    struct member *head = head_member(member->server);

    if (member != head || !head->reached_from)
        replace_text(&member->reached_from, from);
    if (strcmp(from, to) != 0 && member->server->core.state == CLUSTER_GATHERING)
        replace_text(&head->reached_from, to);
}

void agents_on_call(struct server *server, struct channel *channel, const struct message *hello)
{
    static const struct link_handler handler = {on_message, on_gone, on_cut};
    const struct node *node =
        core_find_node(&server->core, (uint32_t)hello->hello.job, hello->hello.node);

    /* A node that is already a member, or one that the cluster has gone on without. */
    if (!node || node->state != NODE_EXPECTED) {
        channel_send(channel, &(struct message){.type = MESSAGE_STOP});
        channel_close(channel);
        return;
    }
    struct member *member = server->members[node->id];
    note_route(member, channel_fd(channel));
    member->link = link_accept(channel, hello->hello.link, &handler, member);
    post(member, EVENT_AGENT_CALLED, NULL);
}

void agents_on_missing(void *context, uint32_t job, const char *name, const char *why)
{
    struct server *server = context;
    const struct node *node = core_find_node(&server->core, job, name);

    if (node)
        leader_post(&server->leader, (struct event){EVENT_AGENT_MISSING, 0, node->id, .text = why});
}

void agents_hang_up(struct member *member)
{
    link_close(member->link);
    member->link = NULL;
}

void agents_forget(struct member *member)
{
    member->server->members[member->node->id] = NULL;
    link_close(member->link);
    free(member->hardware);
    free(member->spill);
    free(member->reached_from);
    free(member->interface);
    free(member->address);
    strv_clear(&member->addresses);
    strv_clear(&member->variables);
    json_decref(member->arrivals);
    json_decref(member->view);
    json_decref(member->stacks);
    free(member);
}

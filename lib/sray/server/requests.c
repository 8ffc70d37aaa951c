/* The channels of sray's subcommands. Each asks one thing, and hangs up once it has the answer. */
#include <stdlib.h>

#include "server/state.h"

struct caller {
    struct server *server;
    size_t id;
    struct channel *channel;
    struct message request;
    LIST_ENTRY(caller) entry;
};

static void on_close(void *context, struct channel *channel, const char *reason)
{
    struct caller *caller = context;

    (void)channel, (void)reason;
    LIST_REMOVE(caller, entry);
    leader_post(&caller->server->leader, (struct event){EVENT_REQUEST_GONE, .id = caller->id});
    message_clear(&caller->request);
    free(caller);
}

void requests_on_call(struct server *server, struct channel *channel, const struct message *request)
{
    static const struct channel_handler handler = {channel_ignore_message, on_close};
    struct caller *caller = allocate(sizeof(*caller));
    struct message completed = *request;

    *caller = (struct caller){server, server->callers_so_far++, channel,
                              .request = message_copy(request)};
    LIST_INSERT_HEAD(&server->callers, caller, entry);
    channel_set_handler(channel, &handler, caller);
    if (request->type == MESSAGE_SCALE)
        pools_complete_request(server, &completed);
    leader_post(&server->leader,
                (struct event){EVENT_REQUEST_MADE, .id = caller->id, .message = &completed});
}

/* Actions are carried out before the next event is read, so one that the core names is there. */
static const struct caller *find_caller(const struct server *server, size_t id)
{
    const struct caller *caller = LIST_FIRST(&server->callers);

    while (caller->id != id)
        caller = LIST_NEXT(caller, entry);
    return caller;
}

json_t *requests_client_env(const struct server *server, size_t id)
{
    return find_caller(server, id)->request.bring_up.profile;
}

static json_t *result_for(struct server *server, const struct message *request)
{
    if (request->type == MESSAGE_GET_STACKS)
        return stacks_of_nodes(server, &request->get_stacks.nodes);
    return request->type == MESSAGE_GET_VIEW ? view_record(server) : usage_report(server);
}

void requests_answer(struct server *server, size_t id, struct message *answer)
{
    const struct caller *caller = find_caller(server, id);
    bool is_brief = caller->request.type == MESSAGE_BRING_UP && caller->request.bring_up.brief;
    json_auto_t *record = NULL;

    if (answer->type == MESSAGE_STATUS) {
        record = status_record(server, is_brief ? DETAIL_NONE : DETAIL_ALL);
        answer->status.status = record;
        answer->status.token = server->token;
    } else if (answer->type == MESSAGE_RESULT) {
        record = result_for(server, &caller->request);
        answer->result.data = record;
    }
    channel_send(caller->channel, answer);
}

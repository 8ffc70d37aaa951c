/* The server around core/joined_job.c. */
#include "server/joined_job.h"

#include "core/joined_job.h"
#include "proto/link.h"
#include "ray/client_env.h"
#include "ray/variables.h"
#include "server/announce.h"
#include "server/leader.h"
#include "util/message.h"
#include "util/socket.h"
#include "util/units.h"

struct joiner {
    struct leader leader; /* first, so that it stands for the whole */
    struct joined_job core;
    struct port_block *ports;
    int64_t host_step;
    struct link *link;
    struct listener listener;
    struct message admitted, joined;
};

static void step(struct leader *leader, const struct event *event)
{
    joined_job_step(&((struct joiner *)leader)->core, event, &leader->actions);
}

static int64_t deadline(const struct leader *leader)
{
    return joined_job_deadline(&((const struct joiner *)leader)->core);
}

/* The step's other tasks, and commands that name this job, are sent on to the cluster. */
static void on_caller(void *context, int fd)
{
    static const struct channel_handler deaf = {channel_ignore_message, channel_ignore_close};
    struct joiner *joiner = context;
    json_auto_t *forward = record_new();
    AUTO_FREE char *keys = keys_list();

    put_number(forward, "job", joiner->core.host_job);
    put_text(forward, "address", joiner->admitted.admitted.control);
    put_text(forward, "keys", keys);
    leader_greet(&joiner->leader, fd, forward, &deaf);
}

static void on_agent_missing(void *context, uint32_t job, const char *node, const char *why)
{
    link_send(((struct joiner *)context)->link,
              &(struct message){MESSAGE_AGENT_MISSING, .agent_missing = {job, node, why}});
}

static void start_agents(struct joiner *joiner)
{
    struct rendezvous rendezvous = {joiner->core.host_job, joiner->host_step, {0}};

    strv_add(&rendezvous.addresses, joiner->admitted.admitted.control);
    agent_steps_start(&joiner->leader.steps, joiner->leader.plan, joiner->admitted.admitted.nodes,
                      &rendezvous, on_agent_missing, joiner);
    strv_clear(&rendezvous.addresses);
    listener_start(&joiner->listener, port_block_take(joiner->ports, PORT_CONTROL), on_caller,
                   joiner);
}

static void announce(const struct joiner *joiner)
{
    const json_t *status = joiner->joined.joined.status;
    AUTO_FREE char *job = cluster_job(status), *resources = describe_resources(status);
    size_t new_nodes = json_array_size(joiner->admitted.admitted.nodes);

    if (new_nodes == json_array_size(joiner->leader.plan->nodes))
        agent_steps_all_have_called();
    say("added %s to the cluster of job %s, which has %s",
        count_text((int64_t)new_nodes, "node").text, job, resources);
    if (!joiner->core.has_command)
        announce_how_to_connect(status);
}

static void run_command(struct joiner *joiner)
{
    const struct message *joined = &joiner->joined;

    user_command_open_folder(&joiner->leader.command, get_text(joined->joined.status, "folder"),
                             joined->joined.token);
    user_command_start(&joiner->leader.command, joined->joined.status, &joined->joined.here);
}

static void carry_out(struct leader *leader, struct action *action)
{
    struct joiner *joiner = (struct joiner *)leader;

    if (action->type == ACTION_START_AGENTS)
        start_agents(joiner);
    else if (action->type == ACTION_ANNOUNCE)
        announce(joiner);
    else if (action->type == ACTION_RUN_COMMAND)
        run_command(joiner);
    else if (action->type == ACTION_TELL)
        link_send(joiner->link, &action->message);
}

static void on_message(void *context, const struct message *message)
{
    struct joiner *joiner = context;

    if (message->type == MESSAGE_ADMITTED)
        message_keep(&joiner->admitted, message);
    if (message->type == MESSAGE_JOINED)
        message_keep(&joiner->joined, message);
    leader_post(&joiner->leader, (struct event){EVENT_PEER_SAID, .message = message});
}

static void on_gone(void *context, const char *reason)
{
    struct joiner *joiner = context;

    joiner->link = NULL;
    leader_post(&joiner->leader, (struct event){EVENT_PEER_GONE, .text = reason});
}

static void ask_to_join(const struct joiner *joiner)
{
    const struct plan *plan = joiner->leader.plan;
    bool starts_ray = !plan->command && !setting(plan->settings, OPTION_JOIN);
    json_auto_t *start = starts_ray ? client_env_own("srun") : NULL;
    struct message request = {MESSAGE_JOIN,
                              .join = {link_id(joiner->link), plan->nodes, plan->settings,
                                       plan->client_env, start, plan->logs, plan->pool,
                                       .has_command = plan->command != NULL}};

    link_send(joiner->link, &request);
}

void join_cluster(const struct plan *plan, struct port_block *ports, struct finding host)
{
    static const struct leader_core core = {step, deadline, carry_out};
    static const struct link_handler handler = {on_message, on_gone, NULL};
    static struct joiner joiner;

    joiner = (struct joiner){
        .core = {host.job, plan->command != NULL, plan->is_interactive,
                 limit_from(plan->settings, OPTION_START_TIMEOUT),
                 .idle_timeout = limit_from(plan->settings, OPTION_IDLE_TIMEOUT),
                 .is_of_pool = plan->pool != NULL},
        .ports = ports,
        .host_step = host.step,
        .link = link_call(&host, &handler, &joiner),
    };
    finding_clear(&host);
    port_block_release(ports, PORT_PROXY);
    leader_prepare(&joiner.leader, plan, &core);
    ask_to_join(&joiner);
    leader_post(&joiner.leader, (struct event){.type = EVENT_TICK});
    leader_run(&joiner.leader);
}

#include "server/supervisor.h"

#include <errno.h>
#include <string.h>

#include "ray/folder.h"
#include "ray/hook.h"
#include "server/cluster.h"
#include "util/message.h"
#include "util/random.h"

enum {
    TOKEN_LENGTH = 52
}; /* 260 bits */

/* A caller's first message says what it is. */
static void on_first_message(void *context, struct channel *channel, json_t *message)
{
    switch (message_type(message)) {
    case MESSAGE_HELLO:
        agent_called(context, channel, message);
        break;
    case MESSAGE_JOIN:
        guest_called(context, channel, message);
        break;
    default:
        request_received(context, channel, message);
    }
}

static void on_caller(void *context, int fd)
{
    static const struct channel_handler handler = {on_first_message, channel_ignore_close};
    struct cluster *cluster = context;
    json_t *greeting = message_new(MESSAGE_GREETING);

    put_number(greeting, "job", cluster->plan->job);
    put_number(greeting, "step", cluster->plan->step);
    channel_send(channel_open(fd, ROLE_SERVER, cluster->plan->job, &handler, cluster), greeting);
}

static void make_secrets(struct cluster *cluster)
{
    const json_t *settings = cluster->plan->settings;

    cluster->folder = folder_new_path(setting(settings, OPTION_TMPDIR));
    cluster->token = allocate(TOKEN_LENGTH + 1);
    if (strcmp(setting(settings, OPTION_AUTH), "token") == 0 &&
        random_text(cluster->token, TOKEN_LENGTH) < 0)
        die("cannot get random bytes: %s", strerror(errno));
    command_open_folder(&cluster->command, cluster->folder, cluster->token);
}

/* Outside Slurm there may be no munge, and there is no other node: a Unix socket does. */
static struct strv listen_for_callers(struct cluster *cluster)
{
    struct strv addresses = {0};
    int fd;

    if (cluster->plan->extent == EXTENT_MACHINE) {
        cluster->control = format("%s/control", cluster->folder);
        if ((fd = socket_listen(cluster->control)) < 0)
            die("cannot listen on %s: %s", cluster->control, strerror(errno));
        strv_add(&addresses, cluster->control);
    } else {
        AUTO_STRV struct strv hosts = own_addresses();

        fd = port_block_take(cluster->ports, PORT_CONTROL);
        for (size_t i = 0; i < hosts.count; i++)
            strv_addf(&addresses, "%s:%d", hosts.items[i], cluster->ports->first + PORT_CONTROL);
    }
    listener_start(&cluster->listener, fd, on_caller, cluster);
    return addresses;
}

static void expect_own_nodes(struct cluster *cluster)
{
    const struct plan *plan = cluster->plan;
    struct party *own = &cluster->own;
    json_t *share;
    size_t i;

    *own = (struct party){.cluster = cluster, .request = record_new(), .is_admitted = true};
    put(own->request, "settings", json_incref(plan->settings));
    put_text(own->request, "logs", plan->logs);
    json_array_foreach (plan->nodes, i, share)
        node_add(own, share);
    own->minimum = (size_t)setting_count(plan->settings, OPTION_MIN_NODES, (int64_t)own->alive);
}

static bool can_attach(const json_t *settings)
{
    bool is_wanted = setting_switch(settings, OPTION_ATTACH, true);
    AUTO_FREE char *problem = is_wanted ? hook_problem() : NULL;

    if (problem)
        say("warning: ray.init() is not adapted to this cluster: %s", problem);
    return is_wanted && !problem;
}

void supervise(const struct plan *plan, struct port_block *ports)
{
    static struct cluster cluster;

    cluster = (struct cluster){.plan = plan, .ports = ports};
    cluster.node_index = record_new();
    cluster.warnings_said = record_new();
    cluster.driver_ranks = record_new();
    cluster.has_hook = can_attach(plan->settings);
    cluster.early_clients = list_new();
    TAILQ_INIT(&cluster.nodes);
    TAILQ_INIT(&cluster.guests);

    command_prepare(&cluster.command, plan, activity_on_command_over, &cluster);
    make_secrets(&cluster);
    expect_own_nodes(&cluster);

    struct rendezvous rendezvous = {plan->job, plan->step, listen_for_callers(&cluster)};
    agent_steps_start(&cluster.steps, plan, plan->nodes, &rendezvous, agent_never_called, &cluster);
    strv_clear(&rendezvous.addresses);
    cluster_report_progress(&cluster);

    while (cluster.state != CLUSTER_STOPPED || command_runs(&cluster.command))
        loop_step();
    agent_steps_finish(&cluster.steps);
    command_finish(&cluster.command, cluster.has_failed);
}

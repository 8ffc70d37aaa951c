#include "server/joined_job.h"

#include <stdlib.h>

#include "ray/client_env.h"
#include "ray/hook.h"
#include "ray/variables.h"
#include "server/agent_steps.h"
#include "server/announce.h"
#include "server/command.h"
#include "server/script_lint.h"
#include "util/message.h"
#include "util/socket.h"
#include "util/units.h"

struct guest {
    const struct plan *plan;
    struct port_block *ports;
    struct finding host;
    uint32_t host_job;
    struct command command;
    struct agent_steps steps;
    struct listener listener;
    struct timer verdict;
    char *failure;
    size_t new_nodes;
    bool has_failed, is_ended_by_slurm, is_leaving, has_left;
};

static void leave(void *context)
{
    struct guest *guest = context;
    json_t *request = message_new(MESSAGE_LEAVE);

    put_flag(request, "logs", guest->has_failed || command_failed(&guest->command));
    channel_send(guest->is_leaving ? NULL : guest->host.channel, request);
    guest->is_leaving = true;
}

static void give_verdict(void *context)
{
    struct guest *guest = context;

    if (!command_is_being_ended(&guest->command)) {
        say("%s", guest->failure);
        guest->has_failed = true;
        if (guest->is_ended_by_slurm)
            command_leave_to_slurm(&guest->command);
        else if (!guest->plan->is_interactive)
            command_cut_short(&guest->command, guest->has_left ? 0 : FAILURE_GRACE_MS);
    }
    leave(guest);
}

/* Not at once: if the job is being cancelled, the signal that says so may be on its way. */
static void fail(struct guest *guest, char *failure)
{
    if (guest->failure || guest->is_leaving) {
        free(failure);
        return;
    }
    guest->failure = failure;
    timer_start(&guest->verdict, EXPLANATION_MS, give_verdict, guest);
}

/* The step's other tasks, and commands that name this job, are sent on to the host. */
static void on_caller(void *context, int fd)
{
    static const struct channel_handler handler = {channel_ignore_message, channel_ignore_close};
    struct guest *guest = context;
    json_t *greeting = message_new(MESSAGE_GREETING), *forward = record_new();

    put_number(forward, "job", guest->host_job);
    put_text(forward, "address", guest->host.address);
    put_number(greeting, "job", guest->plan->job);
    put_number(greeting, "step", guest->plan->step);
    put(greeting, "forward", forward);
    channel_send(channel_open(fd, ROLE_SERVER, guest->plan->job, &handler, guest), greeting);
}

static void on_agent_loss(void *context, uint32_t job, const char *node, const char *why)
{
    struct guest *guest = context;
    json_t *report = message_with_text(MESSAGE_FAILED, "%s", why);

    put_number(report, "job", job);
    put_text(report, "node", node);
    channel_send(guest->host.channel, report);
}

static void on_admitted(struct guest *guest, const json_t *message)
{
    const json_t *nodes = json_object_get(message, "nodes");
    struct rendezvous rendezvous = {guest->host_job, get_number(guest->host.greeting, "step"), {0}};

    free(guest->host.address);
    guest->host.address = copy(get_text(message, "control")); /* on the cluster's own network */
    guest->new_nodes = json_array_size(nodes);
    strv_add(&rendezvous.addresses, guest->host.address);
    agent_steps_start(&guest->steps, guest->plan, nodes, &rendezvous, on_agent_loss, guest);
    strv_clear(&rendezvous.addresses);
    listener_start(&guest->listener, port_block_take(guest->ports, PORT_CONTROL), on_caller, guest);
}

static void on_joined(struct guest *guest, const json_t *message)
{
    const json_t *status = json_object_get(message, "status");
    AUTO_FREE char *job = cluster_job(status), *resources = describe_resources(status);
    AUTO_STRV struct strv here = get_strv(message, "here");

    if (guest->is_leaving || guest->failure)
        return;
    if (guest->new_nodes == json_array_size(guest->plan->nodes))
        agent_steps_all_have_called();
    say("added %s to the cluster of job %s, which has %s",
        count_text((int64_t)guest->new_nodes, "node").text, job, resources);
    if (!guest->plan->command) {
        announce_how_to_connect(status);
        return;
    }
    command_open_folder(&guest->command, get_text(status, "folder"), get_text(message, "token"));

    AUTO_STRV struct strv env = command_environment(&guest->command, status, &here);
    script_lint_warn(guest->plan->command, env_get(&env, VARIABLE_HOOK) != NULL);
    command_start(&guest->command, &env);
}

static void shut_down(struct guest *guest, const char *why)
{
    say("leaving the cluster: %s", why);
    if (command_runs(&guest->command))
        command_cut_short(&guest->command, 0);
    else
        leave(guest);
}

static void on_host_ended(struct guest *guest, bool has_failed)
{
    bool was_serving = !guest->plan->command && guest->listener.callback;

    if (was_serving && !has_failed && !guest->is_leaving)
        say("the cluster of job %u has ended", guest->host_job);
    else
        fail(guest, format("the cluster of job %u has %s", guest->host_job,
                           has_failed ? "failed; see that job's output" : "ended"));
    guest->has_left = true;
}

static void on_message(void *context, struct channel *channel, json_t *message)
{
    struct guest *guest = context;

    switch (message_type(message)) {
    case MESSAGE_ADMITTED:
        on_admitted(guest, message);
        break;
    case MESSAGE_JOINED:
        on_joined(guest, message);
        break;
    case MESSAGE_WARNING:
        say("%s", get_text(message, "text"));
        break;
    case MESSAGE_FAILED:
        guest->is_ended_by_slurm |= get_flag(message, "by_slurm");
        fail(guest, copy(get_text(message, "text")));
        break;
    case MESSAGE_SHUT_DOWN:
        shut_down(guest, get_text(message, "text"));
        break;
    case MESSAGE_ENDED:
        channel_close(channel);
        guest->host.channel = NULL;
        on_host_ended(guest, get_flag(message, "failed"));
        break;
    default:
        break;
    }
}

static void on_close(void *context, struct channel *channel, const char *reason)
{
    struct guest *guest = context;

    (void)channel, (void)reason;
    guest->host.channel = NULL;
    on_host_ended(guest, true);
}

static json_t *join_request(const struct plan *plan)
{
    json_t *request = message_new(MESSAGE_JOIN);
    bool starts_ray = !plan->command && !setting(plan->settings, OPTION_JOIN);

    put(request, "nodes", json_incref(plan->nodes));
    put(request, "settings", json_incref(plan->settings));
    put(request, "profile", json_incref(plan->client_env));
    put(request, "start", starts_ray ? client_env_own("srun") : NULL);
    put_text(request, "logs", plan->logs);
    return request;
}

void be_guest(const struct plan *plan, struct port_block *ports, struct finding host)
{
    static const struct channel_handler handler = {on_message, on_close};
    struct guest guest = {.plan = plan, .ports = ports, .host = host};

    guest.host_job = (uint32_t)get_number(host.greeting, "job");
    port_block_release(ports, PORT_PROXY);
    command_prepare(&guest.command, plan, leave, &guest);
    channel_set_handler(host.channel, &handler, &guest);
    channel_send(host.channel, join_request(plan));

    while (!guest.has_left || command_runs(&guest.command) || guest.verdict.deadline)
        loop_step();
    agent_steps_finish(&guest.steps);
    command_finish(&guest.command, guest.has_failed);
}

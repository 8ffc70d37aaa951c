/* Ray's clients at the GCS proxy, and sray's subcommands. */
#include "world.h"

static int64_t pid_of(const struct client *client)
{
    return 1000 + (client - world.clients);
}

static void dial(void *context)
{
    struct client *client = context;
    struct machine *machine = client->machine;

    if (world.proxy == PROXY_CLOSED || !machine->seen.called || !machine->server_socket.is_open ||
        !node_is_alive(machine->node))
        client->is_done = true;
    else
        supervisor_step((struct event){EVENT_CLIENT_ARRIVED, .id = machine->node->id});
}

void client_start(struct machine *machine, bool is_driver, bool has_error)
{
    if (world.client_count == USERS_MAX)
        return;
    struct client *client = &world.clients[world.client_count++];

    *client = (struct client){machine, is_driver, .has_error = has_error};
    after(0, &OWN_JOB->leader, dial, client);
}

bool clients_any_runs(const struct machine *machine)
{
    for_each_client (client) {
        if (client->machine == machine && client->is_identified)
            return true;
    }
    return false;
}

void clients_identify(struct machine *machine)
{
    static max_align_t environment; /* the core never looks into one */

    for_each_client (client) {
        struct message report = {MESSAGE_CLIENT, .client.pid = pid_of(client)};

        if (client->machine != machine || client->is_identified || client->is_done)
            continue;
        client->is_identified = true;
        report.client.is_driver = client->is_driver;
        report.client.error = client->has_error ? "cannot read the client's environment" : NULL;
        report.client.client_env = client->has_error ? NULL : (struct json_t *)&environment;
        link_send(&machine->socket, report);
    }
    clients_admit();
}

void clients_dismiss(struct machine *machine, int64_t pid)
{
    for_each_client (client) {
        if (client->machine != machine || client->is_done)
            continue;
        client->is_identified = false;
        client->is_done = pid == pid_of(client);
        if (!client->is_done)
            after(draw_delay(SECONDS(1)), &OWN_JOB->leader, dial, client);
    }
}

void clients_admit(void)
{
    for_each_client (client) {
        enum proxy needed = client->is_driver ? PROXY_ADMITS_DRIVERS : PROXY_ADMITS_ALL;

        if (client->is_identified && !client->is_done && world.proxy >= needed) {
            trace("client %d gets in", (int)pid_of(client));
            client->is_done = true;
        }
    }
}

void work_for(int64_t duration)
{
    trace("Ray has work for %d s", (int)(duration / 1000));
    if (world.work_until < world.now)
        world.work_from = world.now;
    if (world.work_until < world.now + duration)
        world.work_until = world.now + duration;
}

static void step_caller(struct caller *caller, enum event_type type)
{
    supervisor_step(
        (struct event){type, .id = (size_t)(caller - world.callers),
                       .message = type == EVENT_REQUEST_MADE ? &caller->request : NULL});
}

static void hang_up(void *context)
{
    struct caller *caller = context;

    if (!caller->has_hung_up)
        step_caller(caller, EVENT_REQUEST_GONE);
}

static void ask(void *caller)
{
    step_caller(caller, EVENT_REQUEST_MADE);
}

/* An impatient user presses Ctrl-C. */
void caller_start(struct message request, bool is_impatient)
{
    if (world.caller_count == USERS_MAX)
        return;
    struct caller *caller = &world.callers[world.caller_count++];

    *caller = (struct caller){.request = request};
    after(0, &OWN_JOB->leader, ask, caller);
    if (is_impatient)
        after(draw_delay(SECONDS(5)), &OWN_JOB->leader, hang_up, caller);
}

/* `sray exec` stays for as long as its command runs. */
void caller_on_answer(struct caller *caller, const struct message *answer)
{
    const struct message *request = &caller->request;
    bool stays = request->type == MESSAGE_BRING_UP && request->bring_up.for_exec &&
                 answer->type == MESSAGE_STATUS;

    caller->runs_command = stays;
    after(stays ? draw(0, SECONDS(150)) : draw_delay(50), &OWN_JOB->leader, hang_up, caller);
}

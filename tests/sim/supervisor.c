/* The server around the supervisor's core: it turns what arrives into events, and carries out
 * actions. Slurm's answers, the network check and the disk are here too. */
#include <stdlib.h>

#include "world.h"

enum {
    NETWORKS = 2
};

void supervisor_step(struct event event)
{
    leader_step(OWN_JOB, event);
}

/* The head, when a joined job offers it again, is the only node that is not added. */
struct machine *machine_of(size_t node_id)
{
    const struct allocation *allocation = world.core.nodes[node_id]->allocation;

    return &job_of(allocation->id)->machines[node_id - allocation->first_node];
}

struct job *job_of(size_t allocation_id)
{
    struct job *job = world.jobs;

    while (!job->has_asked || job->allocation_id != allocation_id)
        job++;
    return job;
}

static void step_node(struct machine *machine, struct event event)
{
    event.id = machine->node->id;
    supervisor_step(event);
}

static void on_agent_message(void *machine, const struct message *message)
{
    step_node(machine, (struct event){EVENT_AGENT_SAID, .message = message});
}

static void on_agent_close(void *machine, const char *why)
{
    step_node(machine, (struct event){EVENT_AGENT_GONE, .text = why});
}

static void on_agent_cut(void *machine, const char *why)
{
    step_node(machine, (struct event){why ? EVENT_AGENT_CUT_OFF : EVENT_AGENT_BACK, .text = why});
}

static void on_hello(void *context, const struct message *hello)
{
    struct machine *machine = context;
    struct socket *socket = &machine->server_socket;
    struct node *node = core_find_node(&world.core, machine->job->id, hello->hello.node);

    require(node == (node_is_alive(machine->node) ? machine->node : NULL),
            "a node is not found by its name");
    if (!node || node->state != NODE_EXPECTED) {
        link_send(socket, (struct message){.type = MESSAGE_STOP});
        link_close(socket);
        return;
    }
    socket->on_message = on_agent_message;
    socket->on_close = on_agent_close;
    socket->on_cut = on_agent_cut;
    step_node(machine, (struct event){.type = EVENT_AGENT_CALLED});
}

static void ignore_close(void *machine, const char *why)
{
    (void)machine, (void)why;
}

void supervisor_take_call(struct machine *machine)
{
    machine->server_socket =
        (struct socket){&OWN_JOB->leader, machine, on_hello, .on_close = ignore_close};
    link_open(&machine->socket, &machine->server_socket);
    if (OWN_JOB->has_exited)
        link_close(&machine->server_socket);
}

void supervisor_take_offer(struct job *job)
{
    const struct options *options = &job->options;
    AUTO_FREE struct host *hosts = allocate((options->nodes + 1) * sizeof(*hosts));
    AUTO_FREE char *start = format("%d s", options->start_timeout_s);
    AUTO_FREE char *idle = format("%d s", options->idle_timeout_s);
    struct offer offer = {.hosts = hosts,
                          .count = options->nodes + options->offers_head,
                          .minimum = options->minimum,
                          .start_timeout = {SECONDS(options->start_timeout_s), start},
                          .idle_timeout = {SECONDS(options->idle_timeout_s), idle},
                          .logs = "ray-logs",
                          .pool = job->pool ? job->pool->name : NULL,
                          .always_keeps_logs = options->keeps_logs,
                          .starts_ray = options->starts_ray,
                          .has_command = options->has_command};

    for (size_t i = 0; i < options->nodes; i++)
        hosts[i] = (struct host){job->id, job->machines[i].name};
    hosts[options->nodes] = (struct host){OWN_JOB_ID, HEAD->name};
    job->has_asked = !OWN_JOB->is_exiting;
    job->allocation_id = world.core.allocation_count;
    supervisor_step((struct event){EVENT_JOIN_ASKED, .id = job->allocation_id, .offer = &offer});
}

static void answer_for_slurm(void *context)
{
    const struct job *job = context;
    AUTO_STRV struct strv names = {0};

    for_each_machine (machine, job) {
        if (!machine->is_taken_by_slurm)
            strv_add(&names, machine->name);
    }
    supervisor_step((struct event){EVENT_SLURM_ANSWERED, .number = job->id, .names = &names});
}

static void store_log(void *context)
{
    struct machine *machine = context;
    const char *error = machine->has_defect[LOGS_FAIL] ? "cannot keep logs" : NULL;

    step_node(machine, (struct event){EVENT_LOG_STORED, .text = error});
}

static void write_report(void *context)
{
    (void)context;
    supervisor_step((struct event){EVENT_REPORT_WRITTEN,
                                   .text = world.is_disk_full ? "cannot write the report" : NULL});
}

static void choose_network(void)
{
    int left = HEAD->has_defect[LACKS_NETWORK] ? 0 : NETWORKS - world.networks_tried;

    world.networks_tried++;
    supervisor_step((struct event){EVENT_NETWORK_CHOSEN, .number = left,
                                   .text = left ? "a network" : "the nodes share no network"});
}

static void end_printing(void *job)
{
    command_end(job, 0);
}

static void end_check(void *context)
{
    (void)context;
    supervisor_step((struct event){EVENT_CHECK_ENDED, .number = world.check_fails});
}

static void set_proxy(enum proxy proxy)
{
    world.proxy = proxy;
    clients_admit();
}

static void close_all(void)
{
    for_each_job (job) {
        link_close(&job->server_socket);
        for_each_machine (machine, job)
            link_close(&machine->server_socket);
    }
}

void supervisor_carry_out(const struct action *action)
{
    struct process *server = &OWN_JOB->leader;

    switch (action->type) {
    case ACTION_ORDER:
        link_send(&machine_of(action->id)->server_socket, action->message);
        break;
    case ACTION_HANG_UP:
        link_close(&machine_of(action->id)->server_socket);
        break;
    case ACTION_STORE_LOG:
        after(draw_delay(500), server, store_log, machine_of(action->id));
        break;
    case ACTION_TELL:
        link_send(&job_of(action->id)->server_socket, action->message);
        break;
    case ACTION_FORGET:
        link_close(&job_of(action->id)->server_socket);
        break;
    case ACTION_ANSWER:
        caller_on_answer(&world.callers[action->id], &action->message);
        break;
    case ACTION_CHOOSE_NETWORK:
        choose_network();
        break;
    case ACTION_PRINT_PLAN:
        after(draw_delay(SECONDS(2)), server, end_printing, OWN_JOB);
        break;
    case ACTION_RUN_CHECK:
        if (!world.check_fails || one_in(2)) /* or it hangs */
            after(draw_delay(SECONDS(20)), server, end_check, NULL);
        break;
    case ACTION_ASK_SLURM:
        after(world.is_slurm_down ? SECONDS(60) : draw_delay(SECONDS(2)), server, answer_for_slurm,
              &world.jobs[action->number - OWN_JOB_ID]);
        break;
    case ACTION_WRITE_REPORT:
        if (!world.does_disk_hang)
            after(draw_delay(SECONDS(2)), server, write_report, NULL);
        break;
    case ACTION_LIST_JOBS:
    case ACTION_SUBMIT_JOB:
    case ACTION_CANCEL_JOBS:
    case ACTION_REQUEUE:
        slurm_carry_out(action);
        break;
    case ACTION_OPEN_PROXY:
        set_proxy(PROXY_HOLDS_ALL);
        break;
    case ACTION_ADMIT_DRIVERS:
        set_proxy(PROXY_ADMITS_DRIVERS);
        break;
    case ACTION_ADMIT_ALL:
        set_proxy(PROXY_ADMITS_ALL);
        break;
    case ACTION_CLOSE_PROXY:
        set_proxy(PROXY_CLOSED);
        break;
    case ACTION_EXIT:
        close_all();
        break;
    default: /* it changes nothing that a core can notice */
        break;
    }
}

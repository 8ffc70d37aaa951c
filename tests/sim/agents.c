/* The process on each node, around the real agent_step(). */
#include "world.h"

static void report(struct machine *machine, enum message_type type)
{
    link_send(&machine->socket, (struct message){.type = type});
}

static void on_all_ended(void *machine)
{
    agent_take(machine, INPUT_ALL_ENDED);
}

static void end_ray(struct machine *machine)
{
    ray_end(machine);
    after(draw_delay(SECONDS(2)), &machine->agent, on_all_ended, machine);
}

void agent_kill(struct machine *machine)
{
    ray_end(machine);
    process_kill(&machine->agent);
    link_close(&machine->socket);
}

void agent_take(struct machine *machine, enum agent_input input)
{
    switch (agent_step(&machine->state, input)) {
    case DO_NOTHING:
        break;
    case DO_LAUNCH:
        require(machine->ray.is_dead, "an agent launches a second Ray");
        ray_launch(machine);
        break;
    case DO_REPORT_FAILURE:
        link_send(&machine->socket, machine->last_words);
        break;
    case DO_SAY_FAREWELL_AND_END_RAY:
        link_send(
            &machine->socket,
            (struct message){MESSAGE_FAILED, .failed = {"Slurm ended Ray with SIGTERM",
                                                        .for_good = true, .by_slurm = true,
                                                        .had_client = clients_any_runs(machine)}});
        end_ray(machine);
        break;
    case DO_END_RAY:
    case DO_COMPLAIN_AND_END_RAY:
        end_ray(machine);
        break;
    case DO_REPORT_HALTED:
        report(machine, MESSAGE_HALTED);
        break;
    case DO_SEND_LOG:
        if (one_in(3))
            agent_take(machine, INPUT_LOGS_SENT);
        else
            report(machine, MESSAGE_LOG);
        break;
    }
    if (machine->state == AGENT_DONE) {
        require(machine->ray.is_dead, "an agent exits and leaves Ray running");
        agent_kill(machine);
    }
}

static void survey(void *context)
{
    struct machine *machine = context;
    struct resources has = machine->has;

    if (machine->has_defect[WARNS])
        link_send(&machine->socket,
                  (struct message){MESSAGE_WARNING, .warning.text = "low on /dev/shm"});
    if (machine->has_defect[SURVEY_FAILS]) {
        link_send(&machine->socket,
                  (struct message){MESSAGE_FAILED, .failed.text = "cannot make its folder"});
        return;
    }
    link_send(&machine->socket,
              (struct message){MESSAGE_SURVEYED, .surveyed = {has.cpus, has.gpus, has.memory,
                                                              has.object_store, has.memory}});
}

static void probe(void *context)
{
    struct machine *machine = context;
    bool fails = machine->has_defect[LACKS_NETWORK] ||
                 (machine->has_defect[LACKS_FIRST_NETWORK] && world.networks_tried == 1);
    const char *error = fails ? "cannot reach the head" : NULL;

    link_send(&machine->socket, (struct message){MESSAGE_PROBED, .probed.error = error});
}

static void send_stacks(void *machine)
{
    report(machine, MESSAGE_STACKS);
}

static void on_order(void *context, const struct message *order)
{
    struct machine *machine = context;

    if (machine->state >= AGENT_STOPPING && order->type != MESSAGE_MORE_LOG)
        return;
    switch (order->type) {
    case MESSAGE_SURVEY:
        after(draw_delay(SECONDS(1)), &machine->agent, survey, machine);
        break;
    case MESSAGE_PROBE:
        after(draw_delay(SECONDS(1)), &machine->agent, probe, machine);
        break;
    case MESSAGE_PREPARE:
        agent_take(machine, INPUT_PREPARE);
        break;
    case MESSAGE_HALT:
        agent_take(machine, INPUT_HALT);
        break;
    case MESSAGE_STOP:
        agent_take(machine, order->stop.logs ? INPUT_STOP_WITH_LOGS : INPUT_STOP);
        break;
    case MESSAGE_MORE_LOG:
        agent_take(machine, INPUT_MORE_LOG);
        break;
    case MESSAGE_IDENTIFY:
        clients_identify(machine);
        report(machine, MESSAGE_IDENTIFIED);
        break;
    case MESSAGE_DISMISS:
        clients_dismiss(machine, order->dismiss.pid);
        break;
    case MESSAGE_MEASURE:
        report(machine, MESSAGE_MEASURED);
        break;
    case MESSAGE_SAMPLE:
        report(machine, MESSAGE_SAMPLED);
        break;
    case MESSAGE_LOOK:
        report(machine, MESSAGE_LOOKED);
        break;
    case MESSAGE_TAKE_STACKS:
        after(draw_delay(SECONDS(10)), &machine->agent, send_stacks, machine);
        break;
    default:
        ray_on_order(machine, order);
    }
}

static void on_close(void *machine, const char *why)
{
    (void)why;
    agent_take(machine, INPUT_SUPERVISOR_LOST);
}

static void report_missing(void *context)
{
    struct machine *machine = context;
    struct job *job = machine->job;
    const char *text = "srun could not start sray's agent";

    if (job == OWN_JOB) {
        supervisor_step((struct event){EVENT_AGENT_MISSING, .id = machine->node->id, .text = text});
        return;
    }
    link_send(&job->socket, (struct message){MESSAGE_AGENT_MISSING,
                                             .agent_missing = {job->id, machine->name, text}});
}

static void call(void *context)
{
    struct machine *machine = context;

    if (machine->has_defect[CALLS_LATE]) {
        machine->has_defect[CALLS_LATE] = false;
        after(SECONDS(40), &machine->agent, call, machine);
    } else if (machine->has_defect[STEP_FAILS] || machine->has_defect[NEVER_CALLS]) {
        agent_kill(machine);
        if (machine->has_defect[STEP_FAILS])
            after(draw_delay(SECONDS(2)), &machine->job->leader, report_missing, machine);
    } else {
        machine->socket = (struct socket){&machine->agent, machine, on_order, .on_close = on_close};
        supervisor_take_call(machine);
        link_send(&machine->socket, (struct message){MESSAGE_HELLO, .hello.node = machine->name});
    }
}

void agents_start(struct job *job)
{
    for_each_machine (machine, job)
        after(10 + draw_delay(SECONDS(2)), &machine->agent, call, machine);
}

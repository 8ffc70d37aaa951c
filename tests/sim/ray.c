/* Ray on each node, as launch.py shows it, and the GCS's view of the whole. */
#include <string.h>

#include "world.h"

static void send(struct machine *machine, struct message message)
{
    link_send(&machine->socket, message);
}

static void crash_with(struct machine *machine, const char *text)
{
    ray_crash(machine, (struct message){MESSAGE_FAILED, .failed.text = text});
}

static void miss_gcs(void *machine)
{
    crash_with(machine, "the raylet lost the GCS");
}

void ray_end(struct machine *machine)
{
    process_kill(&machine->ray);
    machine->is_dead_to_gcs |= machine->has_raylet;
    machine->has_raylet = machine->is_draining = false;
    if (machine != HEAD || world.gcs.is_dead)
        return;
    process_kill(&world.gcs);
    for_each_job (job) {
        for_each_machine (worker, job) {
            worker->is_dead_to_gcs = false;
            if (worker->has_raylet)
                after(SECONDS(1) + draw_delay(SECONDS(60)), &worker->ray, miss_gcs, worker);
        }
    }
}

static void notice_crash(void *machine)
{
    agent_take(machine, INPUT_LAUNCHER_ENDED);
}

void ray_crash(struct machine *machine, struct message failure)
{
    if (machine->ray.is_dead)
        return;
    machine->last_words = failure;
    ray_end(machine);
    after(0, &machine->agent, notice_crash, machine);
}

static void finish_loading(void *context)
{
    struct machine *machine = context;
    const char *release = machine->has_defect[HAS_OTHER_RAY] ? "2.54.0" : "2.58.0";

    if (machine->has_defect[LACKS_RAY]) {
        machine->has_defect[LACKS_RAY] = one_in(2); /* the user may mend it */
        crash_with(machine, "python has no Ray");
        return;
    }
    send(machine, (struct message){
                      MESSAGE_PREPARED,
                      .prepared = {release, "3.12.1", "python", !machine->has_defect[LACKS_TOKENS],
                                   !machine->has_defect[LACKS_DASHBOARD], .can_recover = true}});
}

void ray_launch(struct machine *machine)
{
    machine->ray.is_dead = false;
    after(draw_delay(SECONDS(4)), &machine->ray, finish_loading, machine);
}

static void finish_starting(void *context)
{
    struct machine *machine = context;
    struct message failure = {MESSAGE_FAILED, .failed.text = "Ray did not start"};

    failure.failed.exposed = machine->has_defect[EXPOSES_TOKEN];
    failure.failed.slow = machine->has_defect[IS_SLOW] && !machine->is_patient;
    if (failure.failed.exposed || failure.failed.slow) {
        ray_crash(machine, failure);
    } else if (!process_runs(&world.gcs)) {
        after(SECONDS(2), &machine->ray, finish_starting, machine);
    } else if (!machine->has_defect[START_HANGS]) {
        machine->has_raylet = true;
        machine->busy_until = world.now;
        machine->is_dead_to_gcs = false;
        send(machine, (struct message){.type = MESSAGE_STARTED});
    }
}

static void start_gcs(void *head)
{
    world.gcs.is_dead = false;
    send(head, (struct message){.type = MESSAGE_GCS_UP});
    after(draw_delay(SECONDS(3)), &HEAD->ray, finish_starting, head);
}

static void start_services(void *head)
{
    if (!HEAD->has_defect[SERVICES_HANG])
        send(head, (struct message){MESSAGE_SERVICES_STARTED, .services_started.dashboard = true});
}

static void report_activity(void *head)
{
    struct message answer = {MESSAGE_ACTIVITY, .activity.serial = HEAD->question.ask.serial};

    if (!process_runs(&world.gcs)) {
        answer.activity.is_gcs_silent = true;
        send(head, answer);
        return;
    }
    for_each_job (job) {
        for_each_machine (machine, job) {
            if (machine->is_dead_to_gcs)
                strv_addf(&answer.activity.dead_nodes, "%u/%s", job->id, machine->name);
        }
    }
    answer.activity.error = world.cannot_tell_work ? "Ray's answer is garbled" : NULL;
    answer.activity.has_dashboard_died = world.has_dashboard_died;
    answer.activity.is_busy = HEAD->question.ask.about_work && world.now < world.work_until;
    if (world.now < world.submitted_until)
        strv_add(&answer.activity.running_jobs, "raysubmit_1");
    else if (world.submitted_job_fails)
        strv_add(&answer.activity.failed_jobs, "raysubmit_1");
    send(head, answer);
}

/* For a head that recovers. */
void ray_lose_daemon(const char *name)
{
    if (strcmp(name, DAEMON_GCS) == 0)
        world.gcs.is_dead = true;
    else
        HEAD->is_dead_to_gcs = true;
    send(HEAD,
         (struct message){MESSAGE_DAEMON_DIED, .daemon_died = {name, .text = "it was killed"}});
}

static void drain_late(void *machine)
{
    load_drain(machine, &((struct machine *)machine)->drain_order);
}

static void restart_daemon(void *name)
{
    if (HEAD->has_defect[START_HANGS])
        return;
    if (strcmp(name, DAEMON_GCS) == 0)
        world.gcs.is_dead = false;
    else
        HEAD->is_dead_to_gcs = false;
    send(HEAD, (struct message){MESSAGE_DAEMON_RESTARTED, .daemon_restarted.name = name});
}

static void report_work(void *machine)
{
    link_send(&((struct machine *)machine)->socket, (struct message){.type = MESSAGE_WORK});
}

void ray_on_order(struct machine *machine, const struct message *order)
{
    struct process *ray = &machine->ray;

    if (order->type == MESSAGE_START) {
        machine->is_patient = order->start.slow;
        after(draw_delay(SECONDS(3)), ray, machine == HEAD ? start_gcs : finish_starting, machine);
    } else if (order->type == MESSAGE_START_SERVICES) {
        after(draw_delay(SECONDS(8)), ray, start_services, machine);
    } else if (order->type == MESSAGE_RESTART_DAEMON) {
        after(draw_delay(SECONDS(10)), ray, restart_daemon, (char *)order->restart_daemon.name);
    } else if (order->type == MESSAGE_DRAIN_NODE && process_runs(ray)) {
        load_drain(machine, order);
    } else if (order->type == MESSAGE_DRAIN_NODE) {
        machine->drain_order = *order;
        after(0, ray, drain_late, machine);
    } else if (order->type == MESSAGE_ASK_LOAD) {
        world.load_serial = order->ask_load.serial;
        after(draw_delay(200), ray, load_report, machine);
    } else if (order->type == MESSAGE_ASK_WORK) {
        after(process_runs(&world.gcs) ? draw_delay(300) : SECONDS(10), ray, report_work, machine);
    } else if (order->type == MESSAGE_ASK) {
        machine->question = *order;
        after(process_runs(&world.gcs) ? draw_delay(200) : SECONDS(5), ray, report_activity,
              machine);
    }
}

static void be_dead_to_gcs(void *machine)
{
    crash_with(machine, "the raylet was marked as dead");
}

static void declare_dead(void *context)
{
    struct machine *machine = context;

    if (machine->has_raylet && (machine->socket.is_cut || !process_runs(&machine->ray))) {
        machine->is_dead_to_gcs = true;
        after(0, &machine->ray, be_dead_to_gcs, machine);
    }
}

void ray_lose_touch(struct machine *machine, int64_t duration)
{
    if (duration > SECONDS(RAY_PATIENCE_S) && machine != HEAD)
        after(SECONDS(RAY_PATIENCE_S), NULL, declare_dead, machine);
}

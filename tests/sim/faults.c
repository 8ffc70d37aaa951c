/* What can go wrong. Each fault also records what it may cost, so that the checks can tell a loss
 * that it explains from one that sray caused. sray must ride out one mishap on a node, such as a
 * short cut. Two, or anything worse, may cost the node. */
#include <signal.h>
#include <string.h>

#include "world.h"

enum {
    MISHAP = 1,
    HARM = 2,
    SHORT_MS = 20000,
    SIGNAL_SPREAD_MS = 300, /* within EXPLANATION_MS */
};

bool is_harmed(const struct machine *machine)
{
    return machine->mishaps >= HARM;
}

static void blame(struct machine *machine, int cost, const char *what, int64_t duration)
{
    if (duration > 0 && duration < FOREVER)
        trace("FAULT: %s %s for %.1f s", machine->name, what, (double)duration / 1000);
    else
        trace("FAULT: %s %s", machine->name, what);
    world.seen.faults = true;
    machine->mishaps += cost;
}

static int cost_of(int64_t duration)
{
    return duration <= SHORT_MS ? MISHAP : HARM;
}

/* For one that belongs to no node. */
void fault_of_cluster(const char *what, bool may_fail)
{
    trace("FAULT: %s", what);
    world.seen.faults = true;
    OWN_JOB->may_fail |= may_fail;
}

void fault_defect(struct machine *machine, enum defect defect)
{
#define DEFECT_NAME(name) #name,
    static const char *const names[] = {DEFECTS(DEFECT_NAME)};
    bool is_mild = defect == CALLS_LATE || defect == IS_SLOW || defect == SERVICES_HANG ||
                   defect == LOGS_FAIL || defect == WARNS ||
                   (defect == LACKS_FIRST_NETWORK && world.core.state == CLUSTER_GATHERING &&
                    machine->job == OWN_JOB);
    bool has_network_defect = defect == LACKS_NETWORK || defect == LACKS_FIRST_NETWORK;

    blame(machine, is_mild ? MISHAP : HARM, names[defect], 0);
    machine->has_defect[defect] = true;
    /* min-nodes does not cover these. */
    OWN_JOB->may_fail |=
        defect == EXPOSES_TOKEN || (has_network_defect && !is_mild && machine->job == OWN_JOB);
}

void fault_kill_agent(struct machine *machine)
{
    blame(machine, HARM, "has its agent killed", 0);
    agent_kill(machine);
}

void fault_kill_raylet(struct machine *machine)
{
    bool is_restarted = machine != HEAD && world.seen.ready && machine->has_raylet;
    int kills = ++machine->raylet_kills;

    /* All the restarts that the manual promises count as one mishap. */
    blame(machine,
          !is_restarted || kills > RESTARTS_MAX ? HARM
          : kills == 1                          ? MISHAP
                                                : 0,
          "has its raylet killed", 0);
    ray_crash(machine, (struct message){MESSAGE_FAILED, .failed.text = "the raylet was killed"});
}

void fault_kill_daemon(const char *name)
{
    bool is_dead = strcmp(name, DAEMON_GCS) == 0 ? world.gcs.is_dead : HEAD->is_dead_to_gcs;

    if (!HEAD->has_raylet || is_dead || !process_runs(&HEAD->ray))
        return;

    /* A warning before a requeue may overtake it. */
    bool is_restarted = world.seen.ready && ++world.seen.recoveries <= RESTARTS_MAX &&
                        !world.core.config.requeue_ms;
    blame(HEAD, !is_restarted ? HARM : world.seen.recoveries == 1 ? MISHAP : 0, name, 0);
    ray_lose_daemon(name);
}

static void take_sigkill(void *machine)
{
    agent_kill(machine);
}

static void take_sigterm(void *context)
{
    struct machine *machine = context;

    if (machine->job->options.outlives_sigterm && machine->has_raylet &&
        machine->state == AGENT_RUNS_RAY) {
        link_send(
            &machine->socket,
            (struct message){MESSAGE_SIGNALLED, .signalled.had_client = clients_any_runs(machine)});
        if (machine->job->is_cancelled || machine->is_taken_by_slurm)
            after(draw_delay(SECONDS(30)), &machine->agent, take_sigkill, machine);
    } else if (machine->socket.peer)
        agent_take(machine, INPUT_SIGTERM);
    else
        agent_kill(machine);
}

/* The SIGTERM that starts a grace time reaches only the job's steps. */
void fault_preempt(struct machine *machine)
{
    blame(machine, HARM, "gets SIGTERM", 0);
    after(draw_delay(SIGNAL_SPREAD_MS), &machine->agent, take_sigterm, machine);
}

void fault_freeze_node(struct machine *machine, int64_t duration)
{
    blame(machine, cost_of(duration), "is frozen", duration);
    process_freeze(&machine->agent, duration);
    process_freeze(&machine->ray, duration);
    ray_lose_touch(machine, duration);
}

void fault_cut(struct machine *machine, int64_t duration)
{
    blame(machine, cost_of(duration), "is cut off", duration);
    link_cut(&machine->server_socket, duration);
    ray_lose_touch(machine, duration);
}

/* What its agent says is then old when it arrives. */
void fault_congest(struct machine *machine)
{
    blame(machine, machine->server_socket.is_congested ? 0 : MISHAP, "has a congested link", 0);
    machine->server_socket.is_congested = true;
}

void fault_freeze_gcs(int64_t duration)
{
    blame(HEAD, cost_of(duration), "has its GCS frozen", duration);
    process_freeze(&world.gcs, duration);
}

void fault_freeze_ray(struct machine *machine, int64_t duration)
{
    blame(machine, cost_of(duration), "has its Ray frozen", duration);
    process_freeze(&machine->ray, duration);
    ray_lose_touch(machine, duration);
}

/* `scontrol update NumNodes=` never takes the first node. */
void fault_shrink(struct job *job, size_t nodes)
{
    for (struct machine *machine = job->machines + nodes;
         machine < job->machines + job->options.nodes; machine++) {
        machine->is_only_taken |= machine->mishaps == 0;
        blame(machine, HARM, "is taken from its job", 0);
        machine->is_taken_by_slurm = true;
        after(draw_delay(SIGNAL_SPREAD_MS), &machine->agent, take_sigterm, machine);
    }
}

static void end_after_signal(void *job)
{
    command_end(job, one_in(2) ? -SIGTERM : 0);
}

static void signal_leader(void *context)
{
    struct job *job = context;

    job->was_signalled = !job->is_exiting;
    leader_step(job, (struct event){EVENT_ENDING_SIGNAL, .number = SIGTERM});
    after(5 + draw_delay(SECONDS(20)), &job->leader, end_after_signal, job);
}

/* `scancel`, or the time limit. It is no failure, though agents may get the signal first. */
void fault_cancel(struct job *job)
{
    trace("job %u is cancelled", job->id);
    job->is_cancelled = job->may_leave = true;
    world.seen.faults |= job != OWN_JOB;
    after(draw_delay(SIGNAL_SPREAD_MS), &job->leader, signal_leader, job);
    for_each_machine (machine, job) {
        job->may_fail |= machine->mishaps > 0; /* its report may come too late to be explained */
        after(draw_delay(SIGNAL_SPREAD_MS), &machine->agent, take_sigterm, machine);
    }
}

static void end_grace(void *context)
{
    struct job *job = context;

    if (!job->has_exited && !job->is_cancelled)
        fault_cancel(job);
}

void fault_preempt_job(struct job *job, int64_t grace)
{
    if (job->grace_end || job->has_asked_grace) /* it has lost Ray already, to another signal */
        return;
    trace("job %u is preempted, with a grace time of %d s", job->id, (int)(grace / 1000));
    job->grace_end = world.now + grace;
    for_each_machine (machine, job)
        fault_preempt(machine);
    after(grace, NULL, end_grace, job);
}

void fault_kill_leader(struct job *job)
{
    fault_of_cluster("a joined job's leader is killed", false);
    job->may_leave = job->has_exited = true;
    process_kill(&job->leader);
    link_close(&job->socket);
}

void fault_cut_leader(struct job *job, int64_t duration)
{
    fault_of_cluster("a joined job's leader is cut off", false);
    job->may_fail = job->may_leave = true;
    link_cut(&job->server_socket, duration);
}

/* The other jobs run on, so they may give up on this one. */
void fault_suspend_job(struct job *job, int64_t duration)
{
    trace("FAULT: job %u alone is suspended for %d s", job->id, (int)(duration / 1000));
    world.seen.faults = true;
    process_freeze(&job->leader, duration);
    process_freeze(&job->command, duration);
    for_each_machine (machine, job) {
        process_freeze(&machine->agent, duration);
        process_freeze(&machine->ray, duration);
        machine->mishaps += job == OWN_JOB ? 0 : HARM;
    }
    for_each_job (other) {
        if (other != OWN_JOB && (other == job || job == OWN_JOB))
            other->may_fail = other->may_leave = true;
    }
}

/* The clock jumps, and nothing else happens. This is no fault, and must leave no mark. */
void suspend_all(int64_t duration)
{
    trace("everything is suspended for %d s", (int)(duration / 1000));
    world.suspended += duration;
}

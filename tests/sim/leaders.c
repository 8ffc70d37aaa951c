/* What the supervisor and a joined job's leader both do. Like the real server, each steps its core
 * as soon as an event happens, and carries out the actions a moment later, in order. */
#include <signal.h>
#include <stdlib.h>

#include "world.h"

struct world world;

static int64_t clock_now(void)
{
    return SECONDS(1) + world.now + world.suspended;
}

struct job *job_add(const struct options *options)
{
    struct job *job = &world.jobs[world.job_count];

    *job = (struct job){.id = OWN_JOB_ID + world.job_count++, .options = *options};
    trace("job %u starts: nodes=%zu min-nodes=%zu idle-timeout=%d, with %s", job->id,
          options->nodes, options->minimum, options->idle_timeout_s,
          options->is_interactive ? "a shell"
          : options->has_command  ? "a command"
                                  : "no command");
    job->machines = allocate(options->nodes * sizeof(*job->machines));
    for_each_machine (machine, job) {
        *machine = (struct machine){.job = job, .ray.is_dead = true};
        machine->has = (struct resources){draw(1, 64), draw(0, 8), draw(1, 64) << 30, 1 << 30};
        (void)snprintf(machine->name, sizeof(machine->name), "%c%d", /* it fits */
                       (int)('a' + (job - world.jobs)), (int)(machine - job->machines));
    }
    if (options->time_limit_s)
        slurm_set_time_limit(job, SECONDS(options->time_limit_s));
    return job;
}

void world_start(const struct options *options, struct config config)
{
    config.name = "100";
    config.has_token = true;
    config.has_command = options->has_command;
    config.is_interactive = options->is_interactive;
    config.starts_at_once |= !options->has_command;
    config.time_left_ms = SECONDS(options->time_limit_s);
    config.pool_job_name = "ray-100-x";
    config.pool_output = "ray-100-pools.out";
    world.core.config = config;
    world.gcs.is_dead = true;
    supervisor_take_offer(job_add(options));
    agents_start(OWN_JOB);
}

void world_clear(void)
{
    for_each_job (job) {
        for (struct action action; actions_take(&job->actions, &action);)
            free(action.text);
        for_each_machine (machine, job) {
            link_drop_packets(&machine->socket);
            link_drop_packets(&machine->server_socket);
        }
        link_drop_packets(&job->socket);
        link_drop_packets(&job->server_socket);
        joined_job_clear(&job->core);
        free(job->machines);
    }
    core_clear(&world.core);
    schedule_clear();
    free(world.broken);
    world = (struct world){0};
}

void command_end(struct job *job, int64_t status)
{
    if (!job->command_runs)
        return;
    job->command_runs = false;
    job->command_status = job->was_cut_short ? 0 : status;
    process_kill(&job->command);
    leader_step(job, (struct event){EVENT_COMMAND_ENDED, .number = status});
}

static void run_next_line(void *context)
{
    struct job *job = context;

    job->is_at_next_line = true;
    if (!job->is_held && !job->was_cut_short && job->command_runs) {
        require(world.seen.faults || world.seen.stop_request || world.seen.idle ||
                    job->is_cancelled || world.suspended,
                "a script goes on with the partial results of a driver that was warned");
        command_end(job, 0);
    }
}

void command_go_on(struct job *job)
{
    after(0, &job->leader, run_next_line, job);
}

static void end_by_sigterm(void *job)
{
    command_end(job, -SIGTERM);
}

static void end_by_sigkill(void *job)
{
    command_end(job, -SIGKILL);
}

static void exit_leader(struct job *job, int64_t status)
{
    job->has_exited = true;
    job->status = status;
    process_kill(&job->leader);
    link_close(&job->socket);
}

static void tell_grace(void *context)
{
    struct job *job = context;
    int64_t left = job->grace_end > world.now ? job->grace_end - world.now : 0;

    leader_step(job, (struct event){EVENT_GRACE_KNOWN, .number = job->grace_end ? left : -1});
}

static void carry_out(struct job *job, const struct action *action)
{
    job->has_asked_grace |= action->type == ACTION_ASK_GRACE;
    if (action->type == ACTION_ASK_GRACE && !world.is_slurm_down)
        after(draw_delay(SECONDS(2)), &job->leader, tell_grace, job);
    if (action->type == ACTION_HOLD_COMMAND || action->type == ACTION_RESUME_COMMAND)
        job->is_held = action->type == ACTION_HOLD_COMMAND;
    if (action->type == ACTION_RESUME_COMMAND && job->is_at_next_line)
        command_go_on(job);
    if (action->type == ACTION_END_COMMAND && !job->options.ignores_sigterm)
        after(draw_delay(SECONDS(5)), &job->command, end_by_sigterm, job);
    else if (action->type == ACTION_KILL_COMMAND)
        after(draw_delay(100), &job->command, end_by_sigkill, job);
    else if (action->type == ACTION_RUN_COMMAND || action->type == ACTION_PRINT_PLAN)
        job->command_runs = true;
    else if (action->type == ACTION_EXIT)
        exit_leader(job, action->number);

    if (job == OWN_JOB)
        supervisor_carry_out(action);
    else
        joined_job_carry_out(job, action);
}

static void carry_out_all(void *context)
{
    struct job *job = context;

    for (struct action action; actions_take(&job->actions, &action); free(action.text))
        carry_out(job, &action);
    job->actions_checked = 0;
}

static int64_t time_to_deadline(const struct job *job)
{
    int64_t deadline =
        job == OWN_JOB ? core_deadline(&world.core) : joined_job_deadline(&job->core);

    return deadline > clock_now() ? deadline - clock_now() : 0;
}

static void on_timer(void *context);

static void set_timer(struct job *job)
{
    int64_t delay = time_to_deadline(job);

    if (job->tick_at && job->tick_at <= world.now + delay)
        return;
    job->tick_at = world.now + delay;
    after(delay, &job->leader, on_timer, job);
}

static void on_timer(void *context)
{
    struct job *job = context;

    if (!job->tick_at || job->tick_at > world.now) /* an earlier timer took this one's place */
        return;
    job->tick_at = 0;
    if (time_to_deadline(job) > 0) {
        set_timer(job);
        return;
    }
    job->ticks_at_once = job->ticked_at == world.now ? job->ticks_at_once + 1 : 0;
    job->ticked_at = world.now;
    require(job->ticks_at_once < 100, "a core asks for ticks without end");
    leader_step(job, (struct event){.type = EVENT_TICK});
}

void leader_step(struct job *job, struct event event)
{
    struct actions *actions = &job->actions;
    bool had_actions = actions->count > 0;

    if (job->leader.is_dead || job->is_exiting)
        return;
    event.time = clock_now();
    world.steps++;
    trace_event(job, &event);
    if (job == OWN_JOB) {
        check_event(&event);
        elastic_check_event(&event);
        core_step(&world.core, &event, actions);
    } else {
        joined_job_step(&job->core, &event, actions);
    }
    for (; job->actions_checked < actions->count; job->actions_checked++) {
        trace_action(job, &actions->items[job->actions_checked]);
        check_action(job, &actions->items[job->actions_checked]);
    }
    if (job == OWN_JOB)
        check_state();
    if (!had_actions && actions->count > 0)
        after(draw_delay(5), &job->leader, carry_out_all, job);
    if (!job->is_exiting)
        set_timer(job);
}

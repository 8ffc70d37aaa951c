#include "server/leader.h"

#include <stdlib.h>

#include "slurm/squeue.h"
#include "util/clock.h"
#include "util/message.h"

void leader_post(struct leader *leader, struct event event)
{
    event.time = clock_ms();
    leader->core->step(leader, &event);
}

static void on_command_event(void *leader, enum event_type type, int64_t number)
{
    leader_post(leader, (struct event){type, .number = number});
}

void leader_prepare(struct leader *leader, const struct plan *plan, const struct leader_core *core)
{
    *leader = (struct leader){.plan = plan, .core = core};
    user_command_prepare(&leader->command, plan, on_command_event, leader);
    if (keys_own())
        keys_share();
}

static void on_tick(void *leader)
{
    leader_post(leader, (struct event){.type = EVENT_TICK});
}

/* A tick that comes early does no harm, and moving a timer for each event would cost. */
static void ask_for_tick(struct leader *leader)
{
    int64_t deadline = leader->core->deadline(leader);

    if (!leader->tick.deadline || deadline < leader->tick.deadline)
        timer_start(&leader->tick, deadline - clock_ms(), on_tick, leader);
}

static void on_jobs_listed(void *context, const struct listed_job *jobs, int64_t count)
{
    struct leader *leader = context;
    int64_t grace_ms = -1;

    for (int64_t i = 0; i < count; i++) {
        if (jobs[i].id == leader->plan->job && jobs[i].state == LISTED_RUNNING &&
            jobs[i].is_preempted)
            grace_ms = jobs[i].left_ms > 0 ? jobs[i].left_ms : 0;
    }
    leader_post(leader, (struct event){EVENT_GRACE_KNOWN, .number = grace_ms});
}

static void carry_out(struct leader *leader, struct action *action)
{
    switch (action->type) {
    case ACTION_SAY:
        say("%s", action->text);
        leader->core->carry_out(leader, action);
        break;
    case ACTION_HOLD_COMMAND:
        user_command_hold(&leader->command);
        break;
    case ACTION_RESUME_COMMAND:
        user_command_resume(&leader->command);
        break;
    case ACTION_END_COMMAND:
        user_command_end(&leader->command);
        break;
    case ACTION_KILL_COMMAND:
        user_command_kill(&leader->command);
        break;
    case ACTION_ASK_GRACE:
        squeue_list_jobs(NULL, on_jobs_listed, leader);
        break;
    case ACTION_EXIT:
        leader->core->carry_out(leader, action);
        timer_stop(&leader->tick);
        user_command_leave_container(&leader->command);
        agent_steps_finish(&leader->steps);
        user_command_exit(&leader->command, action->number);
    default:
        leader->core->carry_out(leader, action);
    }
}

void leader_run(struct leader *leader)
{
    for (;; loop_step()) {
        for (struct action action; actions_take(&leader->actions, &action); free(action.text))
            carry_out(leader, &action);
        ask_for_tick(leader);
    }
}

void leader_greet(struct leader *leader, int fd, json_t *forward,
                  const struct channel_handler *handler)
{
    const struct plan *plan = leader->plan;

    channel_send(channel_open(fd, ROLE_SERVER, plan->job, handler, leader),
                 &(struct message){MESSAGE_GREETING,
                                   .greeting = {PROTOCOL, plan->job, plan->step, forward}});
}

struct limit limit_from(const json_t *settings, enum option_id id)
{
    return (struct limit){setting_seconds(settings, id) * 1000, setting(settings, id)};
}

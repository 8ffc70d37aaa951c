#include "core/command.h"

enum {
    ENDING_SPREAD_MS = 5000, /* for a signal to reach every node */
    KILL_AFTER_MS = 10000,
    SLURM_PATIENCE_MS = 60000,
    OVERDUE_PATIENCE_MS = 300000, /* Slurm looks at jobs' end times only now and then */
};

void command_run(struct command *command, struct actions *out)
{
    command->runs = true;
    actions_add(out, ACTION_RUN_COMMAND, 0);
}

static void set_grace(struct command *command, enum grace_state state, int64_t deadline)
{
    command->grace = state;
    command->grace_deadline = deadline;
}

static void on_grace_known(struct command *command, int64_t left_ms, const struct run_time *time)
{
    command->grace_end = time->now + left_ms;
    set_grace(command, left_ms < 0 ? GRACE_OVER : GRACE_UNUSED, 0);
}

/* A command that got the signal itself has ended as it would without sray. */
static void advance_grace(struct command *command, const struct run_time *time, struct actions *out)
{
    if (command->grace == GRACE_SUSPECTED && command->is_over && !command->signal_at) {
        set_grace(command, GRACE_ASKED, time->now + SLURM_PATIENCE_MS);
        actions_add(out, ACTION_ASK_GRACE, 0);
    } else if (command->grace == GRACE_UNUSED && (command->lacks_ray || command->is_cut_short) &&
               !command->signal_at) {
        set_grace(command, GRACE_AWAITED, command->grace_end + OVERDUE_PATIENCE_MS);
        actions_say(out, "the job is being preempted, and its work has ended without Ray; "
                         "waiting for Slurm to end or requeue it");
    } else if (command->grace_deadline &&
               (command->signal_at || is_due(time, command->grace_deadline))) {
        set_grace(command, GRACE_OVER, 0);
    }
}

void command_lose_ray(struct command *command, bool had_client, const struct run_time *time,
                      struct actions *out)
{
    command->lacks_ray |= had_client;
    if (command->grace == GRACE_UNSUSPECTED)
        command->grace = GRACE_SUSPECTED;
    advance_grace(command, time, out);
}

bool command_is_finished(const struct command *command)
{
    return !command->runs && !command->grace_deadline;
}

int64_t command_deadline(const struct command *command)
{
    return sooner(command->deadline, command->grace_deadline);
}

void command_step(struct command *command, const struct event *event, const struct run_time *time,
                  struct actions *out)
{
    if (event->type == EVENT_COMMAND_ENDED) {
        command->runs = false;
        command->is_over = true;
        command->deadline = 0;
        command->status = command->is_cut_short ? 0 : event->number;
    } else if (event->type == EVENT_ENDING_SIGNAL) {
        command->signal_at = time->now;
        command->is_over |= !command->runs;
        if (!command->runs && command->status == 0)
            command->status = -event->number;
    } else if (event->type == EVENT_GRACE_KNOWN && command->grace == GRACE_ASKED) {
        on_grace_known(command, event->number, time);
    }
    advance_grace(command, time, out);
    if (is_due(time, command->deadline)) {
        actions_add(out, command->is_cut_short ? ACTION_KILL_COMMAND : ACTION_END_COMMAND, 0);
        command->deadline = command->is_cut_short ? 0 : time->now + KILL_AFTER_MS;
        command->is_cut_short = true;
    }
}

void command_cut_short(struct command *command, const struct run_time *time, int64_t grace_ms)
{
    if (command->runs && !command->is_cut_short)
        command->deadline = sooner(command->deadline, time->now + grace_ms);
}

bool command_is_being_ended(const struct command *command, const struct run_time *time)
{
    return command->signal_at && time->now - command->signal_at < ENDING_SPREAD_MS;
}

int64_t command_exit_status(const struct command *command, bool has_cluster_failed)
{
    bool matters = has_cluster_failed && command->grace != GRACE_UNUSED;

    return matters && command->status == 0 ? STATUS_CLUSTER_FAILED : command->status;
}

#include "core/command.h"

enum {
    ENDING_SPREAD_MS = 5000, /* for a signal to reach every node */
    KILL_AFTER_MS = 10000,
};

void command_run(struct command *command, struct actions *out)
{
    command->runs = true;
    actions_add(out, ACTION_RUN_COMMAND, 0);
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
    }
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
    return has_cluster_failed && command->status == 0 ? STATUS_CLUSTER_FAILED : command->status;
}

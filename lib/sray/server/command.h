/* The user's command: starting it, passing signals to it, and ending as it did. */
#ifndef SRAY_SERVER_COMMAND_H
#define SRAY_SERVER_COMMAND_H

#include "agent/cleanup.h"
#include "server/plan.h"
#include "util/loop.h"

enum {
    /* When a job is cancelled, nodes can die this long before the leader's own signal arrives. */
    EXPLANATION_MS = 400,
    FAILURE_GRACE_MS = 10000, /* for a driver to report its own error */
};

struct command {
    const struct plan *plan;
    struct child child;
    int status; /* as from wait: the command's, or the signal that came while none ran */
    bool is_cut_short;
    int64_t ending_signal_at;
    int signal_probe;
    sigset_t to_pass_on;
    struct timer passing, deadline;
    struct cleanup cleanup;
    int folder_lock;
    char *folder;
    loop_fn *on_over;
    void *context;
};

/* Takes over the process's signals. `on_over` runs when the command ends, or when a signal asks
 * the leader to end while no command runs. */
void command_prepare(struct command *command, const struct plan *plan, loop_fn *on_over,
                     void *context);

/* Holds the cluster's folder on this node until command_finish. Dies on failure. */
void command_open_folder(struct command *command, const char *folder, const char *token);

/* The environment that leads to the cluster, whose `status` has its nodes; `here` has the
 * variables for this node. Writes the hostfile. */
struct strv command_environment(const struct command *command, const json_t *status,
                                const struct strv *here);

void command_start(struct command *command, const struct strv *env);

/* After `grace_ms`, in which it may end by itself, ends it and all that it started. */
void command_cut_short(struct command *command, int64_t grace_ms);

/* For when Slurm has ended Ray: the command may have a grace time to use, up to idle-timeout. */
void command_leave_to_slurm(struct command *command);

static inline bool command_runs(const struct command *command)
{
    return command->child.pid != 0;
}

/* Whether a signal to end the job has just come, which explains any loss around it. */
bool command_is_being_ended(const struct command *command);

/* Whether it ended badly of its own accord. */
bool command_failed(const struct command *command);

_Noreturn void command_finish(struct command *command, bool cluster_failed);

#endif

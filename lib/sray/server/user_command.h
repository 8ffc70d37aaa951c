/* The process of the user's command: starting it, passing signals to it, and ending as it did.
 * core/command.c decides when. */
#ifndef SRAY_SERVER_USER_COMMAND_H
#define SRAY_SERVER_USER_COMMAND_H

#include "agent/cleanup.h"
#include "core/events.h"
#include "server/plan.h"
#include "util/loop.h"

/* For COMMAND_ENDED and ENDING_SIGNAL. */
typedef void command_event_fn(void *context, enum event_type type, int64_t number);

struct user_command {
    const struct plan *plan;
    json_t *container; /* agent/container_entry.h, once the command is in it */
    int container_pipe;
    struct child child;
    bool is_cut_short;
    int signal_probe;
    sigset_t to_pass_on;
    struct timer passing;
    struct cleanup cleanup;
    int folder_lock;
    char *folder;
    command_event_fn *on_event;
    void *context;
};

/* Takes over the process's signals. */
void user_command_prepare(struct user_command *command, const struct plan *plan,
                          command_event_fn *on_event, void *context);

/* Holds the cluster's folder on this node until user_command_exit. Dies on failure. */
void user_command_open_folder(struct user_command *command, const char *folder, const char *token);

/* The environment that leads to the cluster, whose `status` has its nodes; `here` has the
 * variables for this node. Writes the hostfile. */
struct strv user_command_environment(const struct user_command *command, const json_t *status,
                                     const struct strv *here);

void user_command_start(struct user_command *command, const json_t *status,
                        const struct strv *here);

/* Stops each of its processes that waits for an srun. Those that wait for a driver on this node are
 * left to ray/draining.py, which knows the drivers. */
void user_command_hold(const struct user_command *command);
void user_command_resume(const struct user_command *command);

/* Both signal it and all that it started. */
void user_command_end(struct user_command *command);
void user_command_kill(const struct user_command *command);

/* Ends this process, with a status as core/events.h has them. */
_Noreturn void user_command_exit(struct user_command *command, int64_t status);

/* Lets the job's container end, and waits until it has. */
void user_command_leave_container(struct user_command *command);

#endif

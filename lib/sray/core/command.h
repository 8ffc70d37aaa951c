/* The user's command, as a supervisor and a joined job both see it. */
#ifndef SRAY_CORE_COMMAND_H
#define SRAY_CORE_COMMAND_H

#include "core/events.h"
#include "core/run_time.h"

enum {
    STATUS_CLUSTER_FAILED = 125,
    /* When a job is cancelled, nodes can die this long before the leader's own signal arrives. */
    EXPLANATION_MS = 400,
    FAILURE_GRACE_MS = 10000, /* for a driver to report its own error */
};

/* A preemption's grace time starts with SIGTERM to the job's steps, which ends Ray and not a batch
 * script. If the script then ends for want of Ray, Slurm would not requeue the job, so the leader
 * stays until Slurm ends it. */
enum grace_state {
    GRACE_UNSUSPECTED,
    GRACE_SUSPECTED, /* Slurm has ended Ray */
    GRACE_ASKED,
    GRACE_UNUSED, /* it runs, but the command is not known to have needed Ray */
    GRACE_AWAITED,
    GRACE_OVER, /* or there was none */
};

struct command {
    bool runs;
    bool is_over; /* it has ended, or a signal asked the leader to end while none ran */
    bool is_cut_short;
    int64_t status;    /* its own, or that signal's */
    int64_t deadline;  /* to end it, and then to kill it */
    int64_t signal_at; /* of the last that asked the job to end */
    enum grace_state grace;
    int64_t grace_end, grace_deadline;
    bool lacks_ray; /* it had a client when Slurm ended Ray, or has had one since */
};

void command_run(struct command *command, struct actions *out);

/* Takes COMMAND_ENDED, ENDING_SIGNAL and GRACE_KNOWN, and looks at its deadlines after any event.
 */
void command_step(struct command *command, const struct event *event, const struct run_time *time,
                  struct actions *out);

int64_t command_deadline(const struct command *command);

/* Slurm's SIGTERM has reached an agent of this job. */
void command_lose_ray(struct command *command, bool had_client, const struct run_time *time,
                      struct actions *out);

/* Whether the leader may exit, as far as the command goes. */
bool command_is_finished(const struct command *command);

/* After `grace_ms`, in which it may end by itself, ends it and all that it started. */
void command_cut_short(struct command *command, const struct run_time *time, int64_t grace_ms);

/* Whether a signal to end the job has just come, which explains any loss around it. */
bool command_is_being_ended(const struct command *command, const struct run_time *time);

/* The leader's own status; see EXIT STATUS in sray(1). */
int64_t command_exit_status(const struct command *command, bool has_cluster_failed);

#endif

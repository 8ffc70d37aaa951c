/* The decisions of a leader whose job or step lends its nodes to another's cluster. It takes the
 * events PEER_SAID and PEER_GONE, of the supervisor, and those of the command. */
#ifndef SRAY_CORE_JOINED_JOB_H
#define SRAY_CORE_JOINED_JOB_H

#include "core/command.h"

enum joined_job_state {
    JOB_ASKING,   /* it has sent JOIN */
    JOB_ADMITTED, /* its agents start */
    JOB_JOINED,   /* its command runs, if it has one */
    JOB_LEAVING,  /* it has sent LEAVE */
    JOB_LEFT,     /* its command may still run */
    JOB_EXITED,
};

/* It starts with the first six fields set, and the rest zeroed. */
struct joined_job {
    uint32_t host_job;
    bool has_command, is_interactive;
    struct limit start_timeout, idle_timeout;
    bool is_of_pool; /* then its output is only for what goes wrong */

    enum joined_job_state state;
    struct run_time time;
    struct command command;
    int64_t deadline;   /* for the supervisor's answer */
    int64_t verdict_at; /* on `failure`, unless a signal explains it first */
    char *failure;
    bool has_failed, is_ended_by_slurm, wants_to_leave;
};

void joined_job_step(struct joined_job *job, const struct event *event, struct actions *out);
int64_t joined_job_deadline(const struct joined_job *job);
void joined_job_clear(struct joined_job *job);

#endif

/* The server around a joined job's core, and the supervisor's end of its link. */
#include "world.h"

static void on_supervisor_message(void *job, const struct message *message)
{
    leader_step(job, (struct event){EVENT_PEER_SAID, .message = message});
}

static void on_supervisor_close(void *job, const char *why)
{
    (void)why;
    leader_step(job, (struct event){.type = EVENT_PEER_GONE});
}

static void on_job_message(void *context, const struct message *message)
{
    struct job *job = context;

    if (message->type == MESSAGE_JOIN)
        supervisor_take_offer(job);
    else
        supervisor_step(
            (struct event){EVENT_PEER_SAID, .id = job->allocation_id, .message = message});
}

static void on_job_close(void *context, const char *why)
{
    struct job *job = context;

    (void)why;
    if (job->has_asked)
        supervisor_step((struct event){EVENT_PEER_GONE, .id = job->allocation_id});
}

void joined_job_run(struct job *job)
{
    const struct options *options = &job->options;

    job->core = (struct joined_job){.host_job = OWN_JOB_ID,
                                    .has_command = options->has_command,
                                    .is_interactive = options->is_interactive,
                                    .start_timeout = {SECONDS(options->start_timeout_s), ""},
                                    .idle_timeout = {SECONDS(options->idle_timeout_s), ""},
                                    .is_of_pool = job->pool != NULL};
    job->socket =
        (struct socket){&job->leader, job, on_supervisor_message, .on_close = on_supervisor_close};
    job->server_socket =
        (struct socket){&OWN_JOB->leader, job, on_job_message, .on_close = on_job_close};
    link_open(&job->socket, &job->server_socket);
    link_send(&job->socket, (struct message){.type = MESSAGE_JOIN});
    leader_step(job, (struct event){.type = EVENT_TICK});
}

struct job *joined_job_start(const struct options *options)
{
    struct job *job = job_add(options);

    world.join_count++;
    joined_job_run(job);
    return job;
}

void joined_job_carry_out(struct job *job, const struct action *action)
{
    if (action->type == ACTION_TELL)
        link_send(&job->socket, action->message);
    else if (action->type == ACTION_START_AGENTS)
        agents_start(job);
}

#include "core/joined_job.h"

#include <stdlib.h>

/* The supervisor has its own deadlines for each stage, so this one meets only a frozen one. */
enum {
    STAGES_OF_A_START = 4
};

static void enter(struct joined_job *job, enum joined_job_state state)
{
    int64_t stages = state < JOB_JOINED ? STAGES_OF_A_START : state == JOB_LEAVING;

    job->state = state;
    job->deadline = stages ? job->time.now + stages * job->start_timeout.ms : 0;
}

/* Not at once: if the job is being cancelled, the signal that says so may be on its way. */
static void fail(struct joined_job *job, char *failure)
{
    if (job->failure || job->state >= JOB_LEAVING) {
        free(failure);
        return;
    }
    job->failure = failure;
    job->verdict_at = job->time.now + EXPLANATION_MS;
}

static void give_verdict(struct joined_job *job, struct actions *out)
{
    struct command *command = &job->command;

    job->verdict_at = 0;
    job->wants_to_leave = true;
    if (command_is_being_ended(command, &job->time))
        return;
    actions_say(out, "%s", job->failure);
    job->has_failed = true;
    if (job->is_ended_by_slurm && job->idle_timeout.ms > 0) /* it may have a grace time to use */
        command_cut_short(command, &job->time, job->idle_timeout.ms);
    else if (!job->is_ended_by_slurm && !job->is_interactive)
        command_cut_short(command, &job->time, job->state == JOB_LEFT ? 0 : FAILURE_GRACE_MS);
}

static void on_cluster_ended(struct joined_job *job, bool has_failed, struct actions *out)
{
    bool was_serving = !job->has_command && (job->state > JOB_ASKING || job->is_of_pool) &&
                       job->state < JOB_LEAVING;

    if (was_serving && (!has_failed || job->is_of_pool) && !job->failure) {
        if (!job->is_of_pool)
            actions_say(out, "the cluster of job %u has ended", job->host_job);
    } else {
        fail(job, format("the cluster of job %u has %s", job->host_job,
                         has_failed ? "failed; see that job's output" : "ended"));
    }
    enter(job, JOB_LEFT);
}

static void on_cluster_gone(struct joined_job *job, const char *why, struct actions *out)
{
    if (why)
        fail(job, format("lost touch with the cluster of job %u (%s)", job->host_job, why));
    on_cluster_ended(job, true, out);
}

static void on_message(struct joined_job *job, const struct message *message, struct actions *out)
{
    if (message->type == MESSAGE_ADMITTED && job->state == JOB_ASKING) {
        enter(job, JOB_ADMITTED);
        actions_add(out, ACTION_START_AGENTS, 0);
    } else if (message->type == MESSAGE_JOINED && job->state == JOB_ADMITTED && !job->failure) {
        enter(job, JOB_JOINED);
        if (!job->is_of_pool)
            actions_add(out, ACTION_ANNOUNCE, 0);
        if (job->has_command)
            command_run(&job->command, out);
    } else if (message->type == MESSAGE_WARNING) {
        actions_say(out, "%s", message->warning.text);
    } else if (message->type == MESSAGE_FAILED) {
        job->is_ended_by_slurm |= message->failed.by_slurm;
        fail(job, copy(message->failed.text));
    } else if (message->type == MESSAGE_RELEASE && job->state == JOB_JOINED) {
        actions_say(out, "leaving the cluster: %s", message->release.text);
        command_cut_short(&job->command, &job->time, 0);
        job->wants_to_leave = !job->command.runs;
    } else if (message->type == MESSAGE_ENDED) {
        if (message->ended.by_slurm)
            command_lose_ray(&job->command, message->ended.had_client, &job->time, out);
        on_cluster_ended(job, message->ended.failed, out);
    }
}

static void on_deadline(struct joined_job *job)
{
    fail(job,
         format("the cluster of job %u does not answer; it is frozen or suspended", job->host_job));
    enter(job, JOB_LEFT);
}

void joined_job_step(struct joined_job *job, const struct event *event, struct actions *out)
{
    bool is_first = job->time.now == 0;

    if (job->state == JOB_EXITED)
        return;
    run_time_advance(&job->time, event->time);
    if (is_first)
        enter(job, JOB_ASKING);
    /* Its later clients call the other job, so only a failure can show that it had one. */
    job->command.lacks_ray |= event->type == EVENT_COMMAND_ENDED && event->number != 0;
    command_step(&job->command, event, &job->time, out);
    if (event->type == EVENT_PEER_SAID && job->state < JOB_LEFT)
        on_message(job, event->message, out);
    else if (event->type == EVENT_PEER_GONE && job->state < JOB_LEFT)
        on_cluster_gone(job, event->text, out);

    if (is_due(&job->time, job->deadline))
        on_deadline(job);
    if (is_due(&job->time, job->verdict_at))
        give_verdict(job, out);
    if (job->state < JOB_LEAVING && (job->wants_to_leave || job->command.is_over)) {
        enter(job, JOB_LEAVING);
        actions_send(out, ACTION_TELL, 0, MESSAGE_LEAVE, NULL)->leave.logs =
            job->failure || job->command.status != 0;
    }
    if (job->state == JOB_LEFT && command_is_finished(&job->command) && !job->verdict_at) {
        enter(job, JOB_EXITED);
        actions_add(out, ACTION_EXIT, 0)->number =
            command_exit_status(&job->command, job->has_failed);
    }
}

int64_t joined_job_deadline(const struct joined_job *job)
{
    return run_time_next_tick(&job->time, sooner(command_deadline(&job->command),
                                                 sooner(job->deadline, job->verdict_at)));
}

void joined_job_clear(struct joined_job *job)
{
    free(job->failure);
}

/* When the nodes' use is sampled, and when the user is told of it. The server keeps the figures. */
#include "core/parts.h"

enum {
    SAMPLE_EVERY_MS = 5000,
    PAUSE_PER_NODE_MS = 100, /* so that the supervisor gets ten samples a second at most */
    LONGEST_PAUSE_MS = 60000,
    WRITE_EVERY_MS = 600000, /* a job that is killed outright then still leaves a report */
    WRITE_PATIENCE_MS = 30000,
    END_SLACK_MS = 5000, /* Slurm gives the job's end in whole seconds, and a little late */
};

static void sample(struct core *core)
{
    struct reporting *reporting = &core->reporting;
    int64_t pause = sooner(core->totals.nodes * PAUSE_PER_NODE_MS, LONGEST_PAUSE_MS);

    if (core->state < CLUSTER_WAITING || core->state >= CLUSTER_STOPPING) {
        reporting->sample_at = 0;
        return;
    }
    if (is_due(&core->time, reporting->sample_at))
        (void)poll_start(core, QUESTION_USAGE, NULL); /* nothing waits for it */
    if (reporting->sample_at <= core->time.now)
        reporting->sample_at = core->time.now + (pause > SAMPLE_EVERY_MS ? pause : SAMPLE_EVERY_MS);
}

/* A signal comes from outside, so nothing that follows it changes the outcome. */
static enum outcome outcome_of(const struct core *core)
{
    const struct command *command = &core->command;
    enum outcome before = core->reporting.outcome;
    int64_t end = own_allocation(core)->end;

    if (core->requeue.state >= REQUEUE_DUE || (before == OUTCOME_REQUEUED && command->signal_at))
        return OUTCOME_REQUEUED;
    if (before == OUTCOME_TIMEOUT || before == OUTCOME_INTERRUPTED)
        return before;
    if (core->is_ending && command_is_being_ended(command, &core->time))
        return end && core->time.now >= end - END_SLACK_MS ? OUTCOME_TIMEOUT : OUTCOME_INTERRUPTED;
    if (core->has_failed || (command->is_over && command->status != 0))
        return OUTCOME_FAILED;
    return core->state >= CLUSTER_STOPPING && !command->runs ? OUTCOME_COMPLETED : OUTCOME_RUNNING;
}

void reporting_on_written(struct core *core, const char *error)
{
    struct reporting *reporting = &core->reporting;

    if (error && !reporting->has_warned)
        actions_say(core->out, "warning: %s", error);
    reporting->has_warned = error != NULL;
    reporting->is_writing = false;
    reporting->write_deadline = 0;
}

/* At each piece of news, since SIGKILL can follow any of them. */
static void write_report(struct core *core, bool has_news)
{
    struct reporting *reporting = &core->reporting;

    if (has_news || !reporting->write_at)
        reporting->write_at = core->time.now + (has_news ? 0 : WRITE_EVERY_MS);
    if (is_due(&core->time, reporting->write_deadline)) {
        actions_say(core->out, "warning: the report may be missing or old, since its file system "
                               "does not answer");
        reporting->write_deadline = 0;
    }
    if (reporting->is_writing || !is_due(&core->time, reporting->write_at))
        return;
    reporting->write_at = core->time.now + WRITE_EVERY_MS;
    reporting->write_deadline = core->time.now + WRITE_PATIENCE_MS;
    reporting->is_writing = true;
    actions_add(core->out, ACTION_WRITE_REPORT, 0);
}

void reporting_advance(struct core *core)
{
    struct reporting *reporting = &core->reporting;
    enum outcome outcome = outcome_of(core);
    bool has_just_stopped = core->state == CLUSTER_STOPPED && !reporting->has_seen_stop;
    bool has_news = has_just_stopped || outcome != reporting->outcome;

    sample(core);
    reporting->outcome = outcome;
    reporting->has_seen_stop |= has_just_stopped;
    if (has_just_stopped && core->config.says_usage && core->has_been_ready &&
        core->time.now >= USAGE_LEAST_MS)
        actions_add(core->out, ACTION_SAY_USAGE, 0);
    if (core->config.writes_report)
        write_report(core, has_news);
}

int64_t reporting_deadline(const struct core *core)
{
    const struct reporting *reporting = &core->reporting;

    return sooner(reporting->sample_at,
                  reporting->is_writing ? reporting->write_deadline : reporting->write_at);
}

/* Whether Ray has work: for idle-timeout=, and for jobs that were submitted to it. */
#include <string.h>
#include <sys/wait.h>

#include "ray/variables.h"
#include "server/cluster.h"
#include "util/clock.h"
#include "util/message.h"
#include "util/units.h"

enum {
    AWAIT_EVERY_MS = 1000,
    SILENCE_MAX_MS = 30000, /* about submitted jobs; the question in hand may take 20 s more */
    JOBS_NAMED = 5,
    LOOKS_PER_IDLE_TIMEOUT = 10,
    LONGEST_LOOK_MS = 30000
};

static int64_t idle_limit_ms(const struct party *party)
{
    return setting_seconds(party_settings(party), OPTION_IDLE_TIMEOUT) * 1000;
}

/* Of the cluster's and its guests'; 0 if none has one. */
static int64_t shortest_idle_limit_ms(const struct cluster *cluster)
{
    int64_t shortest = idle_limit_ms(&cluster->own);
    const struct party *party;

    TAILQ_FOREACH (party, &cluster->guests, link) {
        int64_t limit = idle_limit_ms(party);

        if (limit > 0 && (shortest == 0 || limit < shortest))
            shortest = limit;
    }
    return shortest;
}

static void inquire(void *context)
{
    struct cluster *cluster = context;

    if (cluster->state != CLUSTER_READY) {
        json_auto_t *report = record_new();

        put_flag(report, "busy", cluster->state == CLUSTER_STARTING);
        activity_reported(cluster, report);
        return;
    }
    json_auto_t *summary = cluster_summary(cluster);
    json_t *question = message_new(MESSAGE_ASK);
    put_text(question, "dashboard", get_text(summary, "dashboard"));
    put_flag(question, "final", cluster->is_draining);
    channel_send(cluster->head->channel, question);
}

static void look_again_later(struct cluster *cluster)
{
    int64_t pause = shortest_idle_limit_ms(cluster) / LOOKS_PER_IDLE_TIMEOUT;

    if (pause > 0)
        timer_start(&cluster->inquiry, pause < LONGEST_LOOK_MS ? pause : LONGEST_LOOK_MS, inquire,
                    cluster);
}

void activity_watch(struct cluster *cluster)
{
    cluster->idle_since = clock_ms();
    look_again_later(cluster);
}

void activity_watch_guest(struct party *party)
{
    party->joined_at = clock_ms();
    if (idle_limit_ms(party) > 0 && !party->cluster->is_draining)
        look_again_later(party->cluster);
}

static bool is_unfinished(const char *state)
{
    return strcmp(state, "PENDING") == 0 || strcmp(state, "RUNNING") == 0;
}

static size_t count_unfinished(const json_t *report)
{
    const json_t *job;
    size_t i, count = 0;

    json_array_foreach (json_object_get(report, "submitted"), i, job)
        count += is_unfinished(get_text(job, "state"));
    return count;
}

/* To be freed; or NULL, if Ray has not been idle for as long as this party allows. */
static char *describe_idleness(const struct party *party)
{
    int64_t since = party->cluster->idle_since, limit = idle_limit_ms(party);

    if (limit == 0 || clock_ms() - (party->joined_at > since ? party->joined_at : since) < limit)
        return NULL;
    return format("Ray has been idle for %s", setting(party_settings(party), OPTION_IDLE_TIMEOUT));
}

static void release_idle_guests(struct cluster *cluster)
{
    struct party *party;

    TAILQ_FOREACH (party, &cluster->guests, link) {
        AUTO_FREE char *why = describe_idleness(party);

        if (why && party->has_joined && !party->is_asked_to_leave) {
            party->is_asked_to_leave = true;
            channel_send(party->channel, message_with_text(MESSAGE_SHUT_DOWN, "%s", why));
        }
    }
}

static void judge_idleness(struct cluster *cluster, const json_t *report)
{
    const char *error = get_text_or(report, "error", NULL);
    bool is_settling = cluster->state == CLUSTER_READY && !cluster->is_settled;

    if (error) {
        AUTO_FREE char *text = format("cannot tell whether Ray is idle (%s)", error);

        cluster_warn(cluster, cluster->head, text);
    }
    if (error || is_settling || get_flag(report, "busy") || count_unfinished(report) > 0 ||
        requests_have_running_command(cluster))
        cluster->idle_since = clock_ms();
    release_idle_guests(cluster);

    AUTO_FREE char *why = describe_idleness(&cluster->own);
    if (why)
        cluster_shut_down(cluster, why);
    else
        look_again_later(cluster);
}

static void bear_silence(struct cluster *cluster, const char *error)
{
    if (clock_ms() - cluster->last_job_report < SILENCE_MAX_MS) {
        timer_start(&cluster->inquiry, AWAIT_EVERY_MS, inquire, cluster);
        return;
    }
    cluster_fail(cluster, "%s: cannot tell whether jobs submitted to Ray have finished (%s)",
                 node_name(cluster->head), error);
}

/* A server never ends by itself, so the user must learn which job it is, and the way out. */
static void announce_wait(const struct cluster *cluster, const struct strv *ids)
{
    json_auto_t *summary = cluster_summary(cluster);
    AUTO_FREE char *job = cluster_job(summary), *names = strv_join_some(ids, JOBS_NAMED);
    AUTO_FREE char *id = ids->count == 1 ? shell_quote(ids->items[0]) : copy("ID");

    say("the command has ended; waiting for %s submitted to Ray: %s. To stop one, run `sray exec "
        "--job %s ray job stop --no-wait %s`",
        count_text((int64_t)ids->count, "job").text, names, job, id);
}

static void judge_submitted_jobs(struct cluster *cluster, const json_t *report)
{
    size_t i, unfinished = count_unfinished(report);
    bool is_first_wait = unfinished > 0 && cluster->awaited_jobs.count == 0;
    const json_t *job;

    cluster->last_job_report = clock_ms();
    json_array_foreach (json_object_get(report, "submitted"), i, job) {
        const char *id = get_text(job, "id"), *state = get_text(job, "state");
        bool is_awaited = strv_contains(&cluster->awaited_jobs, id);

        if (is_unfinished(state) && !is_awaited) {
            strv_add(&cluster->awaited_jobs, id);
        } else if (unfinished == 0 && is_awaited && strcmp(state, "FAILED") == 0) {
            say("the submitted job %s failed", id);
            cluster->command.status = W_EXITCODE(1, 0);
        }
    }
    if (is_first_wait)
        announce_wait(cluster, &cluster->awaited_jobs);
    if (unfinished > 0)
        timer_start(&cluster->inquiry, AWAIT_EVERY_MS, inquire, cluster);
    else
        cluster_stop(cluster);
}

void activity_reported(struct cluster *cluster, const json_t *report)
{
    if (cluster->state > CLUSTER_READY || get_flag(report, "final") != cluster->is_draining)
        return;
    if (cluster->is_draining && json_object_get(report, "error"))
        bear_silence(cluster, get_text(report, "error"));
    else if (cluster->is_draining)
        judge_submitted_jobs(cluster, report);
    else
        judge_idleness(cluster, report);
}

void activity_on_command_over(void *context)
{
    struct cluster *cluster = context;

    if (cluster->state != CLUSTER_READY || !cluster->has_dashboard || cluster->is_shutting_down ||
        command_failed(&cluster->command) || command_is_being_ended(&cluster->command)) {
        cluster_stop(cluster);
        return;
    }
    cluster->is_draining = true;
    cluster->last_job_report = clock_ms();
    timer_stop(&cluster->inquiry);
    inquire(cluster);
}

/* Feeds the history of what the cluster uses, and makes the closing line and the report from it. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "server/folders.h"
#include "server/state.h"
#include "slurm/job.h"
#include "usage/advice.h"
#include "usage/report.h"
#include "usage/report_file.h"
#include "usage/summary.h"
#include "util/message.h"

enum {
    /* After a raylet's start, its workers and servers still load, each as slowly as Python does. */
    SETTLING_MS = 10000,
    SETTLING_LOADS = 5,
};

static struct history *history_now(const struct server *server)
{
    return history_at(server->history, server->core.time.now);
}

void usage_start(struct server *server)
{
    const struct plan *plan = server->plan;
    AUTO_FREE char *objection = NULL;

    server->history = history_new();
    server->started = time(NULL);
    server->report_path = folders_report(plan);
    if (server->report_path && (objection = report_file_objection(server->report_path)))
        die("%s; change --ray-report", objection);
    server->core.config.says_usage = setting_switch(plan->settings, OPTION_USAGE, true);
    server->core.config.writes_report = server->report_path && !plan->is_dry_run;
}

void usage_add_node(struct member *member, const struct message *surveyed)
{
    const struct node *node = member->node;
    struct node_share share = {node->name,
                               member->allocated_cpus,
                               member->allocated_gpus,
                               surveyed->surveyed.job_memory,
                               surveyed->surveyed.object_store,
                               .is_head = member == head_member(member->server),
                               .is_added = node->allocation->id != 0};

    if (node->state == NODE_SURVEYING) /* or the core has given it up, and notes no departure */
        history_add_node(history_now(member->server), &member->stay, &share);
}

void usage_remove_node(struct member *member, bool is_lost)
{
    history_remove_node(history_now(member->server), &member->stay, is_lost);
}

static void note_reserved(struct server *server, const struct message *message)
{
    struct history *history = history_now(server);
    struct member *member;

    history_set_waiting(history, message->reserved.has_waiting_work);
    for_each_member (member, server) {
        AUTO_FREE char *key = member_key(member);

        history_set_reserved(history, &member->stay, json_object_get(message->reserved.nodes, key));
    }
}

void usage_on_message(struct member *member, const struct message *message)
{
    struct server *server = member->server;
    enum node_state state = member->node->state;
    bool is_starting = state >= NODE_PREPARING && state < NODE_RUNNING;

    if (message->type == MESSAGE_PREPARED)
        member->settling_ms = SETTLING_MS + SETTLING_LOADS * message->prepared.load_ms;
    else if (message->type == MESSAGE_STARTED || message->type == MESSAGE_SERVICES_STARTED)
        member->settled_at = server->core.time.now + member->settling_ms;
    else if (message->type == MESSAGE_RESERVED)
        note_reserved(server, message);
    else if (message->type == MESSAGE_SAMPLED)
        history_add_sample(history_now(server), &member->stay, message,
                           is_starting || member->stay.sampled_at < member->settled_at);
}

void usage_note_line(struct server *server, const char *line)
{
    history_add_event(history_now(server), starts_with(line, "warning: ") ? "warning" : "message",
                      NULL, line);
}

static void put_job(json_t *report, const struct server *server)
{
    static const char *const outcomes[] = {
        [OUTCOME_RUNNING] = "running",         [OUTCOME_COMPLETED] = "completed",
        [OUTCOME_FAILED] = "failed",           [OUTCOME_TIMEOUT] = "timeout",
        [OUTCOME_INTERRUPTED] = "interrupted", [OUTCOME_REQUEUED] = "requeued"};
    const struct plan *plan = server->plan;
    int64_t limit = get_number(plan->slurm_job, "time_limit");
    char started[32] = "";
    struct tm parts;

    if (gmtime_r(&server->started, &parts))
        (void)strftime(started, sizeof(started), "%FT%TZ", &parts); /* it fits */
    put_number(report, "job", plan->job);
    put_number_if(report, "step", plan->step != STEP_WHOLE_JOB, plan->step);
    put_text_or_null(report, "name", folders_job_name(plan));
    put_text(report, "outcome", outcomes[server->core.reporting.outcome]);
    put_text(report, "started", started);
    put_number_if(report, "time_limit", limit > 0, limit);
}

static struct advice_facts facts_for_advice(const struct server *server)
{
    const struct plan *plan = server->plan;
    const json_t *job = plan->slurm_job, *share = json_array_get(plan->nodes, 0);

    return (struct advice_facts){
        .is_whole_job =
            plan->extent == EXTENT_JOB ||
            (plan->extent == EXTENT_STEP && plan->step == 0 && !get_flag(job, "is_batch") &&
             json_array_size(plan->nodes) == json_array_size(json_object_get(job, "nodes"))),
        .is_whole_work = plan->command && !plan->is_interactive && !server->core.is_shutting_down &&
                         get_number(job, "restarts") == 0,
        .has_memory = job_node_has_memory(share),
        .seconds_before = get_number(job, "seconds_run"),
        .gpu_type = get_text_or(share, "gpu_type", NULL),
    };
}

json_t *usage_report(const struct server *server)
{
    struct advice_facts facts = facts_for_advice(server);
    json_t *report = record_new();

    put_number(report, "version", REPORT_VERSION);
    put_job(report, server);
    report_put_history(report, history_now(server));
    put(report, "advice", advice_for(report, &facts));
    return report;
}

void usage_say(const struct server *server)
{
    json_auto_t *report = usage_report(server);
    AUTO_FREE char *line = summary_line(report);

    say("%s", line);
}

struct writing {
    struct server *server;
    json_t *report;
    char *error;
};

static void write_report(void *context)
{
    struct writing *writing = context;
    const char *path = writing->server->report_path;
    bool as_json = false;

    (void)parse_report_format(path, &as_json); /* the option table has accepted it */
    writing->error = report_file_write(path, writing->report, as_json);
}

static void on_written(void *context)
{
    AUTO_FREE struct writing *writing = context;

    leader_post(&writing->server->leader,
                (struct event){EVENT_REPORT_WRITTEN, .text = writing->error});
    json_decref(writing->report);
    free(writing->error);
}

void usage_write_report(struct server *server)
{
    struct writing *writing = allocate(sizeof(*writing));

    *writing = (struct writing){server, .report = usage_report(server)};
    background_add(&server->report_writer, write_report, on_written, writing);
}

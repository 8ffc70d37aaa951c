#include "slurm/squeue.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "slurm/call.h"
#include "slurm/commands.h"
#include "util/env.h"
#include "util/hostlist.h"
#include "util/parse.h"

static struct {
    uint32_t job;
    nodes_fn *callback; /* while the question is unanswered */
} of_nodes;

/* The first id of a heterogeneous job lists all its components. */
static void on_nodes(void *context, enum slurm_result result, const struct strv *output,
                     const char *complaint)
{
    AUTO_FREE char *prefix = format("%u ", of_nodes.job);
    AUTO_STRV struct strv nodes = {0};
    nodes_fn *callback = of_nodes.callback;

    (void)result, (void)complaint; /* one that fails lists no node */
    for (size_t i = 0; i < output->count; i++) {
        const char *line = output->items[i];

        if (starts_with(line, prefix) && !hostlist_expand(line + strlen(prefix), &nodes))
            strv_clear(&nodes);
    }
    of_nodes.callback = NULL;
    callback(context, of_nodes.job, &nodes);
}

void squeue_ask_nodes(uint32_t job, nodes_fn *callback, void *context)
{
    AUTO_FREE char *jobs = format("--jobs=%u", job);
    char *words[] = {"squeue",         "--all", "--noheader", "--states=running",
                     "--format=%A %N", jobs,    NULL};

    if (of_nodes.callback)
        return;
    of_nodes.job = job;
    of_nodes.callback = callback;
    slurm_call(words, NULL, on_nodes, context);
}

/* The name is last, since it is the user's text. */
#define COLUMNS "JobID:|,State:|,EndTime:|,PreemptTime:|,Reason:|,Name:"
enum column {
    ID,
    STATE,
    END,
    PREEMPTED,
    REASON,
    NAME,
    COLUMN_COUNT
};

static enum listed_state state_from(const char *word)
{
    if (list_has("RUNNING,RESIZING,SIGNALING", word))
        return LISTED_RUNNING;
    if (strcmp(word, "DEADLINE") == 0)
        return LISTED_TOO_LATE;
    return list_has("COMPLETING,COMPLETED,CANCELLED,FAILED,TIMEOUT,NODE_FAIL,PREEMPTED,BOOT_FAIL,"
                    "OUT_OF_MEMORY,REVOKED,STAGE_OUT",
                    word)
               ? LISTED_ENDED
               : LISTED_WAITING;
}

bool squeue_split_line(char *line, char **cells, size_t count, int64_t *id)
{
    for (size_t i = 0; i < count; i++)
        cells[i] = i == count - 1 ? line : strsep(&line, "|");
    return line && parse_count(cells[0], id) && *id <= UINT32_MAX;
}

bool squeue_parse_job(char *line, const char *pool_job_name, int64_t now, struct listed_job *job)
{
    char *cells[COLUMN_COUNT];
    int64_t id, end, preempted_at;

    if (!squeue_split_line(line, cells, COLUMN_COUNT, &id))
        return false;

    bool is_pending = strcmp(cells[STATE], "PENDING") == 0;
    *job = (struct listed_job){(uint32_t)id, state_from(cells[STATE]),
                               cells[is_pending ? REASON : STATE], .left_ms = -1};
    if (parse_count(cells[END], &end))
        job->left_ms = end > now ? (end - now) * 1000 : 0;
    job->is_preempted = parse_count(cells[PREEMPTED], &preempted_at) && preempted_at > 0;
    job->is_of_pool = pool_job_name && strcmp(cells[NAME], pool_job_name) == 0;
    return true;
}

struct listing_question {
    const char *pool_job_name;
    jobs_fn *callback;
    void *context;
};

static void on_jobs(void *context, enum slurm_result result, const struct strv *output,
                    const char *complaint)
{
    AUTO_FREE struct listing_question *question = context;
    AUTO_FREE struct listed_job *jobs = allocate((output->count + 1) * sizeof(*jobs));
    int64_t count = 0, now = time(NULL) + 1; /* so that no end seems later than it is */

    (void)complaint;
    for (size_t i = 0; i < output->count; i++)
        count += squeue_parse_job(output->items[i], question->pool_job_name, now, &jobs[count]);
    /* The job that asks is always among them. */
    question->callback(question->context, jobs,
                       result == SLURM_DID_IT && count > 0 ? count : SLURM_WAS_SILENT);
}

void squeue_list_jobs(const char *pool_job_name, jobs_fn *callback, void *context)
{
    char *words[] = {
        "squeue", "--me", "--all", "--local", "--noheader", "--states=all", ("--Format=" COLUMNS),
        NULL};
    struct listing_question *question = allocate(sizeof(*question));
    AUTO_STRV struct strv env = slurm_environment();

    *question = (struct listing_question){pool_job_name, callback, context};
    env_set(&env, "SLURM_TIME_FORMAT", "%s");
    slurm_call(words, &env, on_jobs, question);
}

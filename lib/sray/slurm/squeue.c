#include "slurm/squeue.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "slurm/commands.h"
#include "util/hostlist.h"
#include "util/io.h"
#include "util/lines.h"
#include "util/process.h"
#include "values.h"

struct question {
    struct child squeue;
    struct lines output;
    void *context;
};

static struct {
    struct question question;
    uint32_t job;
    struct strv nodes;
    nodes_fn *callback;
} of_nodes;

static struct {
    struct question question;
    int64_t seconds;
    grace_fn *callback;
} of_grace;

/* A controller that is down would keep them for a minute. */
__attribute__((destructor)) static void end_squeues(void)
{
    child_signal(&of_nodes.question.squeue, SIGKILL);
    child_signal(&of_grace.question.squeue, SIGKILL);
}

static void ask(struct question *question, uint32_t job, char *columns,
                bool (*on_line)(void *context, const char *line), child_fn *on_ended)
{
    AUTO_FREE char *path = slurm_command_path("squeue"), *jobs = format("--jobs=%u", job);
    char *argv[] = {
        path ? path : "squeue", "--all", "--noheader", "--states=running", columns, jobs, NULL};
    AUTO_STRV struct strv env = slurm_environment();
    int output = lines_open(&question->output, on_line, NULL);
    pid_t pid = process_start(&(struct launch){argv, &env, .input = FD_NULL, .output = output,
                                               .errors = FD_NULL, .detached = true});

    close_fd(&output);
    if (pid > 0)
        child_watch(&question->squeue, pid, on_ended, question->context);
    else
        on_ended(question->context, EXIT_FAILURE);
}

/* The first id of a heterogeneous job lists all its components. */
static bool on_nodes(void *context, const char *line)
{
    AUTO_FREE char *prefix = format("%u ", of_nodes.job);

    (void)context;
    if (starts_with(line, prefix) && !hostlist_expand(line + strlen(prefix), &of_nodes.nodes))
        strv_clear(&of_nodes.nodes);
    return false;
}

static void on_all_nodes(void *context, int status)
{
    (void)status; /* one that fails lists no node */
    free(lines_close(&of_nodes.question.output));
    of_nodes.callback(context, of_nodes.job, &of_nodes.nodes);
    strv_clear(&of_nodes.nodes);
}

void squeue_ask_nodes(uint32_t job, nodes_fn *callback, void *context)
{
    if (of_nodes.question.squeue.pid)
        return;
    of_nodes.job = job;
    of_nodes.callback = callback;
    of_nodes.question.context = context;
    ask(&of_nodes.question, job, "--format=%A %N", on_nodes, on_all_nodes);
}

/* "2026-01-02T03:04:05 1:30" in a grace time, and otherwise "N/A" and the time left. */
static bool on_grace(void *context, const char *line)
{
    AUTO_STRV struct strv words = strv_split(line, " ");

    (void)context;
    if (words.count == 2 && isdigit((unsigned char)words.items[0][0]) &&
        !parse_time(words.items[1], &of_grace.seconds))
        of_grace.seconds = 0; /* it is overdue */
    return false;
}

static void on_all_grace(void *context, int status)
{
    (void)status;
    free(lines_close(&of_grace.question.output));
    of_grace.callback(context, of_grace.seconds);
}

void squeue_ask_grace(uint32_t job, grace_fn *callback, void *context)
{
    if (of_grace.question.squeue.pid)
        return;
    of_grace.seconds = -1;
    of_grace.callback = callback;
    of_grace.question.context = context;
    ask(&of_grace.question, job, "--Format=PreemptTime:30,TimeLeft:30", on_grace, on_all_grace);
}

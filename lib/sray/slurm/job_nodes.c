#include "slurm/job_nodes.h"

#include <stdlib.h>
#include <string.h>

#include "slurm/commands.h"
#include "util/hostlist.h"
#include "util/io.h"
#include "util/lines.h"
#include "util/process.h"

static struct {
    uint32_t job;
    struct child squeue;
    struct lines output;
    struct strv nodes;
    job_nodes_fn *callback;
} question;

/* The first id of a heterogeneous job lists all its components. */
static bool on_line(void *context, const char *line)
{
    AUTO_FREE char *prefix = format("%u ", question.job);

    (void)context;
    if (starts_with(line, prefix) && !hostlist_expand(line + strlen(prefix), &question.nodes))
        strv_clear(&question.nodes);
    return false;
}

static void on_ended(void *context, int status)
{
    (void)status; /* one that fails lists no node */
    free(lines_close(&question.output));
    question.callback(context, question.job, &question.nodes);
    strv_clear(&question.nodes);
}

/* A controller that is down would keep it for a minute. */
__attribute__((destructor)) static void end_squeue(void)
{
    child_signal(&question.squeue, SIGKILL);
}

void job_nodes_ask(uint32_t job, job_nodes_fn *callback, void *context)
{
    if (question.squeue.pid)
        return;

    AUTO_FREE char *path = slurm_command_path("squeue"), *jobs = format("--jobs=%u", job);
    char *argv[] = {path ? path : "squeue", "--all", "--noheader", "--states=running",
                    "--format=%A %N",       jobs,         NULL};
    AUTO_STRV struct strv env = slurm_environment();
    int output = lines_open(&question.output, on_line, NULL);
    pid_t pid = process_start(&(struct launch){argv, &env, .input = FD_NULL, .output = output,
                                               .errors = FD_NULL, .detached = true});

    close_fd(&output);
    question.job = job;
    question.callback = callback;
    if (pid > 0)
        child_watch(&question.squeue, pid, on_ended, context);
    else
        on_ended(context, EXIT_FAILURE);
}

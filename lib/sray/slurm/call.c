#include "slurm/call.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "slurm/commands.h"
#include "util/io.h"
#include "util/lines.h"
#include "util/process.h"

enum {
    PATIENCE_MS = 150000 /* sbatch itself tries a busy controller for 120 s */
};

struct call {
    struct child child;
    struct lines output, errors;
    struct strv output_lines, error_lines;
    struct timer patience;
    slurm_answer_fn *callback;
    void *context;
    LIST_ENTRY(call) entry;
};

static LIST_HEAD(, call) calls;

/* A controller that is down would keep them for a minute. */
__attribute__((destructor)) static void end_calls(void)
{
    struct call *call;

    LIST_FOREACH (call, &calls, entry)
        child_signal(&call->child, SIGKILL);
}

static bool keep_line(void *lines, const char *line)
{
    if (*line)
        strv_add(lines, line);
    return false;
}

static void finish(struct call *call, enum slurm_result result, const char *complaint)
{
    LIST_REMOVE(call, entry);
    timer_stop(&call->patience);
    call->callback(call->context, result, &call->output_lines, complaint);
    strv_clear(&call->output_lines);
    strv_clear(&call->error_lines);
    free(call);
}

static void close_pipes(struct call *call)
{
    free(lines_close(&call->output));
    free(lines_close(&call->errors));
}

static void on_ended(void *context, int status)
{
    struct call *call = context;

    close_pipes(call);

    AUTO_FREE char *complaint = call->error_lines.count > 0 ? strv_join(&call->error_lines, "; ")
                                                            : process_describe(status);
    bool was_silent = WIFSIGNALED(status) || slurm_lacked_controller(complaint);
    finish(call, was_silent ? SLURM_WAS_SILENT : status ? SLURM_REFUSED : SLURM_DID_IT, complaint);
}

static void give_up(void *call)
{
    child_signal(&((struct call *)call)->child, SIGKILL);
}

void slurm_call(char *const *words, const struct strv *env, slurm_answer_fn *callback,
                void *context)
{
    struct call *call = allocate(sizeof(*call));
    AUTO_FREE char *path = slurm_command_path(words[0]);
    AUTO_STRV struct strv argv = {0}, usual_env = slurm_environment();

    *call = (struct call){.callback = callback, .context = context};
    LIST_INSERT_HEAD(&calls, call, entry);
    strv_add(&argv, path ? path : words[0]);
    strv_add_all(&argv, words + 1);

    int output = lines_open(&call->output, keep_line, &call->output_lines);
    int errors = lines_open(&call->errors, keep_line, &call->error_lines);
    pid_t pid =
        process_start(&(struct launch){argv.items, env ? env : &usual_env, .input = FD_NULL,
                                       .output = output, .errors = errors, .detached = true});
    AUTO_FREE char *problem =
        pid < 0 ? format("cannot run %s: %s", words[0], strerror(errno)) : NULL;

    close_fd(&output);
    close_fd(&errors);
    if (problem) {
        close_pipes(call);
        finish(call, SLURM_REFUSED, problem);
        return;
    }
    child_watch(&call->child, pid, on_ended, call);
    timer_start(&call->patience, PATIENCE_MS, give_up, call);
}

#include "server/command.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "added.h"
#include "agent/agent.h"
#include "handover.h"
#include "ray/folder.h"
#include "ray/hook.h"
#include "ray/variables.h"
#include "server/signal_probe.h"
#include "util/clock.h"
#include "util/io.h"
#include "util/message.h"
#include "util/process.h"
#include "util/procfs.h"

enum {
    BROADCAST_SPREAD_MS = 100, /* for a signal to everybody to reach the signal probe too */
    ENDING_SPREAD_MS = 5000,   /* for one to reach every node */
    KILL_AFTER_MS = 10000,
};

static void pass_signals_on(void *context)
{
    struct command *command = context;

    for (int number = 1; number < NSIG; number++) {
        if (sigismember(&command->to_pass_on, number) == 1 &&
            !signal_probe_saw(command->signal_probe, number) && command_runs(command))
            (void)kill(command->child.pid, number); /* a child, so it is there */
    }
    sigemptyset(&command->to_pass_on);
}

static void on_signal(void *context, const struct signalfd_siginfo *signal)
{
    struct command *command = context;
    int number = (int)signal->ssi_signo;
    bool asks_to_end =
        number == SIGTERM || number == SIGINT || number == SIGHUP || number == SIGQUIT;

    if (asks_to_end)
        command->ending_signal_at = clock_ms();
    sigaddset(&command->to_pass_on, number);
    if (!command->passing.deadline)
        timer_start(&command->passing, BROADCAST_SPREAD_MS, pass_signals_on, command);
    if (asks_to_end && !command_runs(command)) {
        if (command->status == 0)
            command->status = W_EXITCODE(0, number);
        command->on_over(command->context);
    }
}

void command_prepare(struct command *command, const struct plan *plan, loop_fn *on_over,
                     void *context)
{
    *command = (struct command){.plan = plan, .on_over = on_over, .context = context};
    command->signal_probe = signal_probe_start();
    sigemptyset(&command->to_pass_on);
    loop_catch_signals(on_signal, command);
}

void command_open_folder(struct command *command, const char *folder, const char *token)
{
    cleanup_start(&command->cleanup, folder);
    command->folder = copy(folder);
    if ((command->folder_lock = folder_open(folder, token)) < 0)
        die("%s: cannot use %s: %s", own_node_name(), folder, strerror(errno));
}

static char *write_hostfile(const struct command *command, const json_t *status)
{
    AUTO_FREE char *text = cluster_hostfile(status);
    char *path = format("%s/" FOLDER_HOSTFILE "-%s", command->folder, command->cleanup.mark);

    if (write_file(path, S_IRUSR | S_IWUSR, text, strlen(text)) < 0)
        die("%s: cannot write %s: %s", own_node_name(), path, strerror(errno));
    return path;
}

struct strv command_environment(const struct command *command, const json_t *status,
                                const struct strv *here)
{
    /* Ours would make a cluster of every later srun, and Ray's would lead to another one. */
    static const char *const misleading[] = {HANDOVER_PREFIX "*", "*" SLURM_OPTION_PREFIX "*",
                                             "RAY_AUTH_TOKEN*",   "RAY_API_SERVER_ADDRESS",
                                             VARIABLE_HOOK,       NULL};
    const struct plan *plan = command->plan;
    AUTO_FREE char *hosts = cluster_hosts(status);
    AUTO_STRV struct strv variables = cluster_variables(status, hosts, FOR_COMMAND);
    AUTO_STRV struct strv defaults = cluster_defaults(status, FOR_COMMAND);
    AUTO_FREE char *hostfile = write_hostfile(command, status);
    struct strv env = env_current();

    env_unset_matching(&env, misleading);
    if (!setting_switch(plan->settings, OPTION_ATTACH, true)) /* a guest's own choice */
        env_unset(&variables, VARIABLE_HOOK);
    env_set(&variables, VARIABLE_NODE_TMPDIR, getenv_or("TMPDIR", ""));
    env_set(&variables, "SRAY_HOSTFILE", hostfile);
    strv_addf(&variables, VARIABLE_OWN_JOB "=%u", plan->job);
    strv_addf(&variables, VARIABLE_OWN_STEP "=%lld", (long long)plan->step);
    if (setting(plan->settings, OPTION_PYTHON) && !setting(plan->settings, OPTION_LAUNCHER))
        env_set(&defaults, "SRAY_PYTHON",
                get_text(plan->client_env, "python")); /* for libcluster */
    env_set(&variables, CLEANUP_MARK, command->cleanup.mark);
    variables_apply(&env, ADDED_FOR_CLUSTER, &variables, &defaults);
    variables_apply(&env, ADDED_FOR_NODE, here, NULL);
    return env;
}

static void on_ended(void *context, int status)
{
    struct command *command = context;

    timer_stop(&command->deadline);
    command->status = command->is_cut_short ? 0 : status;
    command->on_over(command->context);
}

void command_start(struct command *command, const struct strv *env)
{
    char **argv = command->plan->command;
    pid_t pid = process_start(&(struct launch){.argv = argv, .env = env});

    if (pid > 0) {
        child_watch(&command->child, pid, on_ended, command);
        return;
    }
    int status = process_failure_status(errno);
    say("cannot run %s: %s", argv[0], strerror(errno));
    on_ended(command, W_EXITCODE(status, 0));
}

/* The command first, or a script would go on to its next line when its child dies. */
static void signal_all(const struct command *command, int number)
{
    struct pids below = procfs_descendants(command->child.pid);

    (void)kill(command->child.pid, number); /* a child, so it is there */
    pids_signal(below, number);
}

static void kill_command(void *context)
{
    signal_all(context, SIGKILL);
}

static void terminate_command(void *context)
{
    struct command *command = context;

    command->is_cut_short = true;
    signal_all(command, command->plan->is_interactive ? SIGHUP : SIGTERM);
    timer_start(&command->deadline, KILL_AFTER_MS, kill_command, command);
}

void command_cut_short(struct command *command, int64_t grace_ms)
{
    int64_t due = command->deadline.deadline;

    if (!command_runs(command) || command->is_cut_short || (due && due <= clock_ms() + grace_ms))
        return;
    if (grace_ms == 0)
        terminate_command(command);
    else
        timer_start(&command->deadline, grace_ms, terminate_command, command);
}

void command_leave_to_slurm(struct command *command)
{
    int64_t seconds = setting_seconds(command->plan->settings, OPTION_IDLE_TIMEOUT);

    if (seconds > 0)
        command_cut_short(command, seconds * 1000);
}

bool command_is_being_ended(const struct command *command)
{
    return command->ending_signal_at && clock_ms() - command->ending_signal_at < ENDING_SPREAD_MS;
}

bool command_failed(const struct command *command)
{
    return command->status != 0;
}

void command_finish(struct command *command, bool cluster_failed)
{
    if (command->folder) {
        close_fd(&command->folder_lock);
        folder_remove_if_unused(command->folder);
        if (!command->is_cut_short) /* otherwise it ends whatever ignored SIGTERM */
            cleanup_cancel(&command->cleanup);
    }
    if (cluster_failed && !command_failed(command))
        exit(EXIT_CLUSTER_FAILED);
    process_exit_like(command->status);
}

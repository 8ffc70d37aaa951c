#include "server/user_command.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "added.h"
#include "agent/agent.h"
#include "agent/container_entry.h"
#include "handover.h"
#include "ray/folder.h"
#include "ray/hook.h"
#include "ray/variables.h"
#include "server/script_lint.h"
#include "server/signal_probe.h"
#include "slurm/pyxis.h"
#include "util/io.h"
#include "util/message.h"
#include "util/process.h"
#include "util/procfs.h"

enum {
    BROADCAST_SPREAD_MS = 100 /* for a signal to everybody to reach the signal probe too */
};

static void pass_signals_on(void *context)
{
    struct user_command *command = context;

    for (int number = 1; number < NSIG; number++) {
        if (sigismember(&command->to_pass_on, number) == 1 &&
            !signal_probe_saw(command->signal_probe, number))
            child_signal(&command->child, number);
    }
    sigemptyset(&command->to_pass_on);
}

static void on_signal(void *context, const struct signalfd_siginfo *signal)
{
    struct user_command *command = context;
    int number = (int)signal->ssi_signo;

    sigaddset(&command->to_pass_on, number);
    if (!command->passing.deadline)
        timer_start(&command->passing, BROADCAST_SPREAD_MS, pass_signals_on, command);
    if (number == SIGTERM || number == SIGINT || number == SIGHUP || number == SIGQUIT)
        command->on_event(command->context, EVENT_ENDING_SIGNAL, number);
}

void user_command_prepare(struct user_command *command, const struct plan *plan,
                          command_event_fn *on_event, void *context)
{
    *command = (struct user_command){.plan = plan, .on_event = on_event, .context = context};
    command->signal_probe = signal_probe_start();
    sigemptyset(&command->to_pass_on);
    loop_catch_signals(on_signal, command);
}

void user_command_open_folder(struct user_command *command, const char *folder, const char *token)
{
    cleanup_start(&command->cleanup, folder);
    command->folder = copy(folder);
    if ((command->folder_lock = folder_open(folder, token)) < 0)
        die("%s: cannot use %s: %s", own_node_name(), folder, strerror(errno));
}

static char *write_hostfile(const struct user_command *command, const json_t *status)
{
    AUTO_FREE char *text = cluster_hostfile(status);
    char *path = format("%s/" FOLDER_HOSTFILE "-%s", command->folder, command->cleanup.mark);

    if (write_file(path, S_IRUSR | S_IWUSR, text, strlen(text)) < 0)
        die("%s: cannot write %s: %s", own_node_name(), path, strerror(errno));
    return path;
}

struct strv user_command_environment(const struct user_command *command, const json_t *status,
                                     const struct strv *here)
{
    /* Ours would make a cluster of every later srun, and Ray's would lead to another one. */
    static const char *const misleading[] = {HANDOVER_PREFIX "*",
                                             "*" SLURM_OPTION_PREFIX "*",
                                             "RAY_AUTH_TOKEN*",
                                             "RAY_API_SERVER_ADDRESS",
                                             VARIABLE_HOOK,
                                             VARIABLE_CONTAINER,
                                             NULL};
    const struct plan *plan = command->plan;
    AUTO_FREE char *hosts = cluster_hosts(status);
    AUTO_STRV struct strv variables = cluster_variables(status, hosts, FOR_COMMAND);
    AUTO_STRV struct strv defaults = cluster_defaults(status, FOR_COMMAND);
    AUTO_FREE char *hostfile = write_hostfile(command, status);
    struct strv env = env_current();

    env_unset_matching(&env, misleading);
    if (command->container) {
        AUTO_FREE char *request = record_encode(json_object_get(plan->settings, SETTING_CONTAINER));

        container_entry_apply(command->container, &env);
        env_set(&variables, VARIABLE_CONTAINER, request);
    }
    if (!setting_switch(plan->settings, OPTION_ATTACH, true)) /* a joined job's own choice */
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
    struct user_command *command = context;

    command->on_event(command->context, EVENT_COMMAND_ENDED,
                      WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status));
}

/* The agent on this node has started the job's container, unless the node was in the cluster
 * before. */
static bool find_container(struct user_command *command)
{
    const json_t *own = json_array_get(command->plan->nodes, 0);
    AUTO_FREE char *folder =
        folder_of_job(command->folder, (uint32_t)get_number(own, "job"), own_node_name());

    if (!json_object_get(command->plan->settings, SETTING_CONTAINER) ||
        (command->container = container_entry_hold(folder, &command->container_pipe)))
        return true;
    say("%s is in the cluster already, and Ray runs outside this container there; to run a client "
        "in it, drop Ray's option from srun",
        own_node_name());
    return false;
}

void user_command_start(struct user_command *command, const json_t *status, const struct strv *here)
{
    if (!find_container(command)) {
        command->on_event(command->context, EVENT_COMMAND_ENDED, EXIT_CLUSTER_FAILED);
        return;
    }
    const json_t *container = command->container;
    AUTO_STRV struct strv argv = {0}, env = user_command_environment(command, status, here);
    pid_t pid = -1;

    strv_add_all(&argv, command->plan->command);
    script_lint_warn(argv.items, env_get(&env, VARIABLE_HOOK) != NULL);
    if (!container ||
        container_entry_wrap(container, &argv, &env, get_text(container, "directory")) == 0)
        pid = process_start(&(struct launch){.argv = argv.items, .env = &env});
    if (pid > 0) {
        child_watch(&command->child, pid, on_ended, command);
        return;
    }
    int error = errno;
    say("cannot run %s: %s%s", argv.items[0], strerror(error), container ? "; " ENROOT_ADVICE : "");
    command->on_event(command->context, EVENT_COMMAND_ENDED, process_failure_status(error));
}

void user_command_leave_container(struct user_command *command)
{
    if (command->container)
        container_entry_release(command->container, &command->container_pipe);
}

/* The command first, or a script would go on to its next line when its child dies. */
static void signal_all(const struct user_command *command, int number)
{
    if (!command->child.pid)
        return;

    struct pids below = procfs_descendants(command->child.pid);
    child_signal(&command->child, number);
    pids_signal(below, number);
}

void user_command_hold(const struct user_command *command)
{
    if (command->child.pid)
        pids_signal(procfs_waiting_for(command->child.pid, "srun"), SIGSTOP);
}

void user_command_resume(const struct user_command *command)
{
    signal_all(command, SIGCONT);
}

void user_command_end(struct user_command *command)
{
    command->is_cut_short = true;
    signal_all(command, command->plan->is_interactive ? SIGHUP : SIGTERM);
    user_command_resume(command); /* only now, so that a script that was held gets no further */
}

void user_command_kill(const struct user_command *command)
{
    signal_all(command, SIGKILL);
}

void user_command_exit(struct user_command *command, int64_t status)
{
    if (command->folder) {
        close_fd(&command->folder_lock);
        folder_remove_if_unused(command->folder);
        if (!command->is_cut_short) /* otherwise it ends whatever ignored SIGTERM */
            cleanup_cancel(&command->cleanup);
    }
    process_exit_like(status < 0 ? W_EXITCODE(0, (int)-status) : W_EXITCODE((int)status, 0));
}

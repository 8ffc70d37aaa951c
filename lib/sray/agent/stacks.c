/* Takes this node's stacks, in a process of its own, since that takes seconds. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/agent.h"
#include "agent/state.h"
#include "inspect/dumps.h"
#include "inspect/programs.h"
#include "inspect/stacks.h"
#include "inspect/tracing.h"
#include "util/env.h"
#include "util/files.h"
#include "util/io.h"
#include "util/message.h"
#include "util/process.h"

static bool on_line(void *context, const char *line)
{
    struct stack_taker *taker = context;

    if (!taker->stacks)
        taker->stacks = record_decode(line, strlen(line));
    return !taker->stacks;
}

static void on_ended(void *context, int status)
{
    struct agent *agent = context;
    struct stack_taker *taker = &agent->stack_taker;
    AUTO_FREE char *errors = lines_close(&taker->output), *how = process_describe(status);
    json_auto_t *stacks = taker->stacks ? taker->stacks : stacks_new();

    if (!taker->stacks)
        stacks_note(stacks, "the process that reads stacks %s on %s%s", how, own_node_name(),
                    errors);
    taker->stacks = NULL;
    link_send(agent->link, &(struct message){MESSAGE_STACKS, .stacks.stacks = stacks});
}

/* ray[default] brings py-spy, beside its Python. */
static struct strv tools_environment(const struct agent *agent)
{
    struct strv env = env_current();
    const char *rays = env_get(&agent->daemons.env, "PATH");
    AUTO_FREE char *beside =
        path_parent(get_text(agent->daemons.order.prepare.client_env, "python"));
    AUTO_FREE char *all = format("%s:%s:%s", beside[0] == '/' ? beside : "", rays ? rays : "",
                                 getenv_or("PATH", "/usr/bin:/bin"));
    AUTO_STRV struct strv folders = strv_split(all, ":"); /* an empty one is the current folder */
    AUTO_FREE char *path = strv_join(&folders, ":");

    env_set(&env, "PATH", path);
    env_set(&env, "LC_ALL", "C");
    env_unset(&env, "DEBUGINFOD_URLS"); /* eu-stack would download while a thread is stopped */
    return env;
}

void stacks_take(struct agent *agent)
{
    struct stack_taker *taker = &agent->stack_taker;
    AUTO_STRV struct strv argv = {0}, env = tools_environment(agent);

    if (taker->child.pid || !agent->folder)
        return;
    strv_add_all(&argv, (char *[]){(char *)process_self(), "_stacks", agent->folder, NULL});
    strv_addf(&argv, "%d", agent_processes(agent).leader);
    strv_add(&argv, agent->is_of_step ? "step" : "job");

    int output = lines_open(&taker->output, on_line, taker);
    pid_t pid = process_start(&(struct launch){
        .argv = argv.items, .env = &env, .input = FD_NULL, .output = output, .errors = output});
    close_fd(&output);
    if (pid > 0)
        child_watch(&taker->child, pid, on_ended, agent);
    else
        on_ended(agent, process_failure_status(errno) << 8);
}

void stacks_ask_for_last(const struct agent *agent)
{
    struct processes processes = agent_processes(agent);

    processes_scan(&processes);
    dumps_ask_for_last(&processes);
    free(processes.items);
}

static void ignore_signal(void *context, const struct signalfd_siginfo *signal)
{
    (void)context, (void)signal;
}

/* `sray _stacks FOLDER LEADER step|job`, as a child of the agent. */
int stacks_main(int argc, char **argv)
{
    if (argc != 4)
        die_usage("_stacks is for sray's own use");

    static struct processes processes;
    processes = (struct processes){getppid(), (pid_t)strtol(argv[2], NULL, 10),
                                   .is_step = strcmp(argv[3], "step") == 0};
    loop_catch_signals(ignore_signal, NULL);
    processes_scan(&processes);

    json_auto_t *programs = programs_find(&processes, argv[1], NULL);
    dumps_collect(programs);

    json_auto_t *stacks = tracing_take_stacks(programs, own_node_name());
    AUTO_FREE char *line = record_encode(stacks);
    print("%s\n", line);
    return EXIT_SUCCESS;
}

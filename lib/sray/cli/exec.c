/* sray exec: a command in the node env that Ray has on a node. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/agent.h"
#include "agent/node_env.h"
#include "cli/arguments.h"
#include "cli/subcommands.h"
#include "cli/target.h"
#include "ray/folder.h"
#include "slurm/remote.h"
#include "util/env.h"
#include "util/io.h"
#include "util/message.h"
#include "util/process.h"

int exec_main(int argc, char **argv)
{
    bool on_all_nodes = false;
    const char *node = NULL;
    const struct flag flags[] = {
        {"node=NODE", 'n', .help = "On that node, not the head", .value = &node},
        {"all", 'a', &on_all_nodes, .help = "On every node, not the head alone"},
        {0}};
    struct usage usage = {"Run CMD, or a shell, in Ray's environment on the head.", "[--] [CMD...]",
                          .flags = flags};
    struct arguments arguments = arguments_parse(argc, argv, &usage);
    AUTO_STRV struct strv words = {0};

    if (on_all_nodes && !arguments.operands)
        die_usage("--all needs a command");
    if (on_all_nodes && node)
        die_usage("give --node or --all, but not both");

    struct target target = target_find(arguments.job);
    struct message request = {MESSAGE_BRING_UP,
                              .bring_up = {.outside = target.is_outside, .for_exec = true}};
    AUTO_MESSAGE struct message answer = target_ask_and_stay(&target, &request);
    const json_t *status = answer.status.status;
    strv_add(&words, "_enter");
    strv_add(&words, get_text(status, "folder"));
    if (arguments.operands)
        strv_add_all(&words, arguments.operands);
    else
        strv_add(&words, getenv_or("SHELL", "/bin/sh"));

    process_exit_like(remote_run(
        status, &(struct remote){.arguments = words.items,
                                 .node = node,
                                 .on_all_nodes = on_all_nodes,
                                 .wants_terminal = !on_all_nodes && isatty(STDIN_FILENO) &&
                                                   isatty(STDOUT_FILENO)}));
}

/* `sray _enter JOB FOLDER CMD...` */
int enter_main(int argc, char **argv)
{
    if (argc < 4)
        die_usage("_enter is for sray's own use");

    size_t size;
    AUTO_FREE char *folder =
        folder_of_job(argv[2], (uint32_t)strtoul(argv[1], NULL, 10), own_node_name());
    AUTO_FREE char *path = format("%s/" FOLDER_NODE_ENV, folder);
    AUTO_FREE char *text = read_file(path, CHANNEL_MESSAGE_MAX, &size);
    json_auto_t *node_env = text ? record_decode(text, size) : NULL;
    if (!node_env)
        die("%s: Ray has not started here yet", own_node_name());

    AUTO_STRV struct strv env = get_strv(node_env, "env"), words = get_strv(node_env, "prefix");
    strv_add_all(&words, argv + 3);
    if (getenv("TERM"))
        env_set(&env, "TERM", getenv("TERM"));

    const char *directory = node_env_enter(node_env, &words, &env);
    if (directory) {
        process_become(&(struct launch){.argv = words.items,
                                        .env = &env,
                                        .directory = directory,
                                        .limits = json_object_get(node_env, "limits")});
    }

    int error = errno;
    say("%s: cannot run %s: %s", own_node_name(), words.items[0], strerror(error));
    return process_failure_status(error);
}

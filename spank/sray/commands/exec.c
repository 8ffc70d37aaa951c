/* sray exec: a command in the surroundings that Ray has on a node. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/agent.h"
#include "base/env.h"
#include "base/message.h"
#include "base/process.h"
#include "commands/arguments.h"
#include "commands/commands.h"
#include "commands/remote.h"
#include "commands/target.h"
#include "common/io.h"
#include "system/folder.h"

int exec_main(int argc, char **argv)
{
    bool on_all_nodes = false;
    const struct flag flags[] = {{"all", 'a', &on_all_nodes, "On every node, not the head alone"},
                                 {0}};
    struct usage usage = {"Run CMD, or a shell, in Ray's environment on the head.", "[--] [CMD...]",
                          flags};
    struct arguments arguments = arguments_parse(argc, argv, &usage);
    AUTO_STRV struct strv words = {0};

    if (on_all_nodes && !arguments.operands)
        die_usage("--all needs a command");

    struct target target = target_find(arguments.job);
    json_t *request = message_new(MESSAGE_BRING_UP);
    put_flag(request, "for_exec", true);

    json_auto_t *answer = target_ask_and_stay(&target, request);
    const json_t *status = json_object_get(answer, "status");
    strv_add(&words, "_enter");
    strv_add(&words, get_text(status, "folder"));
    if (arguments.operands)
        strv_add_all(&words, arguments.operands);
    else
        strv_add(&words, getenv_or("SHELL", "/bin/sh"));

    process_exit_like(remote_run(
        status, &(struct remote){.arguments = words.items,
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
    AUTO_FREE char *path = format("%s/" FOLDER_SURROUNDINGS, folder);
    AUTO_FREE char *text = read_file(path, CHANNEL_MESSAGE_MAX, &size);
    json_auto_t *surroundings = text ? record_decode(text, size) : NULL;
    if (!surroundings)
        die("%s: Ray has not started here yet", own_node_name());

    AUTO_STRV struct strv env = get_strv(surroundings, "env"),
                          words = get_strv(surroundings, "prefix");
    strv_add_all(&words, argv + 3);
    if (getenv("TERM"))
        env_set(&env, "TERM", getenv("TERM"));
    process_become(&(struct launch){.argv = words.items,
                                    .env = &env,
                                    .directory = get_text(surroundings, "directory"),
                                    .limits = json_object_get(surroundings, "limits")});

    int error = errno;
    say("%s: cannot run %s: %s", own_node_name(), words.items[0], strerror(error));
    return process_failure_status(error);
}

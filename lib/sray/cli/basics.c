/* sray start, status and stop: one question to the supervisor each. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/subcommands.h"
#include "cli/target.h"
#include "ray/client_env.h"
#include "server/announce.h"
#include "server/status_text.h"
#include "slurm/pyxis.h"
#include "util/env.h"
#include "util/limits.h"
#include "util/message.h"

int start_main(int argc, char **argv)
{
    struct usage usage = {.purpose = "Start Ray now, with this environment, and wait for it."};
    struct target target = target_find(arguments_parse(argc, argv, &usage).job);
    json_auto_t *client_env = client_env_own("`sray start`");
    const char *container = target.is_outside ? "" : getenv_or(VARIABLE_CONTAINER, "");
    struct message request = {MESSAGE_BRING_UP,
                              .bring_up = {client_env, target.is_outside, .brief = true}};

    put(client_env, "container", record_decode(container, strlen(container)));
    if (!target.is_outside) /* a login node's limits are not meant for jobs */
        put(client_env, "limits", limits_of(getpid()));

    AUTO_MESSAGE struct message answer = target_ask(&target, &request);
    if (target.is_outside) /* inside, the supervisor has said it */
        announce_ready(answer.status.status);
    return EXIT_SUCCESS;
}

int status_main(int argc, char **argv)
{
    bool as_json = false;
    const struct flag flags[] = {{"json", 0, &as_json, .help = "Print JSON, for scripts"}, {0}};
    struct usage usage = {"Show the cluster's state, nodes, resources and addresses.", NULL,
                          .flags = flags};
    struct target target = target_find(arguments_parse(argc, argv, &usage).job);
    struct message request = {MESSAGE_GET_STATUS, .get_status = {.at_once = true, .measure = true}};
    AUTO_MESSAGE struct message answer = target_ask(&target, &request);

    (as_json ? record_print : status_print)(answer.status.status);
    return EXIT_SUCCESS;
}

int stop_main(int argc, char **argv)
{
    struct usage usage = {.purpose = "End the cluster and, unless that runs this, its command."};
    struct target target = target_find_to_change(arguments_parse(argc, argv, &usage).job, "stop");

    if (target.is_joined) {
        die("that job only lends nodes to the cluster of job %u; take them back with scancel, or "
            "end that cluster with --job %u",
            target.supervisor.job, target.supervisor.job);
    }

    /* A script that stops its cluster as it ends, perhaps in failure, keeps its own status. */
    struct message request = {MESSAGE_SHUT_DOWN, .shut_down.spare_command = target.is_own};
    struct message answer = target_ask(&target, &request);
    message_clear(&answer);
    return EXIT_SUCCESS;
}

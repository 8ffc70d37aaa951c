/* sray start, status and stop: one question to the supervisor each. */
#include <stdlib.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/subcommands.h"
#include "cli/target.h"
#include "ray/client_env.h"
#include "server/announce.h"
#include "server/report.h"
#include "util/limits.h"
#include "util/message.h"

int start_main(int argc, char **argv)
{
    struct usage usage = {.purpose = "Start Ray now, with this environment, and wait for it."};
    struct target target = target_find(arguments_parse(argc, argv, &usage).job);
    json_t *request = message_new(MESSAGE_BRING_UP), *client_env = client_env_own("`sray start`");

    if (!target.is_outside) /* a login node's limits are not meant for jobs */
        put(client_env, "limits", limits_of(getpid()));
    put(request, "profile", client_env);

    json_auto_t *answer = target_ask(&target, request);
    if (target.is_outside) /* inside, the supervisor has said it */
        announce_ready(json_object_get(answer, "status"));
    return EXIT_SUCCESS;
}

int status_main(int argc, char **argv)
{
    bool as_json = false;
    const struct flag flags[] = {{"json", 0, &as_json, "Print JSON, for scripts"}, {0}};
    struct usage usage = {"Show the cluster's state, nodes, resources and addresses.", NULL, flags};
    struct target target = target_find(arguments_parse(argc, argv, &usage).job);
    json_t *request = message_new(MESSAGE_GET_STATUS);

    put_flag(request, "at_once", true);
    put_flag(request, "measure", true);

    json_auto_t *answer = target_ask(&target, request);
    (as_json ? record_print : report_status)(json_object_get(answer, "status"));
    return EXIT_SUCCESS;
}

int stop_main(int argc, char **argv)
{
    struct usage usage = {.purpose = "End the cluster and, unless that runs this, its command."};
    struct target target = target_find(arguments_parse(argc, argv, &usage).job);

    if (target.is_guests) {
        die("that job only lends nodes to the cluster of job %u; take them back with scancel, or "
            "end that cluster with --job %u",
            target.job, target.job);
    }

    /* A script that stops its cluster as it ends, perhaps in failure, keeps its own status. */
    json_t *request = message_new(MESSAGE_SHUT_DOWN);
    put_flag(request, "spare_command", target.is_own);
    json_decref(target_ask(&target, request));
    return EXIT_SUCCESS;
}

/* sray dashboard: how to open it. */
#include <inttypes.h>
#include <stdlib.h>

#include "cli/arguments.h"
#include "cli/forwarder.h"
#include "cli/subcommands.h"
#include "ray/variables.h"
#include "util/message.h"

enum {
    LOCAL_PORT = 8265
};

static int64_t port_of(const json_t *status)
{
    return get_number(json_object_get(status, "ports"), "dashboard");
}

static void print_tunnel(const json_t *status)
{
    AUTO_FREE char *login = login_destination(), *job = cluster_job(status);

    print("\nFrom your own computer:\n");
    print("    ssh -N -L %d:%s:%" PRId64 " %s\n", LOCAL_PORT, get_text(status, "head_address"),
          port_of(status), login);
    print("and open http://localhost:%d\n", LOCAL_PORT);
    print("Or go through a private socket, with `sray dashboard --forward --job %s`.\n", job);
}

static void print_login(const struct message *answer)
{
    const json_t *status = answer->status.status;
    AUTO_FREE char *name = cluster_job(status);

    if (*answer->status.token) {
        print(
            "\nWhen it asks for a token, paste what this prints:\n    sray dashboard --token%s%s\n",
            get_number(status, "job") ? " --job " : "", get_number(status, "job") ? name : "");
    }
}

static int forward(const struct target *target, const struct message *answer)
{
    static struct forwarder forwarder;

    forwarder =
        (struct forwarder){target,
                           {MESSAGE_FORWARD, .forward.port = port_of(answer->status.status)},
                           .browser_port = LOCAL_PORT};
    forwarder_open(&forwarder, NULL);
    print("Forwarding the dashboard until you press Ctrl-C.\n");
    forwarder_print_way_in(&forwarder, "");
    print_login(answer);
    return forwarder_serve(&forwarder);
}

int dashboard_main(int argc, char **argv)
{
    static struct target target;
    bool only_token = false, forwards = false;
    const struct flag flags[] = {
        {"forward", 0, &forwards, .help = "Stay, and reach it as `sray forward` does"},
        {"token", 0, &only_token, .help = "Print the token, and nothing else"},
        {0}};
    struct usage usage = {"Show how to open Ray's dashboard.", NULL, .flags = flags};

    target = target_find(arguments_parse(argc, argv, &usage).job);

    struct message request = {MESSAGE_BRING_UP, .bring_up.outside = target.is_outside};
    AUTO_MESSAGE struct message answer = target_ask_and_stay(
        &target, only_token ? &(struct message){.type = MESSAGE_GET_STATUS} : &request);
    const json_t *status = answer.status.status;

    if (only_token) {
        print("%s\n", answer.status.token);
        return EXIT_SUCCESS;
    }
    if (!get_text_or(status, "dashboard", NULL)) {
        die("this cluster has no dashboard, or it has died; it needs ray[default], and either "
            "--ray-dashboard=on or 4G of memory on the head");
    }
    if (forwards)
        return forward(&target, &answer);
    print("Dashboard: %s\n", get_text(status, "dashboard"));
    if (get_number(status, "job"))
        print_tunnel(status);
    print_login(&answer);
    return EXIT_SUCCESS;
}

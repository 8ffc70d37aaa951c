/* sray dashboard: how to open it. */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/subcommands.h"
#include "cli/target.h"
#include "ray/variables.h"
#include "util/env.h"
#include "util/message.h"

enum {
    LOCAL_PORT = 8265
};

static void print_tunnel(const json_t *status)
{
    char host[HOST_NAME_MAX + 1] = "LOGIN-NODE";
    const char *login = getenv_or("SLURM_SUBMIT_HOST", host);

    (void)gethostname(host, sizeof(host) - 1); /* or the placeholder stays */
    print("\nFrom your own computer:\n");
    print("    ssh -N -L %d:%s:%" PRId64 " %s@%s\n", LOCAL_PORT, get_text(status, "head_address"),
          get_number(json_object_get(status, "ports"), "dashboard"), user_name(), login);
    print("and open http://localhost:%d\n", LOCAL_PORT);
}

int dashboard_main(int argc, char **argv)
{
    bool only_token = false;
    const struct flag flags[] = {
        {"token", 0, &only_token, .help = "Print the token, and nothing else"}, {0}};
    struct usage usage = {"Show how to open Ray's dashboard.", NULL, .flags = flags};
    const char *job = arguments_parse(argc, argv, &usage).job;
    AUTO_MESSAGE struct message answer =
        only_token ? target_status(job) : target_running_status(job);
    const json_t *status = answer.status.status;
    AUTO_FREE char *name = cluster_job(status);

    if (only_token) {
        print("%s\n", answer.status.token);
        return EXIT_SUCCESS;
    }
    if (!get_text_or(status, "dashboard", NULL)) {
        die("this cluster has no dashboard, or it has died; it needs ray[default], and either "
            "--ray-dashboard=on or 4G of memory on the head");
    }
    print("Dashboard: %s\n", get_text(status, "dashboard"));
    if (get_number(status, "job"))
        print_tunnel(status);
    if (*answer.status.token) {
        print(
            "\nWhen it asks for a token, paste what this prints:\n    sray dashboard --token%s%s\n",
            get_number(status, "job") ? " --job " : "", get_number(status, "job") ? name : "");
    }
    return EXIT_SUCCESS;
}

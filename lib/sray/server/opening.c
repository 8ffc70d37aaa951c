/* What follows once the cluster has its network: a dry run's plan, the check, or the command. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "ray/start_line.h"
#include "server/state.h"
#include "server/status_text.h"
#include "util/message.h"
#include "util/process.h"

void opening_print_plan(struct server *server)
{
    json_auto_t *status = status_record(server, DETAIL_ALL);
    const json_t *node;
    size_t i;

    status_print(status);
    status_print_ports(status);
    json_array_foreach (json_object_get(status, "nodes"), i, node) {
        AUTO_STRV struct strv words = ray_start_line(status, node, server->plan->settings, NULL);
        AUTO_FREE char *line = shell_line(&words);

        print("\n%s: ray %s\n", get_text(node, "name"), line);
    }
    leader_post(&server->leader, (struct event){.type = EVENT_COMMAND_ENDED});
}

static void on_checked(void *leader, int status)
{
    leader_post(leader, (struct event){EVENT_CHECK_ENDED, .number = status});
}

void opening_run_check(struct server *server)
{
    char *argv[] = {(char *)process_self(), "check", NULL};
    json_auto_t *status = status_record(server, DETAIL_HOSTS);
    AUTO_STRV struct strv env =
        user_command_environment(&server->leader.command, status, &head_member(server)->variables);
    pid_t pid = process_start(
        &(struct launch){.argv = argv, .env = &env, .input = FD_NULL, .output = STDERR_FILENO});

    if (pid > 0) {
        child_watch(&server->check, pid, on_checked, server);
        return;
    }
    say("cannot run the network check: %s", strerror(errno));
    on_checked(server, EXIT_FAILURE);
}

void opening_run_command(struct server *server)
{
    json_auto_t *status = status_record(server, DETAIL_HOSTS);

    user_command_start(&server->leader.command, status, &head_member(server)->variables);
}

/* From a proven network to a running command: the dry run, the check, and the GCS proxy. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "ray/client_env.h"
#include "ray/start_line.h"
#include "server/cluster.h"
#include "server/report.h"
#include "server/script_lint.h"
#include "util/message.h"
#include "util/process.h"

static void print_dry_run(struct cluster *cluster)
{
    cluster_decide_dashboard(cluster, true);

    json_auto_t *status = cluster_status(cluster);
    const json_t *node;
    size_t i;

    report_status(status);
    report_ports(status);
    json_array_foreach (json_object_get(status, "nodes"), i, node) {
        AUTO_STRV struct strv words = ray_start_line(status, node, cluster->plan->settings, NULL);
        AUTO_FREE char *line = shell_line(&words);

        print("\n%s: ray %s\n", get_text(node, "name"), line);
    }
}

static struct strv environment_of(const struct cluster *cluster)
{
    json_auto_t *status = cluster_status(cluster);
    AUTO_STRV struct strv here = get_strv(cluster->head->proof, "variables");

    return command_environment(&cluster->command, status, &here);
}

static void run_command(struct cluster *cluster)
{
    const struct plan *plan = cluster->plan;

    cluster->state = CLUSTER_WAITING;
    timer_stop(&cluster->progress);
    port_block_release(cluster->ports, PORT_FIRST_FREE);
    gcs_proxy_listen(&cluster->proxy, port_block_take(cluster->ports, PORT_PROXY),
                     &clients_at_proxy, cluster);
    activity_watch(cluster);

    if (plan->client_env || !plan->command)
        cluster_start_ray(cluster,
                          plan->client_env ? json_incref(plan->client_env) : client_env_own("srun"),
                          false);
    if (plan->command) {
        AUTO_STRV struct strv env = environment_of(cluster);

        script_lint_warn(plan->command, cluster->has_hook);
        command_start(&cluster->command, &env);
    }
    cluster_advance(cluster);
}

static void on_checked(void *context, int status)
{
    struct cluster *cluster = context;

    if (cluster->state != CLUSTER_CHECKING)
        return;
    if (status == 0)
        run_command(cluster);
    else
        cluster_fail(cluster, "the network check failed, so the command was not run");
}

static void run_check(struct cluster *cluster)
{
    char *argv[] = {(char *)process_self(), "check", NULL};
    AUTO_STRV struct strv env = environment_of(cluster);
    pid_t pid = process_start(
        &(struct launch){.argv = argv, .env = &env, .input = FD_NULL, .output = STDERR_FILENO});

    cluster->state = CLUSTER_CHECKING;
    timer_stop(&cluster->progress);
    if (pid < 0)
        cluster_fail(cluster, "cannot run the network check: %s", strerror(errno));
    else
        child_watch(&cluster->check, pid, on_checked, cluster);
}

void cluster_open(struct cluster *cluster)
{
    if (cluster->plan->is_dry_run) {
        cluster->state = CLUSTER_WAITING;
        print_dry_run(cluster);
        cluster_stop(cluster);
    } else if (setting_switch(cluster->plan->settings, OPTION_CHECK, false)) {
        run_check(cluster);
    } else {
        run_command(cluster);
    }
}

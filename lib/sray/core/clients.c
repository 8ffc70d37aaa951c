/* Who comes to the GCS proxy. The first client decides Ray's environment. */
#include <string.h>

#include "core/parts.h"

enum {
    IDENTIFY_PATIENCE_MS = 120000, /* longer than a cut-off agent has to come back */
    STEPS_REMEMBERED = 256,
};

/* Anyone can knock without pause, and each order costs the agent a look at all its node's sockets.
 * So it has one order at a time, which names all who came during the last. */
static void ask_about_arrivals(struct core *core, struct node *node)
{
    if (!node->has_arrivals || node->identify_deadline || !node->has_agent || !node_is_alive(node))
        return;
    node->has_arrivals = false;
    node_set_deadline(core, &node->identify_deadline, IDENTIFY_PATIENCE_MS);
    node_order(core, node, MESSAGE_IDENTIFY);
}

void clients_on_arrival(struct core *core, struct node *node)
{
    core->command.lacks_ray |= core->command.grace != GRACE_UNSUSPECTED;
    node->has_arrivals = true;
    ask_about_arrivals(core, node);
}

void clients_on_identified(struct core *core, struct node *node)
{
    node->identify_deadline = 0;
    ask_about_arrivals(core, node);
}

/* No agent can say whose this is, so it counts only once the owner has run `sray env`. */
void clients_on_outsider(struct core *core)
{
    core->command.lacks_ray |= core->state >= CLUSTER_STOPPING;
    if (!core->expects_outsider)
        return;
    core->monitor.idle_since = core->time.now;
    cluster_want_ray(core, ENV_OF_COMMAND, 0, true);
}

/* A bare srun runs its command once for each task, and so do submitit and Hydra. */
static void look_for_copies(struct core *core, const char *step, const char *rank)
{
    struct strv *seen = &core->driver_steps;
    AUTO_FREE char *of_step = format("%s=", step), *of_rank = format("%s=%s", step, rank);

    for (size_t i = 0; i < seen->count; i++) {
        if (!starts_with(seen->items[i], of_step))
            continue;
        if (strcmp(seen->items[i], of_rank) != 0) {
            node_warn(core, head_of(core),
                      "each task of an srun runs its own copy of the program, and these drivers "
                      "compete for one cluster; to run it once, remove srun or give it -N1 -n1");
        }
        return;
    }
    if (seen->count >= STEPS_REMEMBERED)
        strv_remove(seen, 0);
    strv_add(seen, of_rank);
}

static void on_first_client(struct core *core, struct node *node, const struct message *message)
{
    const char *error = message->client.error;

    if (error && core->config.is_interactive) {
        actions_say(core->out, "%s: %s", node->name, error);
        node_order(core, node, MESSAGE_DISMISS)->dismiss.pid = message->client.pid;
    } else if (error) {
        cluster_fail(core, "%s: %s", node->name, error);
    } else if (message->client.client_env) {
        core->first_client_pid = message->client.pid;
        core->is_first_client_driver = message->client.is_driver;
        cluster_want_ray(core, ENV_OF_CLIENT, node->id, false);
    }
}

void clients_on_client(struct core *core, struct node *node, const struct message *message)
{
    if (core->state < CLUSTER_WAITING || !node_is_alive(node) || message->client.pid == 0)
        return;
    core->monitor.idle_since = core->time.now;
    if (message->client.is_driver && message->client.step && message->client.rank)
        look_for_copies(core, message->client.step, message->client.rank);
    if (core->state == CLUSTER_WAITING)
        on_first_client(core, node, message);
    else
        actions_add(core->out, ACTION_COMPARE_CLIENT, node->id);
}

/* The first client at the GCS proxy decides Ray's environment. Later ones are compared with it. */
#include <fnmatch.h>
#include <string.h>

#include "ray/client_env.h"
#include "ray/environment.h"
#include "server/cluster.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/message.h"

enum {
    NAMES_SHOWN = 8,
    STEPS_REMEMBERED = 256
};

json_t *cluster_reached_env(const struct cluster *cluster)
{
    json_t *client_env =
        command_runs(&cluster->command) ? client_env_reached(cluster->command.child.pid) : NULL;

    return client_env ? client_env : client_env_own("the job");
}

/* Anyone can knock without pause, and each order costs the agent a look at all its node's sockets.
 * So it has one order at a time, which names all who came during the last and are still there. */
static void ask_about_arrivals(struct node *node)
{
    if (node->is_identifying || json_object_size(node->arrivals) == 0)
        return;

    json_t *order = message_new(MESSAGE_IDENTIFY);
    put(order, "connections", node->arrivals);
    node->arrivals = NULL;
    node->is_identifying = true;
    channel_send(node->channel, order);
}

void clients_all_identified(struct node *node)
{
    node->is_identifying = false;
    ask_about_arrivals(node);
}

static void on_arrival(void *context, int64_t id, const char *from, const char *to)
{
    struct cluster *cluster = context;
    AUTO_FREE char *host = address_host(from);
    struct node *node = node_at_address(cluster, host);

    if (node) {
        AUTO_FREE char *ends = format(CONNECTION_ENDS, from, to);

        if (!node->arrivals)
            node->arrivals = record_new();
        put_number(node->arrivals, ends, id);
        ask_about_arrivals(node);
    } else if (cluster->expects_outsider) {
        /* No agent can say whose this is, so it counts only once the owner has run `sray env`. */
        cluster->idle_since = clock_ms();
        if (cluster->state == CLUSTER_WAITING)
            cluster_start_ray(cluster, cluster_reached_env(cluster), true);
    }
}

static void on_departure(void *context, const char *from, const char *to)
{
    AUTO_FREE char *host = address_host(from), *ends = format(CONNECTION_ENDS, from, to);
    struct node *node = node_at_address(context, host);

    if (node)
        (void)json_object_del(node->arrivals, ends); /* absent if its agent has been asked */
}

const struct gcs_proxy_handler clients_at_proxy = {on_arrival, on_departure};

/* python and python3 in one folder are the same environment. */
static bool is_same_environment(const char *first, const char *second)
{
    AUTO_FREE char *first_folder = path_parent(first), *second_folder = path_parent(second);

    return is_same_file(first_folder, second_folder) || strcmp(first_folder, second_folder) == 0;
}

/* The hook hands variables to a driver's tasks, but only Ray's daemons read its configuration. */
static bool is_handed_over(const char *name, const json_t *client_env, bool is_fixed)
{
    AUTO_STRV struct strv changed = get_strv(client_env, "changed");

    return json_object_get(client_env, "changed") && (!is_fixed || strv_contains(&changed, name)) &&
           fnmatch("RAY_[[:lower:]]*", name, 0) != 0;
}

static char *describe_lacking(const struct cluster *cluster, const json_t *client_env)
{
    AUTO_STRV struct strv client = get_strv(client_env, "env");
    AUTO_STRV struct strv workers = get_strv(cluster->head->software, "env");
    AUTO_STRV struct strv names = environment_lacking(&client, &workers);

    for (size_t i = names.count; i-- > 0;) {
        if (is_handed_over(names.items[i], client_env, get_flag(cluster->client_env, "fixed")))
            strv_remove(&names, i);
    }
    return names.count ? strv_join_some(&names, NAMES_SHOWN) : NULL;
}

/* A launcher names its image in words of its own, so ask the workers' environment. */
static bool is_in_other_image(const json_t *client_env, const json_t *software)
{
    AUTO_STRV struct strv workers = get_strv(software, "env");
    const char *image = get_text_or(client_env, "image", NULL),
               *rays = client_env_image_in(&workers);

    return image && !(rays && strcmp(image, rays) == 0);
}

static void compare(struct node *node, const json_t *client_env)
{
    struct cluster *cluster = node->cluster;
    const json_t *software = cluster->head->software;
    const char *python = get_text(client_env, "python"), *rays = get_text(software, "executable");
    AUTO_FREE char *lacking = describe_lacking(cluster, client_env), *text = NULL;

    if (is_in_other_image(client_env, software))
        append(&text, "runs in %s, but Ray's workers do not", get_text(client_env, "image"));
    else if (!is_same_environment(python, rays))
        append(&text, "runs in %s, but Ray's workers in %s", python, rays);
    if (lacking)
        append(&text, "%shas variables that the workers do not: %s", text ? ", and " : "", lacking);
    if (text) {
        AUTO_FREE char *warning = format("a client %s; set things up before Ray starts, or pass a "
                                         "runtime_env",
                                         text);

        cluster_warn(cluster, node, warning);
    }
}

void clients_compare_early_ones(struct cluster *cluster)
{
    const json_t *client_env;
    size_t i;

    json_array_foreach (cluster->early_clients, i, client_env)
        compare(cluster->head, client_env);
    json_array_clear(cluster->early_clients);
}

void client_dismiss(struct node *node, int64_t pid)
{
    json_t *order = message_new(MESSAGE_DISMISS);

    put_number(order, "pid", pid);
    channel_send(node->channel, order);
}

/* A bare srun runs its command once for each task, and so do submitit and Hydra. */
static void look_for_copies(struct cluster *cluster, const json_t *client_env)
{
    const json_t *task = json_object_get(client_env, "task");
    const char *step = get_text(task, "step");
    const char *first = get_text_or(cluster->driver_ranks, step, NULL);

    if (task && !first) {
        if (json_object_size(cluster->driver_ranks) >= STEPS_REMEMBERED)
            json_object_clear(cluster->driver_ranks);
        put_text(cluster->driver_ranks, step, get_text(task, "rank"));
    } else if (task && !text_is(task, "rank", first)) {
        cluster_warn(cluster, cluster->head,
                     "each task of an srun runs its own copy of the program, and these drivers "
                     "compete for one cluster; to run it once, remove srun or give it -N1 -n1");
    }
}

void client_identified(struct node *node, json_t *report)
{
    struct cluster *cluster = node->cluster;
    json_t *client_env = json_object_get(report, "profile");
    const char *error = get_text_or(report, "error", NULL);

    if (cluster->state < CLUSTER_WAITING || cluster->state > CLUSTER_READY)
        return;
    gcs_proxy_judge(&cluster->proxy, get_number(report, "id"), !get_flag(report, "foreign"),
                    get_flag(report, "driver"));

    if (get_flag(report, "driver"))
        look_for_copies(cluster, client_env);
    if (get_number(report, "pid"))
        cluster->idle_since = clock_ms();
    if (cluster->state == CLUSTER_WAITING && error && cluster->plan->is_interactive) {
        say("%s: %s", node_name(node), error);
        client_dismiss(node, get_number(report, "pid"));
    } else if (cluster->state == CLUSTER_WAITING && error) {
        cluster_fail(cluster, "%s: %s", node_name(node), error);
    } else if (cluster->state == CLUSTER_WAITING && client_env) {
        cluster->first_client_node = node;
        cluster->first_client_pid = get_number(report, "pid");
        cluster_start_ray(cluster, json_incref(client_env), false);
    } else if (cluster->state == CLUSTER_STARTING && client_env) {
        list_add(cluster->early_clients, json_incref(client_env));
    } else if (client_env) {
        compare(node, client_env);
    } else if (error && !json_object_get(cluster->client_env, "launcher")) {
        cluster_warn(cluster, node, error);
    }
}

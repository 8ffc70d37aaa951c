#include "ray/start_line.h"

#include <inttypes.h>
#include <string.h>

#include "ray/flags.h"
#include "ray/folder.h"
#include "util/message.h"

static void add_number(struct strv *line, const char *flag, const json_t *record, const char *key)
{
    strv_addf(line, "%s=%" PRId64, flag, get_number(record, key));
}

static void add_head_flags(struct strv *line, const json_t *status)
{
    const json_t *ports = json_object_get(status, "ports");
    bool has_dashboard = json_is_string(json_object_get(status, "dashboard"));

    strv_add(line, "--head");
    add_number(line, "--port", ports, "gcs");
    add_number(line, "--ray-client-server-port", ports, "client");
    strv_addf(line, "--include-dashboard=%s", has_dashboard ? "true" : "false");
    /* Not loopback, where the State API would fail on the other nodes. */
    strv_addf(line, "--dashboard-host=%s", get_text(status, "head_address"));
    add_number(line, "--dashboard-port", ports, "dashboard");
}

/* Of a repeated flag Ray takes the last, so all the labels must be one flag. */
static void add_labels(struct strv *line, const json_t *node, const struct strv *users)
{
    json_t *own = json_object_get(node, "labels"), *value;
    AUTO_STRV struct strv labels = {0};
    const char *key;

    json_object_foreach (own, key, value)
        strv_addf(&labels, "%s=%s", key, get_text(own, key));
    for (size_t i = 0; i < users->count; i++) {
        if (*users->items[i])
            strv_add(&labels, users->items[i]);
    }
    AUTO_FREE char *joined = strv_join(&labels, ",");
    strv_addf(line, "--labels=%s", joined);
}

/* The user's last flag, over what the program asked for. Ray explains one that makes no sense. */
static void add_resources(struct strv *line, const struct strv *programs, const struct strv *users)
{
    const char *given = users->count ? users->items[users->count - 1] : "{}";
    json_auto_t *resources = flags_parse_resources(given);
    json_auto_t *asked = programs->count ? flags_parse_resources(programs->items[0]) : NULL;

    if (resources && asked && json_object_update_missing(resources, asked) < 0)
        die("out of memory");

    AUTO_FREE char *text = resources ? json_dumps(resources, JSON_ENSURE_ASCII) : NULL;
    if (users->count > 0 || asked)
        strv_addf(line, "--resources=%s", text ? text : given);
}

static void add_users_flags(struct strv *line, const json_t *node, const json_t *settings,
                            const json_t *client_env)
{
    bool is_head = get_flag(node, "head");
    AUTO_STRV struct strv flags = get_strv(is_head ? client_env : NULL, "head_flags");
    AUTO_STRV struct strv users = flags_for_node(settings, is_head);
    AUTO_STRV struct strv programs_resources = flags_take(&flags, "--resources");
    AUTO_STRV struct strv users_resources = flags_take(&users, "--resources");

    strv_add_all(&flags, users.items);

    AUTO_STRV struct strv labels = flags_take(&flags, "--labels");
    for (size_t i = 0; i < flags.count; i++) {
        if (strcmp(flags.items[i], "--block") != 0) /* launch.py does the waiting */
            strv_add(line, flags.items[i]);
    }
    add_resources(line, &programs_resources, &users_resources);
    add_labels(line, node, &labels);
}

void ray_apply_counts(json_t *node, const json_t *settings)
{
    AUTO_STRV struct strv flags = flags_for_node(settings, get_flag(node, "head"));
    int64_t store = flags_number(&flags, "--object-store-memory", get_number(node, "object_store"));
    int64_t memory = get_number(node, "memory");
    int64_t rest = memory - (store < memory ? store : get_number(node, "object_store"));

    put_number(node, "cpus", flags_number(&flags, "--num-cpus", get_number(node, "cpus")));
    put_number(node, "gpus", flags_number(&flags, "--num-gpus", get_number(node, "gpus")));
    put_number(node, "object_store", store);
    put_number(node, "memory", store + flags_number(&flags, "--memory", rest));
}

struct strv ray_start_line(const json_t *status, const json_t *node, const json_t *settings,
                           const json_t *client_env)
{
    struct strv line = {0};

    strv_add(&line, "start");
    if (get_flag(node, "head")) {
        add_head_flags(&line, status);
    } else {
        strv_addf(&line, "--address=%s:%" PRId64, get_text(status, "head_address"),
                  get_number(json_object_get(status, "ports"), "gcs"));
    }
    strv_addf(&line, "--temp-dir=%s/" FOLDER_RAY, get_text(status, "folder"));
    strv_addf(&line, "--node-ip-address=%s", get_text(node, "address"));
    strv_addf(&line, "--node-name=%s", get_text(node, "name"));
    add_number(&line, "--num-cpus", node, "cpus");
    add_number(&line, "--num-gpus", node, "gpus");
    strv_addf(&line, "--memory=%" PRId64,
              get_number(node, "memory") - get_number(node, "object_store"));
    add_number(&line, "--object-store-memory", node, "object_store");
    strv_addf(&line, "--object-spilling-directory=%s", get_text(node, "spill"));

    /* With 0 the kernel picks, so these cannot collide. A node's other ports default to it. */
    strv_add(&line, "--min-worker-port=0");
    strv_add(&line, "--max-worker-port=0");
    strv_add(&line, "--dashboard-agent-listen-port=0");

    add_users_flags(&line, node, settings, client_env);
    return line;
}

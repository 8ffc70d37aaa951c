#include "ray/start_line.h"

#include <inttypes.h>
#include <string.h>

#include "base/settings.h"
#include "system/folder.h"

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

/* Of a repeated flag Ray takes the last, so the user's labels and ours must be one flag. */
static void add_users_flags(struct strv *line, struct strv *labels, struct strv flags)
{
    for (size_t i = 0; i < flags.count; i++) {
        if (starts_with(flags.items[i], "--labels="))
            strv_add(labels, flags.items[i] + strlen("--labels="));
        else if (strcmp(flags.items[i], "--labels") == 0 && i + 1 < flags.count)
            strv_add(labels, flags.items[++i]);
        else if (strcmp(flags.items[i], "--block") != 0) /* launch.py does the waiting */
            strv_add(line, flags.items[i]);
    }
    strv_clear(&flags);
}

struct strv ray_start_line(const json_t *status, const json_t *node, const json_t *settings)
{
    struct strv line = {0};
    AUTO_STRV struct strv labels = {0};
    json_t *value;
    const char *key;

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

    json_object_foreach (json_object_get(node, "labels"), key, value)
        strv_addf(&labels, "%s=%s", key, get_text(json_object_get(node, "labels"), key));
    add_users_flags(&line, &labels, setting_words(settings, OPTION_ARGS));
    if (get_flag(node, "head"))
        add_users_flags(&line, &labels, setting_words(settings, OPTION_HEAD_ARGS));

    for (size_t i = labels.count; i-- > 0;) {
        if (!*labels.items[i])
            strv_remove(&labels, i);
    }
    AUTO_FREE char *joined = strv_join(&labels, ",");
    strv_addf(&line, "--labels=%s", joined);
    return line;
}

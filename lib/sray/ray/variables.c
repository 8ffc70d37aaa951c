#include "ray/variables.h"

#include <inttypes.h>
#include <string.h>

#include "added.h"
#include "ray/folder.h"
#include "ray/hook.h"

/* vLLM counts up from VLLM_PORT, so it gets the upper half of the user's ports. */
enum {
    VLLM_PORT_OFFSET = 8,
    HOSTS_LISTED_MAX = 256
};

static bool is_gone(const json_t *node)
{
    return text_is(node, "state", "gone");
}

static int64_t default_vllm_port(const json_t *status)
{
    return get_number(json_object_get(status, "ports"), "first_free") + VLLM_PORT_OFFSET;
}

char *cluster_job(const json_t *status)
{
    char *text = format("%" PRId64, get_number(status, "job"));

    if (json_is_integer(json_object_get(status, "step")))
        append(&text, ".%" PRId64, get_number(status, "step"));
    return text;
}

char *cluster_hosts(const json_t *status)
{
    const json_t *nodes = json_object_get(status, "nodes"), *node;
    bool has_room = json_array_size(nodes) <= HOSTS_LISTED_MAX;
    char *hosts = copy("localhost,127.0.0.1");
    size_t i;

    json_array_foreach (nodes, i, node) {
        if ((has_room || get_flag(node, "head")) && *get_text(node, "address"))
            append(&hosts, ",%s,%s", get_text(node, "name"), get_text(node, "address"));
    }
    if (!has_room && *get_text(status, "network"))
        append(&hosts, ",%s", get_text(status, "network"));
    return hosts;
}

struct strv cluster_variables(const json_t *status, const char *hosts, enum audience audience)
{
    const json_t *ports = json_object_get(status, "ports");
    const char *head = get_text(status, "head_address"), *folder = get_text(status, "folder");
    bool has_token = text_is(status, "auth", "token");
    AUTO_FREE char *job = cluster_job(status);
    struct strv list = {0};

    strv_addf(&list, "RAY_ADDRESS=%s:%" PRId64, head,
              get_number(ports, audience == FOR_RAY ? "gcs" : "gate"));
    strv_addf(&list, "RAY_AUTH_MODE=%s", has_token ? "token" : "disabled");
    strv_addf(&list, "SRAY_HEAD_ADDR=%s", head);
    strv_addf(&list, "SRAY_NODES=%" PRId64, get_number(status, "node_count"));
    strv_addf(&list, "SRAY_CPUS=%" PRId64, get_number(status, "cpus"));
    strv_addf(&list, "SRAY_GPUS=%" PRId64, get_number(status, "gpus"));
    strv_addf(&list, "SRAY_GPUS_PER_NODE=%" PRId64, get_number(status, "gpus_per_node"));
    strv_addf(&list, "SRAY_FREE_PORT=%" PRId64, get_number(ports, "first_free"));

    /* For the client hook */
    if (get_flag(status, "attach"))
        strv_addf(&list, VARIABLE_HOOK "=%s", hook_python_path());
    strv_addf(&list, "SRAY_FOLDER=%s", folder);
    strv_addf(&list, VARIABLE_PROXY "=%s:%" PRId64, head, get_number(ports, "gate"));
    strv_addf(&list, "SRAY_CLUSTER=%s", job);
    strv_addf(&list, VARIABLE_HOSTS "=%s", hosts);
    if (audience == FOR_OUTSIDER)
        return list;

    strv_addf(&list, VARIABLE_VLLM_PORT "=%" PRId64, default_vllm_port(status));
    if (has_token)
        strv_addf(&list, "RAY_AUTH_TOKEN_PATH=%s/" FOLDER_TOKEN, folder);
    strv_addf(&list, VARIABLE_CONTROL "=%s", get_text(status, "control"));
    strv_addf(&list, VARIABLE_JOB "=%" PRId64, get_number(status, "job"));
    if (audience == FOR_RAY)
        strv_addf(&list, "RAY_TMPDIR=%s", folder);
    return list;
}

struct strv cluster_defaults(const json_t *status, enum audience audience)
{
    struct strv list = {0};

    /* Ray's own hook would run uv again in each worker, which already has uv's environment. */
    strv_add(&list, "RAY_ENABLE_UV_RUN_RUNTIME_ENV=0");
    /* Ray's monitor knows of no pools, and would print errors for work that only waits for one. */
    strv_add(&list, "RAY_SCHEDULER_EVENTS=0");
    /* Clients wait at the GCS proxy for as long as the cluster may take. */
    if (audience != FOR_RAY) {
        strv_addf(&list, "RAY_gcs_rpc_server_connect_timeout_s=%" PRId64,
                  get_number(status, "start_timeout"));
    }
    if (audience != FOR_OUTSIDER) {
        strv_add(&list, "SPT_NOENV=1"); /* or setproctitle wipes /proc/PID/environ */
        strv_addf(&list, "VLLM_PORT=%" PRId64, default_vllm_port(status));
    }
    if (audience == FOR_RAY)
        strv_add(&list, "RAY_USAGE_STATS_ENABLED=0");
    return list;
}

/* Adds NAME=VALUE to `entries` if the list in that variable lacks any of `items`. */
static void extend(struct strv *entries, const struct strv *env, const char *name,
                   const char *items, const char *separator)
{
    const char *given = env_get(env, name) ? env_get(env, name) : "";
    AUTO_STRV struct strv had = strv_split(given, separator), wanted = strv_split(items, separator);
    AUTO_FREE char *lacking = NULL;

    for (size_t i = 0; i < wanted.count; i++) {
        if (!strv_contains(&had, wanted.items[i]))
            append(&lacking, "%s%s", lacking ? separator : "", wanted.items[i]);
        strv_add(&had, wanted.items[i]);
    }
    if (lacking && strcmp(given, "*") != 0) /* which exempts every host from the proxy already */
        strv_addf(entries, "%s=%s%s%s", name, lacking, *given ? separator : "", given);
}

struct strv variables_extensions(const struct strv *env, const struct strv *variables)
{
    const char *hook = env_get(variables, VARIABLE_HOOK),
               *hosts = env_get(variables, VARIABLE_HOSTS);
    struct strv entries = {0};

    if (hook) {
        AUTO_FREE char *files = hook_files();

        extend(&entries, env, "PYTHONPATH", hook, ":");
        extend(&entries, env, "APPTAINER_CONTAINLIBS", files, ",");
        extend(&entries, env, "SINGULARITY_CONTAINLIBS", files, ",");
    }
    /* Programs prefer the small letters, so a new no_proxy would hide the user's NO_PROXY. */
    if (hosts && env_get(env, "no_proxy"))
        extend(&entries, env, "no_proxy", hosts, ",");
    if (hosts && (env_get(env, "NO_PROXY") || !env_get(env, "no_proxy")))
        extend(&entries, env, "NO_PROXY", hosts, ",");
    return entries;
}

static void apply(struct strv *env, struct strv *added, const struct strv *entries, bool replace)
{
    for (size_t i = 0; entries && i < entries->count; i++) {
        AUTO_FREE char *name = env_name(entries->items[i]);
        const char *value = env_get(entries, name);

        if (value && (replace || !env_get(env, name))) {
            env_set(env, name, value);
            strv_addf(added, "%s:%x", name, added_digest(value));
        }
    }
}

void variables_apply(struct strv *env, const char *list_name, const struct strv *variables,
                     const struct strv *defaults)
{
    const char *earlier = env_get(env, list_name);
    AUTO_STRV struct strv added = strv_split(earlier ? earlier : "", ",");
    AUTO_STRV struct strv extensions = variables_extensions(env, variables);

    apply(env, &added, variables, true);
    apply(env, &added, defaults, false);
    apply(env, &added, &extensions, false); /* only a list that sray began is its own */
    env_merge(env, &extensions);

    AUTO_FREE char *list = strv_join(&added, ",");
    env_set(env, list_name, list);
}

char *cluster_hostfile(const json_t *status)
{
    AUTO_STRV struct strv lines = {0};
    json_auto_t *slots_by_name = record_new(); /* two components of a job can share a node */
    const char *name;
    json_t *node;
    size_t i;

    json_array_foreach (json_object_get(status, "nodes"), i, node) {
        int64_t gpus = get_number(node, "allocated_gpus");
        int64_t slots = gpus ? gpus : get_number(node, "allocated_cpus");

        name = get_text(node, "name");
        if (!is_gone(node))
            put_number(slots_by_name, name, get_number(slots_by_name, name) + slots);
    }
    json_object_foreach (slots_by_name, name, node)
        strv_addf(&lines, "%s slots=%" PRId64 "\n", name, get_number(slots_by_name, name));
    return strv_join(&lines, "");
}

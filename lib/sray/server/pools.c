/* What the core does not hold of each pool: its flags, and the settings of its nodes. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "handover.h"
#include "ray/flags.h"
#include "ray/memory_plan.h"
#include "ray/start_line.h"
#include "server/state.h"
#include "slurm/call.h"
#include "slurm/job.h"
#include "slurm/pool_job.h"
#include "slurm/pyxis.h"
#include "util/env.h"
#include "util/message.h"
#include "util/parse.h"

/* The cluster's, less those that are about its own job, with the pool's on top. Ray's environment
 * comes from the supervisor unless the pool names one. */
static json_t *settings_for(const struct server *server, const json_t *definition)
{
    static const enum option_id dropped[] = {
        OPTION_CLUSTER,   OPTION_WORKERS,   OPTION_PYTHON,       OPTION_SETUP, OPTION_LAUNCHER,
        OPTION_MIN_NODES, OPTION_MAX_NODES, OPTION_IDLE_TIMEOUT, OPTION_CHECK, OPTION_REQUEUE};
    AUTO_STRV struct strv container_flags = get_strv(definition, "container_flags");
    json_t *settings = json_deep_copy(server->plan->settings);
    json_t *container = json_object_get(settings, SETTING_CONTAINER);

    /* Any of them may be absent. */
    for (size_t i = 0; i < LENGTH(dropped); i++)
        (void)json_object_del(settings, option_specs[dropped[i]].name);
    (void)json_object_del(container, "node");
    (void)json_object_del(container, "script");
    (void)json_object_update(settings, json_object_get(definition, "settings"));
    put_text(settings, option_specs[OPTION_JOIN].name, server->core.config.name);
    if (container_flags.count > 0) {
        put(settings, SETTING_CONTAINER,
            pyxis_request(&container_flags, &(struct strv){0}, get_text(definition, "directory")));
    }
    return settings;
}

static json_t *definition_like_own_job(const struct server *server, struct message *request)
{
    const struct member *head = head_member(server);
    AUTO_STRV struct strv flags =
        pool_job_flags_like(server->plan->slurm_job, head->share, head->allocated_cpus,
                            job_node_has_memory(head->share) ? server->core.head_memory : 0);
    json_t *definition = record_new();

    request->scale.nodes = 1;
    request->scale.cpus = head->allocated_cpus;
    request->scale.gpus = head->allocated_gpus;
    request->scale.memory = server->core.head_memory;
    put_strv(definition, "flags", &flags);
    return definition;
}

/* From what Slurm allocates to what Ray offers to tasks, as an agent will work it out. */
static void apply_settings(const struct server *server, struct message *request)
{
    json_auto_t *settings = settings_for(server, request->scale.definition), *node = record_new();
    struct memory_plan plan =
        memory_plan(setting(settings, OPTION_OBJECT_STORE), request->scale.memory, INT64_MAX);

    free(plan.error); /* the agent will say it */
    put_number(node, "cpus", request->scale.cpus);
    put_number(node, "gpus", request->scale.gpus);
    put_number(node, "memory", request->scale.memory);
    put_number(node, "object_store", plan.object_store);
    ray_apply_counts(node, settings);
    request->scale.cpus = get_number(node, "cpus");
    request->scale.gpus = get_number(node, "gpus");
    request->scale.memory = get_number(node, "memory") - get_number(node, "object_store");
    if (request->scale.memory < 0)
        request->scale.memory = 0;
}

void pools_complete_request(struct server *server, struct message *request)
{
    bool is_new = !core_find_pool(&server->core, request->scale.name);

    replace_record(&server->new_definition, request->scale.definition);
    if (!server->new_definition && is_new && head_member(server)->hardware)
        server->new_definition = definition_like_own_job(server, request);
    request->scale.definition = server->new_definition;
    if (server->new_definition)
        apply_settings(server, request);
    else
        request->scale.nodes = 0;
}

void pools_define(struct server *server, size_t id)
{
    replace_record(&server->definitions[id], server->new_definition);
}

void pools_add_default(struct server *server)
{
    const struct plan *plan = server->plan;
    int64_t own = (int64_t)json_array_size(plan->nodes);
    int64_t most = setting_count(plan->settings, OPTION_MAX_NODES, own);
    struct message request = {MESSAGE_SCALE, .scale = {POOL_DEFAULT, 0, most - own, UNCHANGED}};

    if (most == own || core_find_pool(&server->core, POOL_DEFAULT))
        return;
    if (most < own || !plan->job) {
        say("warning: --ray-max-nodes=%" PRId64 " has no effect, since %s", most,
            plan->job ? "the job itself has more nodes; raise it, or lower --nodes"
                      : "this is not a Slurm job");
        return;
    }
    pools_complete_request(server, &request);
    leader_post(&server->leader, (struct event){EVENT_POOL_WANTED, .message = &request});
}

static void put_extras(json_t *record, const json_t *settings)
{
    AUTO_STRV struct strv flags = flags_for_node(settings, false);
    AUTO_STRV struct strv resources = flags_take(&flags, "--resources");
    AUTO_STRV struct strv labels = flags_take(&flags, "--labels");

    put_strv(record, "labels", &labels);
    if (resources.count > 0)
        put(record, "resources", flags_parse_resources(resources.items[resources.count - 1]));
}

json_t *pools_for_ray(const struct server *server)
{
    const struct core *core = &server->core;
    json_t *records = list_new();

    for (size_t i = 0; i < core->scaling.pool_count; i++) {
        const struct pool *pool = &core->scaling.pools[i];
        const struct node *sample = core->nodes[pool->sample];
        int64_t max = pool_most_jobs(core, pool);
        json_auto_t *settings = settings_for(server, server->definitions[i]);
        json_t *record = record_new();

        put_text(record, "name", pool->name);
        put_number(record, "version", pool->version);
        put_number(record, "min_nodes", (pool->min < max ? pool->min : max) * pool->nodes);
        put_number(record, "max_nodes", max * pool->nodes);
        put_number(record, "cpus", pool->node.cpus / WHOLE);
        put_number(record, "gpus", pool->node.gpus / WHOLE);
        put_number(record, "memory", pool->node.megabytes << 20);
        if (pool->sample)
            put_textf(record, "sample", "%u/%s", sample->job, sample->name);
        put_extras(record, settings);
        list_add(records, record);
    }
    return records;
}

/* --parsable prints ID or ID;CLUSTER, and a site's filter may print more before that. */
static void on_submitted(void *leader, enum slurm_result result, const struct strv *output,
                         const char *complaint)
{
    const char *last = output->count > 0 ? output->items[output->count - 1] : "";
    int64_t id = 0;

    if (!take_digits(&last, &id) || (*last && *last != ';') || id == 0 || id > UINT32_MAX)
        id = result == SLURM_REFUSED ? SLURM_REFUSED : SLURM_WAS_SILENT;
    leader_post(leader, (struct event){EVENT_JOB_SUBMITTED, .number = id, .text = complaint});
}

void pools_submit(struct server *server, size_t id, int64_t left_ms)
{
    const struct config *config = &server->core.config;
    AUTO_STRV struct strv flags = get_strv(server->definitions[id], "flags");
    AUTO_STRV struct strv line =
        pool_job_line(&flags, config->pool_job_name, config->pool_output, left_ms / 1000);
    AUTO_STRV struct strv env = pool_job_environment();
    json_auto_t *handover = record_new();

    put_text(handover, "name", server->core.scaling.pools[id].name);
    put_text(handover, "job_name", config->pool_job_name);
    put(handover, "settings", settings_for(server, server->definitions[id]));

    AUTO_FREE char *text = record_encode(handover);
    env_set(&env, HANDOVER_POOL, text);
    slurm_call(line.items, &env, on_submitted, server);
}

static void on_cancelled(void *leader, enum slurm_result result, const struct strv *output,
                         const char *complaint)
{
    (void)output, (void)complaint;
    leader_post(leader, (struct event){EVENT_JOBS_CANCELLED, .number = result});
}

void pools_cancel(struct server *server, const char *ids)
{
    AUTO_STRV struct strv line = {0}, words = strv_split(ids ? ids : "", " ");

    strv_add(&line, "scancel");
    strv_add_all(&line, words.items);
    if (!ids) {
        strv_addf(&line, "--user=%u", getuid());
        strv_addf(&line, "--name=%s", server->core.config.pool_job_name);
    }
    slurm_call(line.items, NULL, on_cancelled, server);
}

void pools_remove_empty_output(const struct server *server)
{
    const char *path = server->core.config.pool_output;
    struct stat status;

    if (server->core.scaling.pool_count > 0 && stat(path, &status) == 0 && status.st_size == 0)
        (void)unlink(path); /* or an empty file stays */
}

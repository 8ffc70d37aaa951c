/* The pools in the status record. As in status.c, a field's name and meaning are for good. */
#include "server/state.h"

static const char *state_of(const struct core *core, const struct pool_job *job)
{
    switch (job->state) {
    case POOL_JOB_SUBMITTING:
    case POOL_JOB_UNCONFIRMED:
        return "submitting";
    case POOL_JOB_QUEUED:
        return job->running_since ? "starting" : "pending";
    case POOL_JOB_CALLED:
        return pool_job_is_draining(core, job) ? "draining"
               : job->has_served               ? "running"
                                               : "starting";
    case POOL_JOB_ENDING:
        break;
    }
    return "ending";
}

static json_t *job_record(const struct core *core, const struct pool_job *job)
{
    const struct allocation *allocation = job->allocation;
    AUTO_STRV struct strv nodes = {0};
    json_t *record = record_new();

    for (size_t i = 0; allocation && i < allocation->size; i++)
        strv_add(&nodes, core->nodes[allocation->first_node + i]->name);
    put_number_if(record, "job", job->id != 0, job->id);
    put_text(record, "state", state_of(core, job));
    put_text_or_null(record, "reason", job->state == POOL_JOB_QUEUED ? job->reason : NULL);
    put_strv(record, "nodes", &nodes);
    return record;
}

static json_t *pool_record(const struct core *core, const struct pool *pool,
                           const json_t *definition)
{
    json_t *record = record_new(), *jobs = list_new();

    for_each_pool_job (job, core) {
        if (job->pool == pool)
            list_add(jobs, job_record(core, job));
    }
    put_text(record, "name", pool->name);
    put_text(record, "state", pool->is_paused ? "paused" : "active");
    put_text_or_null(record, "problem", pool->trouble);
    put_number(record, "min", pool->min);
    put_number(record, "max", pool->max);
    put_number_if(record, "idle", pool->idle_ms != 0, pool->idle_ms / 1000);
    put(record, "flags", json_incref(json_object_get(definition, "flags")));
    put_number(record, "nodes_per_job", pool->nodes);
    put_number(record, "cpus", pool->node.cpus / WHOLE);
    put_number(record, "gpus", pool->node.gpus / WHOLE);
    put_number(record, "task_memory", pool->node.megabytes << 20);
    put(record, "jobs", jobs);
    return record;
}

json_t *pool_status_list(const struct server *server)
{
    const struct core *core = &server->core;
    json_t *pools = list_new();

    for (size_t i = 0; i < core->scaling.pool_count; i++)
        list_add(pools, pool_record(core, &core->scaling.pools[i], server->definitions[i]));
    return pools;
}

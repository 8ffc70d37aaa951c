/* The pools, and what is done each second to give them the size that policy.c asks for. */
#include <string.h>

#include "core/parts.h"

enum {
    PLAN_EVERY_MS = 1000,
    SECOND_LOOK_MS = 900,     /* work that waits less than this does not count */
    SETTLING_MS = 2000,       /* for Ray to move waiting work onto a new node */
    LONGEST_SPARE_MS = 60000, /* for a queued job that is not needed to keep its place */
    SHORTEST_JOB_MS = 130000, /* Slurm counts in minutes, and a job drains for most of its last */
};

/* A pool's jobs, by what they are good for. */
struct census {
    int64_t all, coming, serving, draining;
    int64_t on_their_way; /* those of `coming` that have not joined */
};

struct pool *core_find_pool(const struct core *core, const char *name)
{
    for (size_t i = 0; i < core->scaling.pool_count; i++) {
        if (strcmp(core->scaling.pools[i].name, name) == 0)
            return (struct pool *)&core->scaling.pools[i];
    }
    return NULL;
}

static char *objection_to(const struct core *core, const struct pool *pool,
                          const struct message *request)
{
    int64_t min = request->scale.min, max = request->scale.max;

    if (core->config.scale_limit == 0 && (min > 0 || max > 0))
        return copy("this site does not let a cluster submit jobs (scale-limit=0); add nodes with "
                    "`sbatch --ray-join`");
    if (!pool && min == UNCHANGED && max == UNCHANGED)
        return format("the cluster has no pool %s; give --max to add it", request->scale.name);
    if (pool && max == UNCHANGED && min > pool->max)
        return format("--min=%lld is more than the pool's maximum of %lld; give --max too",
                      (long long)min, (long long)pool->max);
    if (!pool && core->scaling.pool_count == POOLS_MAX)
        return format("a cluster can have only %d pools; change one of those", POOLS_MAX);
    if (!pool && request->scale.nodes <= 0)
        return copy("the cluster is still forming; try again in a moment");
    return NULL;
}

static void define(struct core *core, struct pool *pool, const struct message *request)
{
    pool->version++;
    pool->sample = 0;
    pool->nodes = request->scale.nodes;
    pool->node = shape_of((struct resources){request->scale.cpus, request->scale.gpus,
                                             .memory = request->scale.memory});
    actions_add(core->out, ACTION_DEFINE_POOL, (size_t)(pool - core->scaling.pools));
}

char *pools_change(struct core *core, const struct message *request)
{
    struct pool *pool = core_find_pool(core, request->scale.name);
    char *objection = objection_to(core, pool, request);

    if (objection)
        return objection;
    if (!pool) {
        pool = &core->scaling.pools[core->scaling.pool_count++];
        *pool = (struct pool){copy(request->scale.name), .idle_ms = core->config.shrink_after_ms};
    }
    if (request->scale.nodes > 0)
        define(core, pool, request);
    if (request->scale.max >= 0) {
        pool->max = request->scale.max;
        pool->min = pool->min < pool->max ? pool->min : pool->max;
    }
    if (request->scale.min >= 0) {
        pool->min = request->scale.min;
        pool->max = pool->max > pool->min ? pool->max : pool->min;
    }
    if (request->scale.idle_ms >= 0)
        pool->idle_ms = request->scale.idle_ms;
    pool->window = 1;
    pool->is_paused = false;
    pool->retry_at = pool->refusals = pool->failed_starts = 0;
    replace_text(&pool->trouble, NULL);
    core->load.demand_count = 0; /* they name the pools as those were */
    core->load.deadline = 0;
    core->scaling.plan_at = core->time.now;
    load_want_soon(core);
    return NULL;
}

bool pool_job_is_draining(const struct core *core, const struct pool_job *job)
{
    const struct allocation *allocation = job->allocation;

    for (size_t i = 0; job->state == POOL_JOB_CALLED && i < allocation->size; i++) {
        const struct node *node = core->nodes[allocation->first_node + i];

        if (node_is_alive(node) && !node->drain)
            return false;
    }
    return job->state == POOL_JOB_CALLED && allocation->size > 0;
}

static bool is_serving(const struct core *core, const struct pool_job *job)
{
    return job->state == POOL_JOB_CALLED && job->has_served && !pool_job_is_draining(core, job);
}

static struct census count_jobs(const struct core *core, const struct pool *pool)
{
    struct census census = {0};

    for_each_pool_job (job, core) {
        census.all += job->pool == pool;
        if (job->pool != pool || job->state == POOL_JOB_ENDING)
            continue;
        if (pool_job_is_draining(core, job)) {
            census.draining++;
        } else if (job->has_served &&
                   (!core_is_serving(core) ||
                    core->load.taken_at >= job->allocation->joined_at + SETTLING_MS)) {
            census.serving++;
        } else {
            census.coming++;
            census.on_their_way += !job->has_served;
        }
    }
    return census;
}

/* The newest has waited least, so it loses least. */
static struct pool_job *newest_queued(const struct core *core, const struct pool *pool)
{
    struct pool_job *newest = NULL;

    for_each_pool_job (job, core) {
        if (job->pool == pool && job->state == POOL_JOB_QUEUED)
            newest = job;
    }
    return newest;
}

/* For how long all its nodes have been idle, by the last answer. */
static int64_t idle_time(const struct core *core, const struct pool_job *job)
{
    int64_t shortest = core->time.now - job->allocation->joined_at;

    for (size_t i = 0; core_is_serving(core) && i < job->allocation->size; i++) {
        const struct node *node = core->nodes[job->allocation->first_node + i];
        bool is_known = node->state == NODE_RUNNING && node->use_serial == core->load.answered;
        int64_t idle_ms = is_known && node->use.drivers == 0 ? node->use.idle_ms : 0;

        if (idle_ms > core->time.now - node->needed_at)
            idle_ms = core->time.now - node->needed_at;
        if (node_is_alive(node) && idle_ms < shortest)
            shortest = idle_ms;
    }
    return shortest;
}

static struct pool_job *most_idle(const struct core *core, const struct pool *pool)
{
    struct pool_job *most = NULL;

    for_each_pool_job (job, core) {
        if (job->pool == pool && is_serving(core, job) &&
            (!most || idle_time(core, job) >= idle_time(core, most)))
            most = job;
    }
    return most;
}

static void shrink(struct core *core, struct pool *pool)
{
    struct census census = count_jobs(core, pool);
    int64_t useful = census.coming + census.serving;
    int64_t joined = useful - census.on_their_way;
    struct pool_job *job;

    for_each_pool_job (outdated, core) {
        if (outdated->pool == pool && outdated->state == POOL_JOB_QUEUED &&
            outdated->version != pool->version) {
            pool_jobs_cancel(core, outdated);
            useful--;
        }
    }
    for (; useful > pool->max && (job = newest_queued(core, pool)); useful--)
        pool_jobs_cancel(core, job);
    for (; joined > pool->max && (job = most_idle(core, pool)); joined--)
        draining_start_all(core, job->allocation, DRAIN_POOL_TOO_LARGE, 0);
    for (; joined > pool->min && pool->idle_ms > 0 && (job = most_idle(core, pool)) &&
           idle_time(core, job) >= pool->idle_ms;
         joined--)
        draining_start_all(core, job->allocation, DRAIN_IDLE, 0);
}

static struct supply supply_of(const struct core *core, const struct pool *pool)
{
    struct census census = count_jobs(core, pool);
    int64_t max = pool_most_jobs(core, pool);

    return (struct supply){pool->node, pool->nodes, pool->min - census.serving,
                           pool->is_paused ? census.coming : max - census.serving - census.draining,
                           .is_closed = pool->max == 0};
}

static void since_when(const struct core *core, int64_t *since, bool holds)
{
    *since = !holds ? 0 : *since ? *since : core->time.now;
}

static void give_up_spare_jobs(struct core *core, struct pool *pool, int64_t wanted)
{
    int64_t spare = count_jobs(core, pool).on_their_way - wanted;
    struct pool_job *job;

    since_when(core, &pool->spare_since, spare > 0);
    if (spare <= 0 || core->time.now - pool->spare_since < sooner(pool->idle_ms, LONGEST_SPARE_MS))
        return;
    while (spare-- > 0 && (job = newest_queued(core, pool)))
        pool_jobs_cancel(core, job);
}

static void grow(struct core *core, struct pool *pool, int64_t wanted)
{
    struct census census = count_jobs(core, pool);
    int64_t end = own_allocation(core)->end;

    since_when(core, &pool->short_since, wanted > census.coming);
    if (wanted == 0 && census.coming == 0)
        pool->window = 1;

    bool is_needed =
        census.coming + census.serving < pool->min ||
        (pool->short_since && core->load.taken_at >= pool->short_since + SECOND_LOOK_MS);
    if (is_needed && !pool->is_paused && core->time.now >= pool->retry_at &&
        census.all < pool->max && census.on_their_way < pool->window &&
        (!end || end - core->time.now >= SHORTEST_JOB_MS) && pool_jobs_can_submit(core))
        pool_jobs_submit(core, pool);
}

void pools_advance(struct core *core)
{
    struct scaling *scaling = &core->scaling;
    struct supply supplies[POOLS_MAX];
    int64_t wanted[POOLS_MAX];

    scaling->is_closed |= core->is_ending || core->requeue.state >= REQUEUE_WARNED;
    if (!is_due(&core->time, scaling->plan_at))
        return;
    scaling->plan_at = 0;
    if (scaling->is_closed || scaling->pool_count == 0)
        return;
    if (core->state >= CLUSTER_WAITING && !core->config.is_dry_run && !core->is_shutting_down &&
        !command_is_being_ended(&core->command, &core->time)) {
        for (size_t i = 0; i < scaling->pool_count; i++) {
            shrink(core, &scaling->pools[i]);
            supplies[i] = supply_of(core, &scaling->pools[i]);
        }
        policy_count_jobs(supplies, scaling->pool_count, core->load.demands,
                          core->load.demand_count, wanted);
        for (size_t i = 0; i < scaling->pool_count; i++) {
            give_up_spare_jobs(core, &scaling->pools[i], wanted[i]);
            grow(core, &scaling->pools[i], wanted[i]);
        }
    }
    scaling->plan_at = core->time.now + PLAN_EVERY_MS;
}

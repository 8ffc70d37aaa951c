/* The setters of cluster_opts_t and cluster_config_t. */
#include "cluster/api/options.h"

#include "cluster/api/request.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

cluster_opts_t *cluster_opts_new(void)
{
    cluster_opts_t *opts = malloc(sizeof *opts);

    if (!opts) {
        (void)fail_memory();
        return NULL;
    }
    *opts = (cluster_opts_t){.shape = default_shape, .retries = RETRIES_UNSET, .outputs = 1};
    return opts;
}

void cluster_opts_free(cluster_opts_t *opts)
{
    if (!opts)
        return;
    free(opts->inputs);
    free(opts->journal);
    free(opts);
}

static bool is_gpu(const char *name)
{
    return name && strcmp(name, "GPU") == 0;
}

int cluster_opts_resource(cluster_opts_t *opts, const char *name, double amount)
{
    if (!opts)
        return fail(CLUSTER_EINVAL, "opts is NULL");
    if (is_gpu(name) && amount > 1 && amount != floor(amount))
        return fail(CLUSTER_EINVAL, "%g GPUs: ask for whole GPUs, or for a part of one", amount);
    return resources_set(&opts->shape.needs, name, amount);
}

int cluster_opts_cpus(cluster_opts_t *opts, double cpus)
{
    return cluster_opts_resource(opts, "CPU", cpus);
}

int cluster_opts_gpus(cluster_opts_t *opts, double gpus)
{
    return cluster_opts_resource(opts, "GPU", gpus);
}

int cluster_opts_memory(cluster_opts_t *opts, double bytes)
{
    return cluster_opts_resource(opts, "memory", bytes > 0 ? ceil(bytes) : bytes);
}

int cluster_opts_spread(cluster_opts_t *opts, int spread)
{
    if (!opts)
        return fail_null("opts");
    memset(opts->shape.node, 0, sizeof opts->shape.node);
    opts->shape.spread = spread != 0;
    return 0;
}

int cluster_opts_node(cluster_opts_t *opts, const char *node)
{
    if (!opts)
        return fail_null("opts");

    int error = node ? check_name(node, "node") : 0;
    if (!error)
        error = cluster_opts_spread(opts, 0);
    if (!error && node)
        memcpy(opts->shape.node, node, strlen(node) + 1);
    return error;
}

static int set_count(int *field, int count, const char *what)
{
    if (count < 0)
        return fail(CLUSTER_EINVAL, "%d is not a number of %s; give 0 or more", count, what);
    *field = count;
    return 0;
}

int cluster_opts_retries(cluster_opts_t *opts, int retries)
{
    return opts ? set_count(&opts->retries, retries, "retries") : fail_null("opts");
}

int cluster_opts_restarts(cluster_opts_t *opts, int restarts)
{
    return opts ? set_count(&opts->restarts, restarts, "restarts") : fail_null("opts");
}

int cluster_opts_timeout(cluster_opts_t *opts, double seconds)
{
    if (!opts)
        return fail_null("opts");
    if (isnan(seconds) || seconds == 0)
        return fail(CLUSTER_EINVAL,
                    "a time-out of %g lets nothing run; give seconds above 0, or "
                    "CLUSTER_FOREVER",
                    seconds);
    opts->timeout = seconds < 0 || seconds > LONGEST_TIMEOUT ? 0 : (float)fmax(seconds, 1e-9);
    return 0;
}

int cluster_opts_statuses(cluster_opts_t *opts, int *statuses)
{
    if (!opts)
        return fail_null("opts");
    opts->statuses = statuses;
    return 0;
}

int cluster_opts_journal(cluster_opts_t *opts, const char *path)
{
    if (!opts)
        return fail_null("opts");
    if (path && !*path)
        return fail(CLUSTER_EINVAL, "the journal's path is empty; name a file, or give NULL");

    char *copy = path ? strdup(path) : NULL;
    if (path && !copy)
        return fail_memory();
    free(opts->journal);
    opts->journal = copy;
    return 0;
}

static int set_flag(cluster_opts_t *opts, enum call_flag flag, int value)
{
    opts->flags = (uint16_t)(value ? opts->flags | flag : opts->flags & ~flag);
    return 0;
}

int cluster_opts_pure(cluster_opts_t *opts, int pure)
{
    return opts ? set_flag(opts, CALL_PURE, pure) : fail_null("opts");
}

int cluster_opts_inline(cluster_opts_t *opts, int allowed)
{
    return opts ? set_flag(opts, CALL_INLINE, allowed) : fail_null("opts");
}

int cluster_opts_priority(cluster_opts_t *opts, int priority)
{
    if (!opts)
        return fail_null("opts");
    opts->priority = priority;
    return 0;
}

int cluster_opts_outputs(cluster_opts_t *opts, size_t count)
{
    if (!opts)
        return fail_null("opts");
    if (count == 0)
        return fail(CLUSTER_EINVAL, "a task cannot have 0 outputs; give 1 or more");
    if (count > CLUSTER_MAX_OUTPUTS)
        return fail(CLUSTER_ETOOBIG, "%zu outputs is over the limit of %d; split them in stages",
                    count, CLUSTER_MAX_OUTPUTS);
    opts->outputs = (uint32_t)count;
    return 0;
}

int cluster_opts_inputs(cluster_opts_t *opts, cluster_future_t *const *inputs, size_t count)
{
    cluster_future_t **copy = NULL;

    if (!opts || (count && !inputs))
        return fail_null("opts or inputs");
    if (count > CLUSTER_MAX_INPUTS)
        return fail(CLUSTER_ETOOBIG, "%zu inputs is over the limit of %d; combine them in stages",
                    count, CLUSTER_MAX_INPUTS);
    for (size_t i = 0; i < count; i++) {
        if (!inputs[i])
            return fail(CLUSTER_EINVAL, "input %zu is NULL", i);
    }
    if (count) {
        copy = malloc(count * sizeof(cluster_future_t *));
        if (!copy)
            return fail_memory();
        memcpy(copy, inputs, count * sizeof(cluster_future_t *));
    }
    free(opts->inputs);
    opts->inputs = copy;
    opts->input_count = count;
    return 0;
}

cluster_config_t *cluster_config_new(void)
{
    cluster_config_t *config = calloc(1, sizeof *config);

    if (!config)
        (void)fail_memory();
    return config;
}

void cluster_config_free(cluster_config_t *config)
{
    free(config);
}

int cluster_config_local(cluster_config_t *config, int local)
{
    if (!config)
        return fail_null("config");
    config->local = local != 0;
    return 0;
}

int cluster_config_bind(cluster_config_t *config, int bind)
{
    if (!config)
        return fail_null("config");
    config->unbound = bind == 0;
    return 0;
}

int cluster_config_worker_entry(cluster_config_t *config, int (*entry)(void))
{
    if (!config)
        return fail_null("config");
    config->worker_entry = entry;
    return 0;
}

int cluster_config_resource(cluster_config_t *config, const char *name, double amount)
{
    if (!config)
        return fail_null("config");
    if (is_gpu(name) && amount > 0 && amount != floor(amount))
        return fail(CLUSTER_EINVAL, "%g GPUs: a machine has a whole number of them", amount);

    int error = resources_set(&config->resources, name, amount);
    return error ? error : resources_set(&config->overridden, name, 1);
}

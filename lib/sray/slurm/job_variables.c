#include "slurm/job_variables.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "handover.h"
#include "util/hostlist.h"

/* sray(1) has this list. It lacks SLURM_NTASKS, from which Lightning and others expect ranks. */
static const char *const of_job[] = {
    /* What it is */
    "SLURM_JOB_NAME", "SLURM_JOB_PARTITION", "SLURM_JOB_ACCOUNT", "SLURM_JOB_QOS",
    "SLURM_JOB_RESERVATION", "SLURM_JOB_START_TIME", "SLURM_JOB_END_TIME", "SLURM_SUBMIT_HOST",
    "SLURM_CLUSTERS",
    /* What it has. Open MPI does not start with the node list but without the tasks per node. */
    "SLURM_NNODES", "SLURM_JOB_NUM_NODES", "SLURM_NODELIST", "SLURM_JOB_NODELIST",
    "SLURM_JOB_CPUS_PER_NODE", "SLURM_TASKS_PER_NODE",
    /* What it asked for */
    "SLURM_CPUS_PER_TASK", "SLURM_CPUS_PER_GPU", "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU",
    "SLURM_MEM_PER_GPU", "SLURM_GPUS", "SLURM_GPUS_PER_NODE", "SLURM_GPUS_PER_TASK",
    "SLURM_THREADS_PER_CORE", NULL};

bool is_job_variable(const char *entry)
{
    return env_matches(entry, of_job);
}

/* Two old names have no form for each component. */
static const char *newer_name(const char *name)
{
    if (strcmp(name, "SLURM_NNODES") == 0)
        return "SLURM_JOB_NUM_NODES";
    return strcmp(name, "SLURM_NODELIST") == 0 ? "SLURM_JOB_NODELIST" : name;
}

/* Where a variable has a form for each component, the plain one is the first component's. */
static const char *value_for(const struct strv *job_env, const char *name, int64_t component)
{
    AUTO_FREE char *own = format("%s_HET_GROUP_%" PRId64, newer_name(name), component);
    AUTO_FREE char *first = format("%s_HET_GROUP_0", newer_name(name));

    return env_get(job_env, env_get(job_env, own) || env_get(job_env, first) ? own : name);
}

void job_variables_hand_over(const struct strv *job_env, int64_t component, struct strv *step_env)
{
    for (const char *const *name = of_job; *name; name++) {
        const char *value = value_for(job_env, *name, component);

        if (value)
            strv_addf(step_env, HANDOVER_JOB_VARIABLE "%s=%s", *name, value);
    }
}

void job_variables_restore(struct strv *env)
{
    AUTO_STRV struct strv jobs = {0};

    for (size_t i = 0; i < env->count; i++) {
        if (starts_with(env->items[i], HANDOVER_JOB_VARIABLE))
            strv_add(&jobs, env->items[i] + strlen(HANDOVER_JOB_VARIABLE));
    }
    if (jobs.count > 0)
        env_unset_matching(env, of_job);
    env_merge(env, &jobs);
}

static const char *text_of(const struct strv *env, const char *name)
{
    return env_get(env, name) ? env_get(env, name) : "";
}

/* From a list such as "72(x2),36"; or 0. */
static long cpus_of_job(const struct strv *env, const char *node)
{
    AUTO_STRV struct strv counts = strv_split(text_of(env, "SLURM_JOB_CPUS_PER_NODE"), ",");
    AUTO_STRV struct strv nodes = {0};
    long place = 0;

    if (!hostlist_expand(text_of(env, "SLURM_JOB_NODELIST"), &nodes) ||
        !strv_contains(&nodes, node))
        return 0;
    while (strcmp(nodes.items[place], node) != 0)
        place++;
    for (size_t i = 0; i < counts.count; i++) {
        const char *repeats = strchr(counts.items[i], 'x');

        if ((place -= repeats ? strtol(repeats + 1, NULL, 10) : 1) < 0)
            return strtol(counts.items[i], NULL, 10);
    }
    return 0;
}

/* From a list such as "0-3,8". */
static long count_cores(const struct strv *env)
{
    AUTO_FREE char *list = format("[%s]", text_of(env, HANDOVER_CORES));
    AUTO_STRV struct strv cores = {0};

    return hostlist_expand(list, &cores) ? (long)cores.count : 0;
}

static long lower(long count, long limit)
{
    return limit > 0 && limit < count ? limit : count;
}

/* A step's own count has all its cores' threads, even with --hint=nomultithread. */
int job_variables_cpus(const struct strv *env, const char *node)
{
    long cpus = strtol(text_of(env, "SLURM_CPUS_ON_NODE"), NULL, 10);
    long threads = strtol(text_of(env, "SLURM_THREADS_PER_CORE"), NULL, 10);

    if (threads > 0 && threads <= INT16_MAX)
        cpus = lower(lower(cpus, cpus_of_job(env, node)), count_cores(env) * threads);
    return cpus > 0 && cpus <= INT32_MAX ? (int)cpus : 1;
}

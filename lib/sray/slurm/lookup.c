#include "slurm/lookup.h"

#include <string.h>
#include <unistd.h>

#include "slurm/auth.h"
#include "slurm/commands.h"
#include "slurm/job.h"
#include "util/message.h"

enum {
    PATIENCE_MS = 10000,
    NEW_JOB_S = 5
};

json_t *lookup_own_job(const char *name, int64_t *step)
{
    struct job_name parsed;
    char *error;

    if (!parse_job(name, &parsed))
        die_usage("'%s' is not a job; give its id, such as 1234, or a step's, such as 1234.0",
                  name);
    *step = parsed.step == NO_STEP ? STEP_ANY : parsed.step;

    json_t *job = job_query(&parsed, &error);
    if (!job && (strstr(error, "Invalid job id") || starts_with(error, "JobId=")))
        die("Slurm knows no job %s: it is mistyped, or ended a while ago; see `squeue --me`", name);
    if (!job)
        die("cannot ask Slurm about job %s: %s", name, error);
    if (get_number(job, "uid") != getuid())
        die("job %s belongs to %s, and only its owner can use its cluster", name,
            get_text(job, "user"));
    return job;
}

void lookup_require_running(const char *name, const json_t *job)
{
    const char *state = get_text(job, "state");

    if (strcmp(state, "PENDING") == 0 || strcmp(state, "CONFIGURING") == 0)
        die("job %s has not started yet (%s); try again when it runs", name,
            get_text(job, "reason"));
    if (strcmp(state, "SUSPENDED") == 0 || strcmp(state, "STOPPED") == 0)
        die("job %s is suspended; try again when it runs", name);
    if (strcmp(state, "RUNNING") != 0)
        die("job %s has ended (%s), and its cluster with it", name, state);
}

json_t *lookup_running_job(const char *name, int64_t *step)
{
    json_t *job = lookup_own_job(name, step);

    lookup_require_running(name, job);
    return job;
}

/* Where a leader of the job may be. */
static struct strv leaders_nodes(const json_t *job, const json_t *steps, int64_t wanted)
{
    const json_t *first_node = json_array_get(json_object_get(job, "nodes"), 0), *step;
    struct strv nodes = {0};
    size_t i;

    strv_add(&nodes, get_text_or(job, "batch_host", get_text(first_node, "name")));
    json_array_foreach (steps, i, step) {
        AUTO_STRV struct strv names = get_strv(step, "first_nodes");

        for (size_t k = 0; k < names.count; k++) {
            if ((wanted == STEP_ANY || wanted == get_number(step, "step")) &&
                !strv_contains(&nodes, names.items[k]))
                strv_add(&nodes, names.items[k]);
        }
    }
    return nodes;
}

void lookup_add_hosts(struct search *search, const json_t *job, const json_t *steps,
                      const char *site_range)
{
    AUTO_STRV struct strv nodes = leaders_nodes(job, steps, search->step);

    for (size_t i = 0; i < nodes.count; i++) {
        AUTO_STRV struct strv addresses = slurm_node_addresses(nodes.items[i]);

        for (size_t k = 0; k < addresses.count; k++)
            search_add_host(search, addresses.items[k], site_range);
    }
}

char *lookup_fetch_keys(struct search *search, const struct strv *ids)
{
    char *error = NULL;
    json_auto_t *job =
        ids->count ? job_query(&(struct job_name){.id = search->job, .element = NO_STEP}, &error)
                   : NULL;

    if (!job)
        return error;

    json_auto_t *steps = job_steps(job), *nodes = list_new();
    AUTO_STRV struct strv names = leaders_nodes(job, steps, search->step);
    const json_t *node;
    size_t i;
    json_array_foreach (json_object_get(job, "nodes"), i, node) {
        if (strv_contains(&names, get_text(node, "name")))
            list_add(nodes, job_place_of(node));
    }
    return auth_fetch_keys(nodes, ids);
}

struct finding lookup_search(const json_t *job, const json_t *steps, int64_t step,
                             const char *site_range, int64_t persist_ms)
{
    int64_t while_new_ms = (NEW_JOB_S - get_number(job, "seconds_run")) * 1000;
    struct search search = {.job = (uint32_t)get_number(job, "id"),
                            .step = step,
                            .patience_ms = PATIENCE_MS,
                            .persist_ms = while_new_ms > persist_ms ? while_new_ms : persist_ms,
                            .authenticate = lookup_fetch_keys};

    auth_follow_site();
    lookup_add_hosts(&search, job, steps, site_range);

    struct finding found = locate(&search);
    strv_clear(&search.addresses);
    return found;
}

void lookup_require_found(const char *name, const json_t *job, const struct finding *found)
{
    if (!found->channel && found->problem)
        die("cannot reach the cluster of job %s: %s", name, found->problem);
    if (!found->channel)
        die("job %s has no Ray cluster; start one with --ray-cluster or --ray-workers", name);
    if (found->others) {
        say("job %s has %d clusters; taking %lld.%lld", name, found->others + 1,
            (long long)get_number(job, "id"), (long long)found->step);
    }
}

struct finding lookup_cluster(const char *name, const char *site_range)
{
    int64_t step;
    json_auto_t *job = lookup_running_job(name, &step), *steps = job_steps(job);
    struct finding found = lookup_search(job, steps, step, site_range, 0);

    lookup_require_found(name, job, &found);
    return found;
}

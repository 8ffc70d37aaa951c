#include "cli/target.h"

#include <stdlib.h>

#include "ray/variables.h"
#include "slurm/lookup.h"
#include "slurm/own_jobs.h"
#include "slurm/site.h"
#include "util/env.h"
#include "util/message.h"
#include "values.h"

enum {
    CHOICES_MAX = 20
};

static struct finding find_by_address(const char *address)
{
    struct search search = {.job = (uint32_t)getenv_number(VARIABLE_JOB, 0),
                            .step = STEP_ANY,
                            .patience_ms = CALL_PATIENCE_MS,
                            .authenticate = lookup_fetch_keys};

    strv_add(&search.addresses, address);

    struct finding found = locate(&search);
    strv_clear(&search.addresses);
    if (!found.channel)
        die("cannot reach this job's cluster: %s", found.problem ? found.problem : "it has ended");
    return found;
}

json_t *target_list(const char *name)
{
    json_auto_t *jobs = own_jobs(name);
    struct options site = {0};

    site_read_keys(&site);

    json_t *clusters = own_clusters(jobs, site.values[OPTION_PORTS]);
    options_clear(&site);
    return clusters;
}

static _Noreturn void refuse_to_choose(const json_t *clusters)
{
    AUTO_FREE char *choices = NULL;
    const json_t *cluster;
    size_t i;

    json_array_foreach (clusters, i, cluster) {
        AUTO_FREE char *id = cluster_job(cluster);

        if (i < CHOICES_MAX)
            append(&choices, "%s%s (%.80s)", i ? ", " : "", id, get_text(cluster, "name"));
    }
    die_usage("choose a cluster with --job JOBID: %s%s", choices,
              i > CHOICES_MAX ? ", and more that `sray list` shows" : "");
}

char *target_job_id(const char *job)
{
    struct job_name id;

    if (job && parse_job(job, &id))
        return copy(job);

    json_auto_t *clusters = target_list(job);
    if (json_array_size(clusters) > 1)
        refuse_to_choose(clusters);
    if (json_array_size(clusters) == 0 && job)
        die_usage("you have no running cluster named '%s', and that is not a job's id; see "
                  "`sray list`",
                  job);
    if (json_array_size(clusters) == 0)
        die_usage("this is not inside a job, and you have no running cluster");
    return cluster_job(json_array_get(clusters, 0));
}

static struct finding find_by_job(const char *job)
{
    AUTO_FREE char *id = target_job_id(job);
    struct options site = {0};

    site_read_keys(&site);

    struct finding found = lookup_cluster(id, site.values[OPTION_PORTS]);
    options_clear(&site);
    return found;
}

struct target target_find_to_change(const char *job, const char *subcommand)
{
    if (!job && !getenv_or("SLURM_JOB_ID", NULL) && !getenv_or(VARIABLE_CONTROL, NULL))
        die_usage("outside a job, `sray %s` needs --job JOBID", subcommand);
    return target_find(job);
}

struct target target_find(const char *job)
{
    const char *address = getenv_or(VARIABLE_CONTROL, NULL);

    if (!job && !address)
        job = getenv_or("SLURM_JOB_ID", NULL);

    struct finding found = job || !address ? find_by_job(job) : find_by_address(address);
    struct target target = {
        found.channel, {copy(found.address), found.job}, .is_joined = found.is_forwarded};
    target.is_outside = !address || getenv_number(VARIABLE_JOB, 0) != found.job;
    target.is_joined |= !job && getenv_number(VARIABLE_OWN_JOB, found.job) != found.job;
    target.is_own = !target.is_outside && getenv(VARIABLE_OWN_JOB) &&
                    getenv_number(VARIABLE_OWN_JOB, 0) == found.job &&
                    getenv_number(VARIABLE_OWN_STEP, STEP_WHOLE_JOB) == found.step;
    finding_clear(&found);
    return target;
}

struct message target_ask_and_stay(struct target *target, const struct message *request)
{
    static const struct channel_handler deaf = {channel_ignore_message, channel_ignore_close};

    channel_send(target->channel, request);

    struct message answer = channel_await(target->channel);
    if (!answer.source)
        die("the cluster has ended");
    if (answer.type == MESSAGE_FAILED)
        die("%s", answer.failed.text);
    channel_set_handler(target->channel, &deaf, NULL);
    return answer;
}

struct message target_ask(struct target *target, const struct message *request)
{
    struct message answer = target_ask_and_stay(target, request);

    channel_close(target->channel);
    target->channel = NULL;
    return answer;
}

struct message target_status(const char *job)
{
    struct target target = target_find(job);

    return target_ask(&target, &(struct message){.type = MESSAGE_GET_STATUS});
}

struct message target_running_status(const char *job)
{
    struct target target = target_find(job);

    return target_ask(&target,
                      &(struct message){MESSAGE_BRING_UP, .bring_up.outside = target.is_outside});
}

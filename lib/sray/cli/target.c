#include "cli/target.h"

#include <stdlib.h>

#include "ray/variables.h"
#include "slurm/lookup.h"
#include "slurm/site.h"
#include "util/env.h"
#include "util/message.h"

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

static struct finding find_by_job(const char *job)
{
    struct options site = {0};

    site_read_keys(&site);

    struct finding found = lookup_cluster(job, site.values[OPTION_PORTS]);
    options_clear(&site);
    return found;
}

struct target target_find(const char *job)
{
    const char *address = getenv_or(VARIABLE_CONTROL, NULL);

    if (!job && !address && !(job = getenv_or("SLURM_JOB_ID", NULL)))
        die_usage("this is not inside a job; name one with --job JOBID");

    struct finding found = job ? find_by_job(job) : find_by_address(address);
    struct target target = {
        .channel = found.channel, .job = found.job, .is_joined = found.is_forwarded};
    target.is_outside = !address || getenv_number(VARIABLE_JOB, 0) != target.job;
    target.is_joined |= !job && getenv_number(VARIABLE_OWN_JOB, target.job) != target.job;
    target.is_own = !target.is_outside && getenv(VARIABLE_OWN_JOB) &&
                    getenv_number(VARIABLE_OWN_JOB, 0) == target.job &&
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

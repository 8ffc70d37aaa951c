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
                            .patience_ms = CALL_PATIENCE_MS};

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
    struct target target = {.channel = found.channel,
                            .job = (uint32_t)get_number(found.greeting, "job"),
                            .is_guests = found.is_forwarded};
    target.is_outside = !address || getenv_number(VARIABLE_JOB, 0) != target.job;
    target.is_guests |= !job && getenv_number(VARIABLE_OWN_JOB, target.job) != target.job;
    target.is_own =
        !target.is_outside && getenv(VARIABLE_OWN_JOB) &&
        getenv_number(VARIABLE_OWN_JOB, 0) == target.job &&
        getenv_number(VARIABLE_OWN_STEP, STEP_WHOLE_JOB) == get_number(found.greeting, "step");
    finding_clear(&found);
    return target;
}

json_t *target_ask_and_stay(struct target *target, json_t *request)
{
    static const struct channel_handler deaf = {channel_ignore_message, channel_ignore_close};

    put_flag(request, "outside", target->is_outside);
    channel_send(target->channel, request);

    json_t *answer = channel_await(target->channel);
    if (!answer)
        die("the cluster has ended");
    if (message_type(answer) == MESSAGE_FAILED)
        die("%s", get_text(answer, "text"));
    channel_set_handler(target->channel, &deaf, NULL);
    return answer;
}

json_t *target_ask(struct target *target, json_t *request)
{
    json_t *answer = target_ask_and_stay(target, request);

    channel_close(target->channel);
    target->channel = NULL;
    return answer;
}

json_t *target_status(const char *job)
{
    struct target target = target_find(job);

    return target_ask(&target, message_new(MESSAGE_GET_STATUS));
}

json_t *target_running_status(const char *job)
{
    struct target target = target_find(job);

    return target_ask(&target, message_new(MESSAGE_BRING_UP));
}

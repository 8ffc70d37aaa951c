/* sray scale and sray drain: changing a running cluster's size. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/arguments.h"
#include "cli/subcommands.h"
#include "cli/target.h"
#include "core/elastic.h"
#include "server/status_text.h"
#include "slurm/job.h"
#include "slurm/pool_size.h"
#include "slurm/pyxis.h"
#include "slurm/sbatch_flags.h"
#include "slurm/settings.h"
#include "slurm/site.h"
#include "util/files.h"
#include "util/hostlist.h"
#include "util/message.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

enum {
    LONGEST_NAME = 63, /* of a label's value in Ray */
    MOST_JOBS = 1000000,
    PATIENCE_S = 300, /* for a controller that does not answer */
};

static struct target find(const char *job, const char *command)
{
    struct target target = target_find_to_change(job, command);

    if (!target.supervisor.job)
        die("this cluster is not in a Slurm job, so its size cannot change");
    return target;
}

static void check_name(const char *name)
{
    size_t length = strlen(name);

    if (length == 0 || length > LONGEST_NAME || name[strspn(name, ALPHANUMERIC "-_.")] ||
        !strchr(ALPHANUMERIC, name[0]) || !strchr(ALPHANUMERIC, name[length - 1]))
        die_usage("--name=%.80s is not valid; give up to %d letters and digits, with - _ or . "
                  "between them",
                  name, LONGEST_NAME);
}

/* Checks a value as an option of its kind is checked, in the same words. */
static json_t *checked(enum option_id like, const char *flag, const char *value)
{
    struct options options = {0};

    if (!options_set(&options, like, value, "--"))
        die_usage("--%s%s", flag, options.error + strlen("--") + strlen(option_specs[like].name));

    json_t *settings = settings_from(&options);
    options_clear(&options);
    return settings;
}

static int64_t count_from(const char *flag, const char *value)
{
    json_auto_t *settings = value ? checked(OPTION_MAX_REQUEUES, flag, value) : NULL;
    int64_t count = value ? setting_count(settings, OPTION_MAX_REQUEUES, 0) : UNCHANGED;

    if (count > MOST_JOBS)
        die_usage("--%s=%s is too large; give at most %d", flag, value, MOST_JOBS);
    return count;
}

static int64_t time_from(enum option_id like, const char *flag, const char *value)
{
    json_auto_t *settings = value ? checked(like, flag, value) : NULL;

    return value ? setting_seconds(settings, like) * 1000 : UNCHANGED;
}

/* Those of Ray's options that can differ between the nodes of one cluster. */
static json_t *take_settings(struct strv *flags)
{
    static const enum option_id allowed[] = {OPTION_PYTHON,       OPTION_SETUP, OPTION_LAUNCHER,
                                             OPTION_OBJECT_STORE, OPTION_SPILL, OPTION_ARGS,
                                             OPTION_START_TIMEOUT};
    struct options options = {0};

    for (size_t i = 0; i < LENGTH(allowed); i++) {
        AUTO_FREE char *prefix = format("--ray-%s=", option_specs[allowed[i]].name);

        for (size_t k = 0; k < flags->count;) {
            if (!starts_with(flags->items[k], prefix))
                k++;
            else if (options_set(&options, allowed[i], flags->items[k] + strlen(prefix), "--ray-"))
                strv_remove(flags, k);
            else
                die_usage("%s", options.error);
        }
    }
    for (size_t k = 0; k < flags->count; k++) {
        if (starts_with(flags->items[k], "--ray-"))
            die_usage("a pool cannot take %s; of Ray's options it takes --ray-python, --ray-setup, "
                      "--ray-launcher, --ray-object-store, --ray-spill, --ray-args and "
                      "--ray-start-timeout, each with a value",
                      flags->items[k]);
    }
    json_t *settings = settings_from(&options);
    options_clear(&options);
    return settings;
}

static json_t *read_definition(char *const *words)
{
    AUTO_STRV struct strv flags = {0};
    AUTO_FREE char *problem = sbatch_flags_read(words, &flags), *directory = path_absolute(".");
    json_t *definition = record_new();

    if (problem)
        die_usage("%s", problem);

    AUTO_STRV struct strv container_flags = pyxis_take_flags(&flags, flags.count);
    json_auto_t *container = pyxis_request(&container_flags, &(struct strv){0}, directory);
    if (container_flags.count > 0 && !container)
        die_usage("%s needs --container-image, since a pool's container options replace the "
                  "cluster's",
                  container_flags.items[0]);
    put(definition, "settings", take_settings(&flags));
    put_strv(definition, "flags", &flags);
    put_strv(definition, "container_flags", &container_flags);
    put_text(definition, "directory", directory);
    return definition;
}

/* Unless they say otherwise, the pool's jobs are charged as the cluster's own is, and start where
 * the user gave them, to which their paths refer. */
static void complete_flags(struct strv *flags, const json_t *definition, const json_t *job)
{
    bool has_settings = json_object_size(json_object_get(definition, "settings")) > 0;

    if (*get_text(job, "account") && !sbatch_flag(flags, "account"))
        strv_addf(flags, "--account=%s", get_text(job, "account"));
    if (has_settings && !sbatch_flag(flags, "chdir"))
        strv_addf(flags, "--chdir=%s", get_text(definition, "directory"));
}

static void try_flags(struct message *request, json_t *definition, uint32_t id)
{
    json_auto_t *job = job_query_patiently(&(struct job_name){id, NO_STEP, NO_STEP}, PATIENCE_S);
    AUTO_STRV struct strv flags = get_strv(definition, "flags");
    struct options site = {0};

    site_read_keys(&site);
    complete_flags(&flags, definition, job);

    struct pool_size size =
        pool_size_ask(&flags, job_time_left_ms(job) / 1000, site.values[OPTION_PARTITIONS]);
    options_clear(&site);
    put_strv(definition, "flags", &flags);
    request->scale.nodes = size.nodes;
    request->scale.cpus = size.cpus;
    request->scale.gpus = size.gpus;
    request->scale.memory = size.memory;
}

int scale_main(int argc, char **argv)
{
    const char *name = NULL, *min = NULL, *max = NULL, *idle = NULL;
    bool as_json = false;
    const struct flag flags[] = {
        {"name=NAME", .help = "The pool (default: " POOL_DEFAULT ")", .value = &name},
        {"min=N", .help = "The jobs that it keeps, even with no work", .value = &min},
        {"max=N", .help = "The most jobs that it may have; 0 drains it", .value = &max},
        {"idle=TIME", .help = "Give a job back after it has been idle for so long", .value = &idle},
        {"json", 0, &as_json, .help = "Print the pools as JSON, for scripts"},
        {0}};
    struct usage usage = {"Add or change a pool of jobs that the cluster grows with, or list the "
                          "pools.",
                          "[-- SBATCH-FLAGS]", .flags = flags};
    struct arguments arguments = arguments_parse(argc, argv, &usage);
    bool changes = name || min || max || idle || arguments.operands;
    json_auto_t *definition = arguments.operands ? read_definition(arguments.operands) : NULL;
    struct message request = {MESSAGE_SCALE,
                              .scale = {name ? name : POOL_DEFAULT, count_from("min", min),
                                        count_from("max", max),
                                        time_from(OPTION_SHRINK_AFTER, "idle", idle), definition}};

    check_name(request.scale.name);
    if (min && max && request.scale.min > request.scale.max)
        die_usage("--min=%s is more than --max=%s; lower it, or raise --max", min, max);

    /* This also waits until the cluster has formed. */
    struct target target = find(arguments.job, "scale");
    AUTO_MESSAGE struct message answer =
        target_ask(&target, &(struct message){.type = MESSAGE_GET_STATUS});
    if (definition)
        try_flags(&request, definition, target.supervisor.job);
    if (changes) {
        target = find(arguments.job, "scale");
        message_clear(&answer);
        answer = target_ask(&target, &request);
    }
    if (as_json)
        record_print(json_object_get(answer.status.status, "pools"));
    else
        status_print_pools(answer.status.status);
    return EXIT_SUCCESS;
}

int drain_main(int argc, char **argv)
{
    const char *deadline = NULL;
    const struct flag flags[] = {{"deadline=TIME",
                                  .help = "Leave after so long, even if work still runs",
                                  .value = &deadline},
                                 {0}};
    struct usage usage = {"Give nodes no new work, and let them leave when their work has ended.",
                          "NODE|JOB", flags, .has_flags_anywhere = true};
    struct arguments arguments = arguments_parse(argc, argv, &usage);
    struct message request = {.type = MESSAGE_DRAIN};
    AUTO_STRV struct strv nodes = {0};
    struct job_name job = {0};

    if (!arguments.operands || arguments.operands[1])
        die_usage("name one node, a list such as n[2-3], or a job, as in: sray drain n2");
    if (parse_job(arguments.operands[0], &job) && (job.step != NO_STEP || job.element != NO_STEP))
        die_usage("name the job by the id that `sray status` shows, or name its nodes");
    if (!job.id && (!hostlist_expand(arguments.operands[0], &nodes) || nodes.count == 0))
        die_usage("'%s' is not a node, a list of nodes or a job", arguments.operands[0]);
    request.drain.job = job.id;
    request.drain.nodes = nodes;
    request.drain.left_ms = time_from(OPTION_SHRINK_AFTER, "deadline", deadline);
    if (request.drain.left_ms == 0 && *deadline == '0') /* here it can only mean at once */
        request.drain.left_ms = 1;

    struct target target = find(arguments.job, "drain");
    struct message answer = target_ask(&target, &request);
    message_clear(&answer);
    return EXIT_SUCCESS;
}

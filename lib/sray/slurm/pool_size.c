#include "slurm/pool_size.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "slurm/commands.h"
#include "slurm/config.h"
#include "slurm/pool_job.h"
#include "slurm/sbatch_flags.h"
#include "slurm/site.h"
#include "util/hostlist.h"
#include "util/message.h"
#include "util/process.h"
#include "values.h"

enum {
    PATIENCE_S = 300,
    SHORTEST_TRIAL_S = 120, /* nothing is submitted with less time left */
};

/* In "Job 7 to start at TIME using 4 processors on nodes n[1-2] in partition main". */
static char *word_after(const char *trial, const char *lead)
{
    const char *line = strstr(trial, " to start at "), *at = line ? strstr(line, lead) : NULL;

    return at ? copy_part(at + strlen(lead), strcspn(at + strlen(lead), " \n")) : copy("");
}

static struct strv nodes_in(const char *trial)
{
    AUTO_FREE char *list = word_after(trial, " on nodes ");
    struct strv nodes = {0};

    if (!hostlist_expand(list, &nodes))
        strv_clear(&nodes);
    return nodes;
}

/* Of a list such as "a40:2,v100:1", or with `only`, such as "gpu:a40:2(S:0),nic:1". */
static int64_t count_in(const char *list, const char *only)
{
    AUTO_STRV struct strv items = strv_split(list ? list : "", ",");
    int64_t sum = 0, count;

    for (size_t i = 0; i < items.count; i++) {
        const char *item = items.items[i] + (starts_with(items.items[i], "gres/") ? 5 : 0);
        AUTO_FREE char *plain = copy_part(item, strcspn(item, "("));
        AUTO_STRV struct strv parts = strv_split(plain, ":=");

        if (parts.count > 0 && (!only || strcmp(parts.items[0], only) == 0))
            sum +=
                parse_count(parts.items[parts.count - 1], &count) && count <= INT16_MAX ? count : 1;
    }
    return sum;
}

static int64_t number_of(const struct strv *flags, const char *name)
{
    return count_in(sbatch_flag(flags, name), NULL);
}

static int64_t field_of(const char *text, const char *key)
{
    AUTO_FREE char *value = slurm_field(text, key);
    int64_t number;

    return parse_count(value, &number) && number <= INT32_MAX ? number : 0;
}

static int64_t divide_up(int64_t total, int64_t parts)
{
    return (total + parts - 1) / parts;
}

static int64_t count_gpus(const struct strv *flags, const struct pool_facts *facts, int64_t nodes)
{
    AUTO_FREE char *all = slurm_field(facts->node, "Gres");
    int64_t tasks = number_of(flags, "ntasks") ? divide_up(number_of(flags, "ntasks"), nodes)
                                               : number_of(flags, "ntasks-per-node");
    int64_t per_task =
        number_of(flags, "gpus-per-task") + count_in(sbatch_flag(flags, "tres-per-task"), "gpu");
    const char *exclusive = sbatch_flag(flags, "exclusive");
    const int64_t ways[] = {
        exclusive && !*exclusive ? count_in(all, "gpu") : 0,
        count_in(sbatch_flag(flags, "gres"), "gpu"),
        number_of(flags, "gpus-per-node"),
        divide_up(number_of(flags, "gpus"), nodes),
        per_task * (tasks ? tasks : 1),
        number_of(flags, "gpus-per-socket") * number_of(flags, "sockets-per-node"),
    };

    for (size_t i = 0; i < LENGTH(ways); i++) {
        if (ways[i] > 0)
            return ways[i];
    }
    return 0;
}

static int64_t megabytes_of(const struct strv *flags, const char *name)
{
    const char *text = sbatch_flag(flags, name);
    int64_t number = 0;

    if (text && !parse_count(text, &number) && parse_size(text, &number))
        number >>= 20;
    return number <= INT32_MAX ? number : 0;
}

static int64_t default_of(const struct pool_facts *facts, const char *key)
{
    AUTO_FREE char *sites = config_value(facts->config, key);
    int64_t number = field_of(facts->partition, key);

    if (number > 0 || field_of(facts->partition, "DefMemPerCPU") ||
        field_of(facts->partition, "DefMemPerNode"))
        return number;
    return sites && parse_count(sites, &number) && number <= INT32_MAX ? number : 0;
}

static int64_t count_megabytes(const struct strv *flags, const struct pool_facts *facts,
                               struct pool_size size)
{
    bool wants_all = sbatch_flag(flags, "mem") != NULL; /* if it comes to that, it is --mem=0 */
    const int64_t ways[] = {
        megabytes_of(flags, "mem"),
        megabytes_of(flags, "mem-per-cpu") * size.cpus,
        megabytes_of(flags, "mem-per-gpu") * size.gpus,
        wants_all ? 0 : field_of(facts->partition, "DefMemPerGPU") * size.gpus,
        wants_all ? 0 : default_of(facts, "DefMemPerCPU") * size.cpus,
        wants_all ? 0 : default_of(facts, "DefMemPerNode"),
    };

    for (size_t i = 0; i < LENGTH(ways); i++) {
        if (ways[i] > 0)
            return ways[i];
    }
    return field_of(facts->node, "RealMemory");
}

struct pool_size pool_size_from(const struct strv *flags, const struct pool_facts *facts)
{
    AUTO_STRV struct strv nodes = nodes_in(facts->trial);
    AUTO_FREE char *processors = word_after(facts->trial, " using ");
    struct pool_size size = {.nodes = nodes.count > 0 ? (int64_t)nodes.count : 1};
    int64_t cpus = count_in(processors, NULL);

    size.gpus = count_gpus(flags, facts, size.nodes);
    size.cpus = divide_up(cpus > 0 ? cpus : 1, size.nodes);
    if (size.cpus < number_of(flags, "cpus-per-task"))
        size.cpus = number_of(flags, "cpus-per-task");
    if (size.cpus < number_of(flags, "cpus-per-gpu") * size.gpus)
        size.cpus = number_of(flags, "cpus-per-gpu") * size.gpus;
    size.memory = count_megabytes(flags, facts, size) << 20;
    return size;
}

/* A site may hide either, and the guess then does without. */
static char *show(const char *kind, const char *name)
{
    bool is_known;

    return *name ? slurm_ask(&is_known, "scontrol", "--all", "show", kind, name, NULL) : copy("");
}

/* Returns sbatch's answer, to be freed. */
static char *try_job(const struct strv *flags, int64_t seconds, struct patience *patience)
{
    AUTO_FREE char *sbatch = slurm_command_path("sbatch");
    AUTO_STRV struct strv line = {0}, env = pool_job_environment();

    strv_add_all(&line, (char *[]){sbatch ? sbatch : "sbatch", "--test-only", "--wrap=true", NULL});
    strv_add_all(&line, flags->items);
    pool_job_add_deadline(&line, flags, seconds);
    for (bool is_accepted;;) {
        AUTO_FREE char *answer = process_output(
            line.items, &env, "waiting for Slurm's controller to answer sbatch", &is_accepted);

        if (is_accepted)
            return copy(answer);
        if (!slurm_lacked_controller(answer))
            die_usage("Slurm refuses these flags: %s", answer);
        if (!slurm_wait_to_retry(patience, answer))
            die("cannot have Slurm try these flags: %s", answer);
    }
}

/* Slurm refuses a least time that is more than the partition gives by default. */
static void fit_least_time(struct strv *flags, const char *partition)
{
    AUTO_FREE char *usual = slurm_field(partition, "DefaultTime"),
                   *most = slurm_field(partition, "MaxTime");
    int64_t seconds;

    if (!sbatch_flag(flags, "time") && !sbatch_flag(flags, "time-min") &&
        (parse_time(usual, &seconds) || parse_time(most, &seconds)) && seconds >= 60 &&
        seconds / 60 < POOL_JOB_LEAST_MINUTES)
        strv_addf(flags, "--time-min=%" PRId64, seconds / 60);
}

struct pool_size pool_size_ask(struct strv *flags, int64_t seconds, const char *allowed_partitions)
{
    struct patience patience = slurm_patience(PATIENCE_S);
    AUTO_FREE char *trial = try_job(flags, 0, &patience);
    AUTO_STRV struct strv nodes = nodes_in(trial);
    AUTO_FREE char *chosen = word_after(trial, " in partition ");
    AUTO_FREE char *node = show("node", nodes.count > 0 ? nodes.items[0] : "");
    AUTO_FREE char *partition = show("partition", chosen);
    const char *named = sbatch_flag(flags, "partition");

    site_require_partitions(allowed_partitions, named ? named : chosen);
    fit_least_time(flags, partition);
    if (seconds >= SHORTEST_TRIAL_S)
        free(try_job(flags, seconds, &patience));
    return pool_size_from(flags, &(struct pool_facts){trial, node, partition, slurm_config(NULL)});
}

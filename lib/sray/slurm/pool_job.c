#include "slurm/pool_job.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "slurm/commands.h"
#include "slurm/sbatch_flags.h"
#include "util/env.h"
#include "util/process.h"
#include "values.h"

static void add_fact(struct strv *flags, const char *flag, const json_t *job, const char *key)
{
    if (*get_text(job, key))
        strv_addf(flags, "%s=%s", flag, get_text(job, key));
}

static void add_gres(struct strv *flags, const json_t *node)
{
    const char *type = get_text(node, "gpu_type");
    AUTO_STRV struct strv all = strv_split(get_text(node, "other_gres"), ",");

    if (get_number(node, "gpus") > 0)
        strv_addf(&all, "gpu:%s%s%" PRId64, type, *type ? ":" : "", get_number(node, "gpus"));

    AUTO_FREE char *list = strv_join(&all, ",");
    if (all.count > 0)
        strv_addf(flags, "--gres=%s", list);
}

struct strv pool_job_flags_like(const json_t *job, const json_t *node, int64_t cpus, int64_t memory)
{
    struct strv flags = {0};

    add_fact(&flags, "--partition", job, "partition");
    add_fact(&flags, "--account", job, "account");
    add_fact(&flags, "--qos", job, "qos");
    add_fact(&flags, "--reservation", job, "reservation");
    if (!strchr(get_text(job, "features"), '*')) /* which counts nodes */
        add_fact(&flags, "--constraint", job, "features");
    if (get_number(job, "time_limit") > 0)
        strv_addf(&flags, "--time=%" PRId64, get_number(job, "time_limit") / 60);
    strv_add(&flags, "--nodes=1");
    strv_add(&flags, "--ntasks=1");
    strv_addf(&flags, "--cpus-per-task=%" PRId64, cpus);
    if (getenv_number("SLURM_THREADS_PER_CORE", 0) > 0)
        strv_addf(&flags, "--threads-per-core=%lld", getenv_number("SLURM_THREADS_PER_CORE", 0));
    if (memory > 0)
        strv_addf(&flags, "--mem=%" PRId64 "M", memory >> 20);
    add_gres(&flags, node);
    return flags;
}

/* 0 if the flag is absent, or sets no limit. */
static int64_t minutes_in(const struct strv *flags, const char *name)
{
    const char *text = sbatch_flag(flags, name);
    int64_t number;

    if (text && parse_count(text, &number))
        return number;
    return text && parse_time(text, &number) ? (number + 59) / 60 : 0;
}

/* Slurm shortens the job to meet its deadline, down to its least time. A job that waits in the
 * queue for longer than that allows is dropped, and the pool submits a shorter one. */
void pool_job_add_deadline(struct strv *line, const struct strv *flags, int64_t seconds)
{
    int64_t least = minutes_in(flags, "time-min"), half = seconds / 60 / 2;

    if (seconds <= 0)
        return;
    if (least == 0)
        least = minutes_in(flags, "time");
    if (least == 0)
        least = POOL_JOB_LEAST_MINUTES;
    least = least < half ? least : half;
    strv_addf(line, "--deadline=now+%" PRId64 "seconds", seconds);
    strv_addf(line, "--time-min=%" PRId64, least > 0 ? least : 1);
}

/* A backslash turns Slurm's patterns off, and is itself dropped. */
static void add_output(struct strv *line, const char *path)
{
    AUTO_FREE char *flag = copy("--output=");
    bool has_patterns = !strchr(path, '\\');

    for (; *path; path++)
        append(&flag, *path == (has_patterns ? '%' : '\\') ? "%1$c%1$c" : "%1$c", *path);
    strv_add(line, flag);
}

struct strv pool_job_line(const struct strv *flags, const char *name, const char *output,
                          int64_t seconds)
{
    AUTO_FREE char *sray = shell_quote(process_self());
    struct strv line = {0};

    strv_add_all(&line,
                 (char *[]){"sbatch", "--parsable", "--no-requeue", "--open-mode=append", NULL});
    strv_addf(&line, "--job-name=%s", name);
    strv_addf(&line, "--wrap=exec %s _added", sray);
    add_output(&line, output);
    strv_add_all(&line, flags->items);
    pool_job_add_deadline(&line, flags, seconds);
    return line;
}

struct strv pool_job_environment(void)
{
    /* clang-format off */
    static const char *const of_this_job[] = {
        "SBATCH_*", "SLURM_SPANK_*", "SLURM_ARRAY_*", "SLURM_SUBMIT_DIR", "SLURM_RESTART_COUNT",
        "SLURM_TMPDIR", "SLURM_CLUSTERS", "SLURM_OOM_KILL_STEP", "TMPDIR", "SRAY_*", "RAY_ADDRESS",
        "RAY_AUTH_TOKEN*", "*_VISIBLE_DEVICES", "ZE_AFFINITY_MASK", "GPU_DEVICE_ORDINAL",
        "ONEAPI_DEVICE_SELECTOR", NULL};
    /* clang-format on */
    struct strv env = slurm_environment();

    env_unset_matching(&env, of_this_job);
    return env;
}

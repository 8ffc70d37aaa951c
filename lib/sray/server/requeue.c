#include "server/requeue.h"

#include <inttypes.h>
#include <stdlib.h>

#include "slurm/call.h"
#include "slurm/config.h"
#include "slurm/job.h"
#include "util/message.h"

static char *find_obstacle(const json_t *job, int64_t most)
{
    if (!get_flag(job, "is_batch"))
        return copy("Slurm requeues only batch jobs; submit it with sbatch");
    if (!get_flag(job, "can_requeue"))
        return copy("Slurm has Requeue=0 for it; submit it with --requeue");
    if (get_number(job, "restarts") >= most)
        return format("--ray-max-requeues=%" PRId64 " allows no more; raise it for more runs",
                      most);
    return NULL;
}

/* sbatch notes --open-mode in the job's environment. The plugin gives it only where sbatch itself
 * has --ray-requeue. */
static bool will_lose_output(void)
{
    return !getenv("SLURM_OPEN_MODE") && !config_has(slurm_config(NULL), "JobFileAppend", "1");
}

void requeue_configure(const struct plan *plan, struct config *config)
{
    const json_t *job = plan->slurm_job;
    int64_t most = setting_count(plan->settings, OPTION_MAX_REQUEUES, 0);
    int64_t restarts = get_number(job, "restarts");

    config->requeue_ms =
        plan->is_dry_run ? 0 : setting_seconds(plan->settings, OPTION_REQUEUE) * 1000;
    if (config->requeue_ms && !job) {
        say("warning: --requeue has no effect, since this is not a Slurm job");
        config->requeue_ms = 0;
    }
    if (!config->requeue_ms)
        return;
    config->requeue_obstacle = find_obstacle(job, most);
    if (restarts > 0)
        say("this is run %" PRId64 " of job %u", restarts + 1, plan->job);
    if (config->requeue_obstacle)
        say("warning: this job will not be requeued, since %s", config->requeue_obstacle);
    else if (will_lose_output())
        say("warning: Slurm will empty the job's output at each rerun; give sbatch "
            "--open-mode=append");
    if (config->time_left_ms && config->requeue_ms >= config->time_left_ms) {
        config->requeue_ms = config->time_left_ms / 2;
        say("warning: --ray-requeue=%s is not shorter than the job's time, so the program is "
            "warned halfway; lower it, or raise --time",
            setting(plan->settings, OPTION_REQUEUE));
    }
}

static void on_answer(void *leader, enum slurm_result result, const struct strv *output,
                      const char *complaint)
{
    (void)output;
    leader_post(leader, (struct event){EVENT_JOB_REQUEUED, .number = result, .text = complaint});
}

void requeue_ask_slurm(struct leader *leader)
{
    AUTO_FREE char *name = job_exact_id(leader->plan->slurm_job);

    slurm_call((char *[]){"scontrol", "requeue", name, NULL}, NULL, on_answer, leader);
}

#include "cli/join.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "slurm/commands.h"
#include "slurm/job.h"
#include "slurm/lookup.h"
#include "util/clock.h"
#include "util/env.h"
#include "util/message.h"
#include "values.h"

enum {
    LONGEST_PAUSE_S = 16
};

static char *without_step(const char *name)
{
    return copy_part(name, strcspn(name, "."));
}

int queued_main(int argc, char **argv)
{
    if (argc != 2 || !parse_job(argv[1], &(struct job_name){0}))
        die_usage("_queued is for sray's own use");

    /* A job that has just been requeued shows as completing. */
    bool answered;
    AUTO_FREE char *id = without_step(argv[1]), *jobs = format("--jobs=%s", id);
    AUTO_FREE char *answer = slurm_ask(&answered, "squeue", "--all", "--noheader", "--me", jobs,
                                       "--states=pending,completing", "--format=Job=%A", NULL);
    AUTO_FREE char *found = slurm_field(answer, "Job");

    return answered && *found ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Returns why not, to be freed; or NULL. */
static char *requeue(const struct plan *plan, const char *own)
{
    int64_t most = setting_count(plan->settings, OPTION_MAX_REQUEUES, 0);
    bool succeeded;

    if (plan->extent != EXTENT_JOB)
        return copy("a step cannot be requeued");
    if (getenv_number("SLURM_RESTART_COUNT", 0) >= most)
        return format("it has reached --ray-max-requeues=%lld", (long long)most);
    /* Slurm then sends it to all our processes, and the dependency is still to be set. */
    if (signal(SIGTERM, SIG_IGN) == SIG_ERR)
        return copy(strerror(errno));

    AUTO_FREE char *answer = slurm_ask(&succeeded, "scontrol", "requeue", own, NULL);
    return succeeded ? NULL : format("Slurm does not requeue it: %s", answer);
}

static _Noreturn void wait_in_queue(const struct plan *plan, const char *name, const json_t *job)
{
    AUTO_FREE char *own = job_exact_id(plan->slurm_job), *id = without_step(name),
                   *obstacle = requeue(plan, own);
    AUTO_FREE char *which = format("JobId=%s", own), *after = format("Dependency=after:%s", id);
    const char *reason = get_text(job, "reason");
    bool succeeded;

    if (obstacle) {
        die("job %s has not started yet (%s), and this job cannot go back to the queue (%s); "
            "submit it again with --dependency=after:%s",
            name, reason, obstacle, id);
    }

    AUTO_FREE char *answer = slurm_ask(&succeeded, "scontrol", "update", which, after, NULL);
    if (!succeeded) {
        die("job %s has not started yet (%s), so this job is back in the queue, but may start too "
            "early again (%s); run `scontrol update %s %s`",
            name, reason, answer, which, after);
    }
    die("job %s has not started yet (%s), so this job waits for it in the queue", name, reason);
}

/* One of a job's times, in a form that sorts as text; "" if Slurm did not say. */
static char *time_of(const char *listing, const char *key, int64_t job)
{
    AUTO_FREE char *field = format("%s%lld", key, (long long)job);

    return slurm_field(listing, field);
}

/* Then nobody can have seen its cluster before asking to join it. */
static bool started_while_we_were_queued(const struct plan *plan, int64_t other)
{
    bool answered;
    AUTO_FREE char *jobs = format("--jobs=%u,%lld", plan->job, (long long)other);
    AUTO_FREE char *listing = slurm_ask(&answered, "squeue", "--all", "--noheader", jobs,
                                        "--format=Submit%A=%V Start%A=%S", NULL);
    AUTO_FREE char *submitted = time_of(listing, "Submit", plan->job);
    AUTO_FREE char *started = time_of(listing, "Start", plan->job);
    AUTO_FREE char *other_started = time_of(listing, "Start", other);

    return answered && strcmp(submitted, other_started) < 0 && strcmp(other_started, started) <= 0;
}

static bool is_starting(const struct plan *plan, const json_t *job, int64_t timeout)
{
    return text_is(job, "state", "CONFIGURING") || text_is(job, "reason", "Prolog") ||
           (get_number(job, "seconds_run") < timeout &&
            started_while_we_were_queued(plan, get_number(job, "id")));
}

struct finding join_await_cluster(const struct plan *plan)
{
    const char *name = setting(plan->settings, OPTION_JOIN);
    const char *range = setting(plan->settings, OPTION_PORTS);
    int64_t timeout = setting_seconds(plan->settings, OPTION_START_TIMEOUT), step;
    int64_t deadline = clock_ms() + timeout * 1000;

    for (int64_t pause = 0;; pause += pause < LONGEST_PAUSE_S ? 2 : 0) {
        json_auto_t *job = lookup_own_job(name, &step);
        struct finding found = {0};

        if (text_is(job, "state", "PENDING"))
            wait_in_queue(plan, name, job);
        if (text_is(job, "state", "CONFIGURING")) {
            (void)sleep((unsigned)pause); /* a signal that cuts it short does no harm */
        } else {
            lookup_require_running(name, job);

            json_auto_t *steps = job_steps(job);
            found = lookup_search(job, steps, step, range, pause * 1000);
        }
        if (found.channel || (pause == 0 && !is_starting(plan, job, timeout))) {
            lookup_require_found(name, job, &found);
            return found;
        }
        if (clock_ms() >= deadline) {
            die("job %s has no Ray cluster after %s (%s); start one in it with --ray-cluster or "
                "--ray-workers, or raise --ray-start-timeout",
                name, setting(plan->settings, OPTION_START_TIMEOUT),
                found.problem ? found.problem : get_text(job, "state"));
        }
        if (pause == 0)
            say("waiting for job %s to start its cluster", name);
        finding_clear(&found);
    }
}

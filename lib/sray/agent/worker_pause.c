/* A task can take the last of the job's memory sooner than Ray's monitor looks and kills. The
 * kernel would then kill some process, and Ray would not know why. So while the use is past Ray's
 * threshold, its workers are stopped. */
#include <stdlib.h>
#include <unistd.h>

#include "agent/state.h"
#include "util/clock.h"
#include "util/env.h"
#include "util/io.h"

#define RAYS_THRESHOLD 0.95
enum {
    WORKERS_OOM_SCORE = 1000, /* which Ray gives them, and their children inherit */
    MARGIN = 2 << 20,         /* so that the monitor is sure to see it passed */
    LONGEST_PAUSE_MS = 5000,
};

/* 0 if the monitor is off, or has a limit of another kind. */
static double threshold_in(const struct strv *rays_env)
{
    const char *share = env_get(rays_env, "RAY_memory_usage_threshold");
    const char *every = env_get(rays_env, "RAY_memory_monitor_refresh_ms");

    if ((every && strtol(every, NULL, 10) == 0) || env_get(rays_env, "RAY_min_memory_free_bytes"))
        return 0;
    return share ? strtod(share, NULL) : RAYS_THRESHOLD;
}

static struct pids find_workers(void)
{
    struct pids pids = procfs_descendants(getpid());
    size_t count = pids.count;

    pids.count = 0;
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *path = format("/proc/%d/oom_score_adj", pids.items[i]);

        if (read_number_field(path, "") == WORKERS_OOM_SCORE)
            pids.items[pids.count++] = pids.items[i];
    }
    return pids;
}

void worker_pause_update(struct agent *agent, int64_t used, int64_t total)
{
    struct worker_pause *pause = &agent->memory.pause;
    double threshold = threshold_in(&agent->daemons.env);
    bool is_past = agent->state == AGENT_RUNS_RAY && threshold > 0 &&
                   (double)(used - MARGIN) > (double)total * threshold;

    if (is_past && !pause->since) {
        pause->since = clock_ms();
        pause->stopped = find_workers();
        for (size_t i = 0; i < pause->stopped.count; i++)
            (void)kill(pause->stopped.items[i], SIGSTOP); /* it may just have ended */
    } else if (!is_past || clock_ms() - pause->since > LONGEST_PAUSE_MS) {
        pids_signal(pause->stopped, SIGCONT);
        *pause = (struct worker_pause){.since = is_past ? pause->since : 0};
    }
}

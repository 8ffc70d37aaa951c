/* In sbatch, salloc and srun: refuse what cannot work, and keep one job's cluster from the next. */
#include "plugin/plugin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "added.h"
#include "handover.h"

/* Exits, because Slurm ignores what an `optional` plugin returns. */
void submit_refuse(const char *reason)
{
    slurm_error("%s", reason);
    exit(EXIT_FAILURE);
}

static void unset_with_prefix(const char *prefix)
{
    for (char **entry = environ; entry && *entry;) {
        if (strncmp(*entry, prefix, strlen(prefix)) != 0 || !strchr(*entry, '=')) {
            entry++;
            continue;
        }
        char *name = strndup(*entry, strcspn(*entry, "="));
        if (!name || unsetenv(name) < 0)
            submit_refuse("out of memory");
        free(name);
        entry = environ;
    }
}

void submit_forget_outer_job(void)
{
    added_forget_own(ADDED_FOR_NODE);
    if (spank_context() == S_CTX_ALLOCATOR) {
        added_forget_own(ADDED_FOR_CLUSTER);
        unset_with_prefix(SLURM_OPTION_PREFIX);
        unset_with_prefix(SLURM_INHERITED_PREFIX);
    }
}

static void refuse_options_without_way_in(const struct request *request)
{
    char reason[128];

    for (int id = 0; id < OPTION_COUNT; id++) {
        if (request->user.values[id] &&
            snprintf(reason, sizeof(reason), "--ray-%s does nothing alone; add --ray-cluster",
                     option_specs[id].name) > 0)
            submit_refuse(reason);
    }
}

void submit_check(const struct request *request)
{
    char *const *given = request->user.values;
    bool is_from_salloc =
        spank_context() == S_CTX_LOCAL && getenv(SLURM_INHERITED_PREFIX "ray_cluster");

    if (!wants_ray(request)) {
        refuse_options_without_way_in(request);
        return;
    }
    if (request->refusal)
        submit_refuse(request->refusal);
    if (given[OPTION_CLUSTER] && !is_from_salloc && (given[OPTION_WORKERS] || given[OPTION_JOIN]))
        submit_refuse("--ray-cluster starts a new cluster, so give it without --ray-workers or "
                      "--ray-join");
}

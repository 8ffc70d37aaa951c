#include "server/folders.h"

#include <string.h>

#include "handover.h"
#include "util/env.h"
#include "util/files.h"

static struct pattern_facts facts_of(const struct plan *plan)
{
    struct pattern_facts facts = pattern_facts_here(plan->job);

    facts.step = plan->step;
    /* Not from SLURM_ARRAY_*, which a plain job inherits from an array that submits it. */
    facts.array_job = (uint32_t)get_number(plan->slurm_job, "array_job");
    facts.array_task = (uint32_t)get_number(plan->slurm_job, "array_task");
    if (plan->extent == EXTENT_JOB)
        facts.job_name = getenv_or(HANDOVER_JOB_VARIABLE "SLURM_JOB_NAME", facts.job_name);
    return facts;
}

static char *folder_on(const struct plan *plan, enum option_id id, struct pattern_facts facts,
                       size_t node)
{
    facts.node = get_text(json_array_get(plan->nodes, node), "name");
    facts.node_number = (uint32_t)node;
    return setting_folder(plan->settings, id, &facts);
}

char *folders_logs(const struct plan *plan)
{
    return folder_on(plan, OPTION_LOGS, facts_of(plan), 0);
}

/* A rerun keeps the reports of the earlier runs, as it does their logs. */
char *folders_report(const struct plan *plan)
{
    struct pattern_facts facts = facts_of(plan);
    char *path = folder_on(plan, OPTION_REPORT, facts, 0);
    int64_t restarts = get_number(plan->slurm_job, "restarts");

    if (!path || restarts == 0 || !is_plain_file(path))
        return path;

    AUTO_FREE char *taken = path;
    const char *ending = strrchr(taken, '.');
    return format("%.*s-%lld%s", (int)(ending - taken), taken, (long long)restarts + 1, ending);
}

const char *folders_job_name(const struct plan *plan)
{
    return facts_of(plan).job_name;
}

void folders_put_spill(struct plan *plan)
{
    struct pattern_facts facts = facts_of(plan);
    json_t *node;
    size_t i;

    json_array_foreach (plan->nodes, i, node) {
        AUTO_FREE char *folder = folder_on(plan, OPTION_SPILL, facts, i);

        put_text(node, "spill", folder);
    }
}

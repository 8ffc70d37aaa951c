#include "slurm/gpu_shares.h"

#include <string.h>
#include <unistd.h>

#include "slurm/commands.h"
#include "slurm/steps.h"
#include "util/message.h"
#include "util/process.h"

enum {
    TRIES_MAX = 6
};

/* Whether each of them has that many. They keep the count, whatever the answer. */
static bool all_have(json_t *nodes, int64_t gpus)
{
    json_t *node;
    bool succeeded;
    size_t i;

    json_array_foreach (nodes, i, node)
        put_number(node, "gpus", gpus);

    json_auto_t *steps = steps_plan(nodes);
    AUTO_STRV struct strv argv = step_command(json_array_get(steps, 0)), env = slurm_environment();
    strv_add_all(&argv,
                 (char *[]){"--immediate=30", "--job-name=sray", "--chdir=/", "/bin/true", NULL});
    for (int tries = 1;; tries++) {
        AUTO_FREE char *output =
            process_output(argv.items, &env, "waiting for Slurm to start a step", &succeeded);

        if (succeeded || strstr(output, "Invalid generic resource") ||
            strstr(output, "configuration is not available"))
            return succeeded;
        if (tries == TRIES_MAX)
            die("cannot learn how many GPUs the job has on each node: %s; ask for them with "
                "--gpus-per-node",
                output);
        (void)sleep((unsigned)tries); /* a signal that cuts it short does no harm */
    }
}

/* Each has one at least, and the last has the rest. */
static void share_out(json_t *nodes, int64_t total)
{
    int64_t count = (int64_t)json_array_size(nodes), spare = total - count;
    json_t *node;
    size_t i;

    if (count > 1 && total % count == 0 && all_have(nodes, total / count))
        return;
    json_array_foreach (nodes, i, node) {
        json_auto_t *alone = list_new();
        int64_t gpus = 1;

        list_add(alone, json_incref(node));
        for (; spare > 0 && ((int64_t)i == count - 1 || all_have(alone, gpus + 1)); spare--)
            gpus++;
        put_number(node, "gpus", gpus);
    }
}

void gpu_shares_find(json_t *nodes)
{
    json_auto_t *by_component = record_new();
    const char *id;
    json_t *node, *group;
    size_t i;

    json_array_foreach (nodes, i, node) {
        AUTO_FREE char *job = format("%lld", (long long)get_number(node, "job"));

        if (get_number(node, "all_gpus") == 0 || get_number(node, "gpus") > 0)
            continue;
        if (!json_object_get(by_component, job))
            put(by_component, job, list_new());
        list_add(json_object_get(by_component, job), json_incref(node));
    }
    json_object_foreach (by_component, id, group)
        share_out(group, get_number(json_array_get(group, 0), "all_gpus"));
}

/* What the user is told, and what the core's other parts can ask of the cluster. */
#include <stdlib.h>

#include "core/parts.h"
#include "util/units.h"

enum {
    WARNINGS_REMEMBERED = 256
};

/* To the output of the job whose nodes they are. Nobody reads that of a pool's job. */
void allocation_say(struct core *core, const struct allocation *allocation, const char *pattern,
                    ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    AUTO_FREE char *text = vformat(pattern, arguments);
    va_end(arguments);
    if (allocation == own_allocation(core) || allocation->is_of_pool)
        actions_say(core->out, "%s", text);
    else if (allocation->has_peer)
        actions_send(core->out, ACTION_TELL, allocation->id, MESSAGE_WARNING, text);
}

/* What is wrong on one node is usually wrong on all, so only the first is named. */
void node_warn(struct core *core, const struct node *node, const char *text)
{
    struct strv *given =
        &(node->allocation->is_of_pool ? own_allocation(core) : node->allocation)->warnings;

    if (strv_contains(given, text))
        return;
    if (given->count >= WARNINGS_REMEMBERED)
        strv_remove(given, 0);
    strv_add(given, text);
    allocation_say(core, node->allocation, "warning: %s: %s", node->name, text);
}

void cluster_want_ray(struct core *core, enum env_source source, size_t id, bool can_retry)
{
    if (core->state == CLUSTER_WAITING && core->wanted_env == ENV_OF_NOBODY &&
        !core->config.is_dry_run) {
        core->wanted_env = source;
        core->wanted_by = id;
        core->can_retry_start = can_retry || core->config.is_interactive;
    }
}

void cluster_fail_leaving_command(struct core *core, const char *text)
{
    actions_say(core->out, "%s", text);
    core->has_failed = core->is_ending = true;
    free(core->start_failure);
    core->start_failure = copy(text);
}

void cluster_fail(struct core *core, const char *pattern, ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    AUTO_FREE char *text = vformat(pattern, arguments);
    va_end(arguments);
    if (!core->config.is_interactive)
        command_cut_short(&core->command, &core->time,
                          core_is_serving(core) ? FAILURE_GRACE_MS : 0);
    cluster_fail_leaving_command(core, text);
}

/* Ray outlives the command, for its last words. */
void cluster_end_with_command(struct core *core)
{
    core->is_shutting_down = true;
    core->is_ending |= !core->command.runs;
    command_cut_short(&core->command, &core->time, 0);
}

void cluster_shut_down(struct core *core, const char *why)
{
    if (core->state < CLUSTER_STOPPING && !core->is_shutting_down)
        actions_say(core->out, "ending the job: %s", why);
    cluster_end_with_command(core);
}

/* Each change of size gets one such line, once it is made. `why` may be NULL. */
void cluster_say_change(struct core *core, const char *nodes, uint32_t job, const char *what,
                        const char *why)
{
    size_t size = 0;

    for (size_t i = 0; i < core->allocation_count; i++) {
        if (core->allocations[i]->state == ALLOCATION_JOINED)
            size += alive_in(core->allocations[i]);
    }
    actions_say(core->out, "%s of job %u %s the cluster, which now has %s%s%s", nodes, job, what,
                count_text((int64_t)size, "node").text, why ? ": " : "", why ? why : "");
}

#include "cluster/sched/growth.h"

#include <string.h>

#define TINY_TASK_NS (NS_PER_MS / 10) /* for shorter ones the driver is soon the limit */

enum {
    FULL_SCORE = 4,      /* samples with a backlog, before it is worth a node */
    TINY_TASKS_LAST = 20 /* samples that a backlog of tiny tasks must be expected to last */
};

static const struct node *nodes_in(const struct blob *blob, size_t *count)
{
    *count = blob_size(blob) / sizeof(struct node);
    return (const void *)blob_bytes(blob);
}

void outlook_free(struct outlook *outlook)
{
    blob_drop(outlook->groups);
    blob_drop(outlook->sizes);
    blob_drop(outlook->draining);
    *outlook = (struct outlook){0};
}

bool outlook_is_draining(const struct outlook *outlook, const char *node)
{
    size_t count;
    const struct node *draining = nodes_in(outlook->draining, &count);

    for (size_t i = 0; i < count; i++) {
        if (strcmp(draining[i].name, node) == 0)
            return true;
    }
    return false;
}

const char *outlook_draining_fit(const struct outlook *outlook, const struct shape *shape)
{
    size_t count;
    const struct node *draining = nodes_in(outlook->draining, &count);

    for (size_t i = 0; i < count; i++) {
        if (node_slots(&draining[i], shape))
            return draining[i].name;
    }
    return NULL;
}

size_t outlook_slots(const struct outlook *outlook, const struct shape *shape, size_t slots)
{
    size_t count, most = 0;
    const struct node *groups = nodes_in(outlook->groups, &count);
    const struct group_size *sizes = (const void *)blob_bytes(outlook->sizes);
    bool grows = false;

    /* Ray would start a task that needs nothing on the nodes that it has. */
    if (shape->node[0] || shape->needs.count == 0)
        return slots;
    for (size_t i = 0; i < count; i++) {
        size_t each = node_slots(&groups[i], shape);

        grows |= each && sizes[i].most > sizes[i].least;
        most += (each < UINT32_MAX ? each : UINT32_MAX) * sizes[i].most;
    }
    return grows && most > slots ? most : slots;
}

int outlook_refuse(const struct outlook *outlook, const struct shape *shape,
                   const struct node *nodes, size_t count)
{
    size_t group_count;
    const struct node *groups = nodes_in(outlook->groups, &group_count);
    const char *leaving = outlook_draining_fit(outlook, shape);

    if (leaving)
        return fail(CLUSTER_ERESOURCES,
                    "%s is leaving the cluster, and no other node can run the task", leaving);
    if (group_count && !shape->node[0] && !nodes_slots(groups, group_count, shape))
        return shape_refuse(shape, groups, group_count);
    return shape_refuse(shape, nodes, count);
}

/*
 * A queue's length says little: programs feed theirs a little at a time, and a task's time is not
 * known until it ends. So this goes by how long tasks have kept waiting behind busy workers.
 */
void backlog_sample(struct backlog *backlog, size_t queued, size_t workers, int64_t mean_ns)
{
    bool soon_done = mean_ns < TINY_TASK_NS && queued <= TINY_TASKS_LAST * backlog->finished;

    backlog->finished = 0;
    if (queued && !workers)
        return; /* they are starting, which says nothing about the tasks */
    if (queued && !soon_done)
        backlog->score += backlog->score < FULL_SCORE;
    else
        backlog->score -= backlog->score > 0;
    /* In between it stays as it was, so that a short gap cancels no job in a batch queue. */
    if (backlog->score == 0 || backlog->score == FULL_SCORE)
        backlog->wants_nodes = backlog->score != 0;
}

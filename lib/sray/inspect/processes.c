#include "inspect/processes.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "util/clock.h"
#include "util/env.h"

static int by_age(const void *left, const void *right)
{
    return procfs_by_age(&((const struct process *)left)->stat,
                         &((const struct process *)right)->stat);
}

static const struct process *find_same(const struct processes *among, const struct process *process)
{
    return among->count ? bsearch(process, among->items, among->count, sizeof(*process), by_age)
                        : NULL;
}

static bool is_as_ours(const struct strv *env, const char *name)
{
    return env_get(env, name) && strcmp(env_get(env, name), getenv_or(name, "")) == 0;
}

static enum kinship kinship_of(const struct processes *all, const struct process *process)
{
    if (process->stat.pid == all->agent)
        return KIN_RAY;
    if (process->parent && process->parent->kinship >= KIN_JOB)
        return process->parent->kinship;
    if (all->leader)
        return process->stat.pid == all->leader ? KIN_JOB : KIN_NEAR;

    AUTO_STRV struct strv env = procfs_strings(process->stat.pid, "environ");
    if (!is_as_ours(&env, "SLURM_JOB_ID"))
        return env_get(&env, "SLURM_JOB_ID") ? KIN_OTHER_JOB : KIN_NEAR;
    return !all->is_step || is_as_ours(&env, "SLURM_STEP_ID") ? KIN_JOB : KIN_NEAR;
}

static const struct process *find_parent(const struct processes *all, const struct process *child)
{
    for (const struct process *older = child; older-- > all->items;) {
        if (older->stat.pid == child->stat.parent)
            return older;
    }
    return NULL;
}

/* What a process used after the last scan is lost when it ends, unless a parent of the job waits
 * for it. That parent is then credited with all its time, of which the earlier part is known. */
int64_t processes_account(const struct processes *before, struct processes *now)
{
    int64_t own = 0, of_ended = 0, elapsed = now->scanned_at - before->scanned_at;

    for (struct process *process = now->items; process < now->items + now->count; process++) {
        const struct process *earlier = find_same(before, process);
        struct process_stat base = earlier ? earlier->stat : (struct process_stat){0};
        int64_t used = process->stat.cpu_ms - base.cpu_ms;

        process->cpus = before->scanned_at && elapsed > 0 ? (double)used / (double)elapsed : 0;
        if (process->kinship < KIN_JOB)
            continue;
        own += used;
        of_ended += process->stat.children_cpu_ms - base.children_cpu_ms;
    }
    for (size_t i = 0; i < before->count; i++) {
        const struct process *process = &before->items[i];

        if (process->kinship >= KIN_JOB && !find_same(now, process))
            of_ended -= process->stat.cpu_ms + process->stat.children_cpu_ms;
    }
    return own + (of_ended > 0 ? of_ended : 0);
}

/* Each worker maps it, and none touches all of it. Its file has the pages that were ever used. */
static int64_t object_store_of(const struct process *process)
{
    bool is_raylet = process->kinship == KIN_RAY && strcmp(process->stat.name, "raylet") == 0;
    AUTO_FREE char *path =
        is_raylet ? procfs_open_file(process->stat.pid, "/dev/shm/plasma*") : NULL;
    struct stat file;

    return path && stat(path, &file) == 0 ? file.st_blocks * 512 : 0;
}

void processes_scan(struct processes *processes)
{
    struct processes now = *processes;
    AUTO_FREE struct process_stat *stats = procfs_own_stats(&now.count);

    now.items = allocate(now.count * sizeof(*now.items));
    now.scanned_at = clock_ms();
    now.memory = now.object_store = 0;
    for (size_t i = 0; i < now.count; i++) {
        struct process *process = &now.items[i];

        process->stat = stats[i];
        process->parent = find_parent(&now, process);

        const struct process *earlier = find_same(processes, process);
        process->kinship = earlier ? earlier->kinship : kinship_of(&now, process);
        if (process->kinship == KIN_OTHER_JOB)
            continue;
        process->memory = procfs_private_memory(&process->stat);
        if (process->kinship >= KIN_JOB)
            now.memory += process->memory;
        now.object_store += object_store_of(process);
    }
    now.memory += now.object_store;
    now.cpu_ms += processes_account(processes, &now);
    free(processes->items);
    *processes = now;
}

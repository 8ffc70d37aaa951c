#include "util/procfs.h"

#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/files.h"
#include "util/io.h"
#include "util/parse.h"

enum {
    STRINGS_MAX = 16 << 20,
    STAT_MAX = 4096,
    PF_FORKNOEXEC = 0x40 /* the kernel's */
};

static void pids_add(struct pids *pids, pid_t pid)
{
    pids->items = reallocate(pids->items, pids->count + 1, sizeof(pid));
    pids->items[pids->count++] = pid;
}

static bool pids_have(const struct pids *pids, pid_t pid)
{
    for (size_t i = 0; i < pids->count; i++) {
        if (pids->items[i] == pid)
            return true;
    }
    return false;
}

size_t pids_signal(struct pids pids, int signal)
{
    for (size_t i = 0; i < pids.count; i++)
        (void)kill(pids.items[i], signal); /* it may have ended since */
    free(pids.items);
    return pids.count;
}

/* Those that hide their memory from us appear to be root's, hence `any_owner`. */
static struct pids list_processes(bool any_owner)
{
    AUTO_STRV struct strv names = list_folder("/proc");
    struct pids pids = {0};

    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = format("/proc/%s", names.items[i]);
        struct stat status;
        int64_t pid;

        if (parse_count(names.items[i], &pid) && pid != getpid() &&
            (any_owner || (stat(path, &status) == 0 && status.st_uid == getuid())))
            pids_add(&pids, (pid_t)pid);
    }
    return pids;
}

static bool read_living_process(pid_t pid, struct process_stat *process)
{
    enum {
        STATE,
        PARENT,
        FLAGS = 6,
        CPU_TIMES = 11,
        THREADS = 17,
        START_TIME = 19
    }; /* fields, from the one after the name */
    AUTO_FREE char *path = format("/proc/%d/stat", pid);
    AUTO_FREE char *text = read_file(path, STAT_MAX, NULL);
    const char *name_end = text ? strrchr(text, ')') : NULL;
    AUTO_STRV struct strv fields = strv_split(name_end ? name_end + 1 : "", " ");
    const char *name = name_end ? strchr(text, '(') : NULL;
    int64_t numbers[START_TIME + 1], *times = numbers + CPU_TIMES, hertz = sysconf(_SC_CLK_TCK);

    if (fields.count <= START_TIME || !name)
        return false;
    for (size_t i = 0; i < LENGTH(numbers); i++)
        numbers[i] = strtoll(fields.items[i], NULL, 10);
    *process = (struct process_stat){
        .pid = pid,
        .parent = (pid_t)numbers[PARENT],
        .started = numbers[START_TIME],
        .cpu_ms = (times[0] + times[1]) * 1000 / hertz,
        .children_cpu_ms = (times[2] + times[3]) * 1000 / hertz,
        .is_forked = numbers[FLAGS] & PF_FORKNOEXEC,
    };
    (void)snprintf(process->name, sizeof(process->name), "%.*s", (int)(name_end - name - 1),
                   name + 1);
    return fields.items[STATE][0] != 'Z' || strcmp(fields.items[THREADS], "1") != 0;
}

int procfs_by_age(const void *left, const void *right)
{
    const struct process_stat *a = left, *b = right;

    return a->started != b->started ? (a->started > b->started) - (a->started < b->started)
                                    : a->pid - b->pid;
}

/* Frees the list. */
static struct process_stat *read_stats(struct pids pids, size_t *count)
{
    struct process_stat *stats = allocate(pids.count * sizeof(*stats));

    *count = 0;
    for (size_t i = 0; i < pids.count; i++)
        *count += read_living_process(pids.items[i], &stats[*count]);
    free(pids.items);
    qsort(stats, *count, sizeof(*stats), procfs_by_age);
    return stats;
}

struct process_stat *procfs_own_stats(size_t *count)
{
    struct pids pids = list_processes(false);

    pids_add(&pids, getpid());
    return read_stats(pids, count);
}

pid_t procfs_inner_pid(pid_t pid)
{
    AUTO_FREE char *path = format("/proc/%d/status", pid), *ids = read_field(path, "NSpid:");
    AUTO_STRV struct strv each = strv_split(ids ? ids : "", " \t");

    return each.count > 0 ? (pid_t)strtol(each.items[each.count - 1], NULL, 10) : pid;
}

/* The kernel walks all its pages for this, so it is asked only where that matters. */
static int64_t memory_of_fork(pid_t pid)
{
    AUTO_FREE char *path = format("/proc/%d/smaps_rollup", pid);

    return read_number_field(path, "Private_Dirty:") << 10;
}

int64_t procfs_private_memory(const struct process_stat *process)
{
    enum {
        RESIDENT = 1,
        SHARED
    };
    AUTO_FREE char *path = format("/proc/%d/statm", process->pid);
    AUTO_FREE char *text = read_file(path, STAT_MAX, NULL);
    AUTO_STRV struct strv pages = strv_split(text ? text : "", " ");

    if (process->is_forked)
        return memory_of_fork(process->pid);
    if (pages.count <= SHARED)
        return 0;
    return (strtoll(pages.items[RESIDENT], NULL, 10) - strtoll(pages.items[SHARED], NULL, 10)) *
           sysconf(_SC_PAGESIZE);
}

struct strv procfs_threads(pid_t pid)
{
    AUTO_FREE char *path = format("/proc/%d/task", pid);

    return list_folder(path);
}

struct pids procfs_descendants(pid_t ancestor)
{
    struct pids found = {0};
    size_t count;
    AUTO_FREE struct process_stat *processes = read_stats(list_processes(true), &count);

    /* A parent is never younger than its child, so one pass finds every generation. */
    for (size_t i = 0; i < count; i++) {
        if (processes[i].parent == ancestor || pids_have(&found, processes[i].parent))
            pids_add(&found, processes[i].pid);
    }
    return found;
}

struct pids procfs_waiting_for(pid_t top, const char *program)
{
    struct pids below = procfs_descendants(top), waiting = {0};

    for (size_t i = 0; i < below.count; i++) {
        AUTO_FREE char *path = procfs_link(below.items[i], "exe");
        struct process_stat process = {.parent = below.items[i]};

        if (!path || strcmp(path_leaf(path), program) != 0)
            continue;
        while (process.parent != top && read_living_process(process.parent, &process) &&
               (process.parent == top || pids_have(&below, process.parent))) {
            AUTO_FREE char *parent = procfs_link(process.parent, "exe");

            if (!parent || strcmp(parent, path) != 0) /* it may have forked */
                pids_add(&waiting, process.parent);
        }
    }
    free(below.items);
    return waiting;
}

struct pids procfs_with_environment(const struct strv *entries)
{
    struct pids all = list_processes(false), found = {0};

    for (size_t i = 0; i < all.count; i++) {
        AUTO_STRV struct strv env = procfs_strings(all.items[i], "environ");
        size_t matched = 0;

        while (matched < entries->count && strv_contains(&env, entries->items[matched]))
            matched++;
        if (matched == entries->count && matched > 0)
            pids_add(&found, all.items[i]);
    }
    free(all.items);
    return found;
}

struct strv procfs_strings(pid_t pid, const char *name)
{
    size_t size = 0;
    AUTO_FREE char *path = format("/proc/%d/%s", pid, name);
    AUTO_FREE char *block = read_file(path, STRINGS_MAX, &size);

    return strv_unpack(block, size);
}

char *procfs_link(pid_t pid, const char *name)
{
    AUTO_FREE char *path = format("/proc/%d/%s", pid, name);

    return path_read_link(path);
}

char *procfs_open_file(pid_t pid, const char *pattern)
{
    AUTO_FREE char *folder = format("/proc/%d/fd", pid);
    AUTO_STRV struct strv descriptors = list_folder(folder);

    for (size_t i = 0; i < descriptors.count; i++) {
        AUTO_FREE char *path = format("%s/%s", folder, descriptors.items[i]);
        AUTO_FREE char *target = path_read_link(path);

        if (target && fnmatch(pattern, target, 0) == 0)
            return copy(path);
    }
    return NULL;
}

pid_t procfs_socket_holder(unsigned long inode)
{
    AUTO_FREE char *target = format("socket:\\[%lu]", inode);
    struct pids all = list_processes(false);
    pid_t holder = 0;

    for (size_t i = all.count; i-- > 0 && !holder;) {
        AUTO_FREE char *path = procfs_open_file(all.items[i], target);

        holder = path ? all.items[i] : 0;
    }
    free(all.items);
    return holder;
}

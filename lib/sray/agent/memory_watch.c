/* Keeps a file like /proc/meminfo, with the job's limit and use, for the raylet's memory monitor.
 * ray/raylet_memory.py gets the raylet to read it. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "agent/state.h"
#include "paths.h"
#include "util/io.h"

enum {
    FILE_MAX = 1 << 20,
    /* The next look comes before tasks could have taken the rest, at this speed for each CPU. */
    BYTES_PER_MS = 8 << 20,
    SHORTEST_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 1000,
};

static void look(void *context)
{
    struct agent *agent = context;
    struct memory_watch *watch = &agent->memory;
    /* A container can show another group with the same limit, which Ray would then prefer. */
    int64_t total = watch->group.limit - 4096, used = memory_group_used(&watch->group);
    int64_t left = total - used > 1024 ? total - used : 1024; /* Ray takes 0 for unknown */
    /* Of a fixed length, so that it can be written in place. */
    AUTO_FREE char *text = format("MemTotal: %16" PRId64 " kB\nMemAvailable: %16" PRId64 " kB\n",
                                  total >> 10, left >> 10);
    int64_t pause = left / BYTES_PER_MS / watch->cpus;

    if (left >> 20 != watch->megabytes_left && pwrite(watch->figures, text, strlen(text), 0) > 0)
        watch->megabytes_left = left >> 20;
    watch->peak = used > watch->peak ? used : watch->peak;
    worker_pause_update(agent, used, total);
    pause = pause < SHORTEST_PAUSE_MS ? SHORTEST_PAUSE_MS : pause;
    timer_start(&watch->timer, pause > LONGEST_PAUSE_MS ? LONGEST_PAUSE_MS : pause, look, agent);
}

/* A copy, which a container sees too, unless nothing in the folder may be run. */
static int provide_library(struct memory_watch *watch, const char *folder)
{
    AUTO_FREE char *path = format("%s/meminfo.so", folder);
    struct statvfs system;
    size_t size;

    watch->is_library_linked = statvfs(folder, &system) == 0 && system.f_flag & ST_NOEXEC;
    if (watch->is_library_linked)
        return symlink(MEMINFO_LIBRARY, path);

    AUTO_FREE char *bytes = read_file(MEMINFO_LIBRARY, FILE_MAX, &size);
    return bytes ? write_file(path, S_IRWXU, bytes, size) : -1;
}

void memory_watch_start(struct agent *agent, int64_t cpus)
{
    struct memory_watch *watch = &agent->memory;
    AUTO_FREE char *membership = read_file("/proc/self/cgroup", CGROUPS_MAX, NULL);
    AUTO_FREE char *path = format("%s/meminfo", agent->job_folder);

    *watch = (struct memory_watch){.cpus = cpus > 0 ? cpus : 1, .megabytes_left = -1};
    watch->group = memory_group_find(membership ? membership : "", "/sys/fs/cgroup",
                                     (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    if (!watch->group.path)
        return;
    if (provide_library(watch, agent->job_folder) < 0 ||
        (watch->figures = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR)) < 0) {
        agent_report(agent, MESSAGE_WARNING,
                     "Ray watches the node's memory and not the job's, since %s cannot be put in "
                     "its folder: %s",
                     MEMINFO_LIBRARY, strerror(errno));
        return;
    }
    look(agent);
}

#include "util/oom.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/io.h"

#define KILLS "\noom_kill "

/* `key` starts the hierarchy's line in /proc/self/cgroup. */
static int64_t count_in_group(const char *key, bool is_version_2)
{
    char *group = read_field("/proc/self/cgroup", key), path[PATH_MAX];
    const char *step = group ? strstr(group, "/step_") : NULL;
    int length = -1;

    /* Version 2 counts a group's descendants too, so the job's own group covers all its steps. */
    if (step && is_version_2)
        length = snprintf(path, sizeof(path), "/sys/fs/cgroup%.*s/memory.events",
                          (int)(step - group), group);
    else if (step)
        length = snprintf(path, sizeof(path), "/sys/fs/cgroup/memory%s/memory.oom_control", group);
    free(group);
    return length > 0 && length < PATH_MAX ? read_number_field(path, KILLS) : 0;
}

int64_t oom_kill_count(void)
{
    return count_in_group("0::", true) + count_in_group(":memory:", false);
}

int64_t oom_kill_count_on_node(void)
{
    return read_number_field("/proc/vmstat", KILLS);
}

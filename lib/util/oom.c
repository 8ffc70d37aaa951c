#include "util/oom.h"

#include <string.h>

#include "util/io.h"
#include "util/strv.h"

#define KILLS "\noom_kill "

enum {
    FILE_MAX = 65536
};

/* Version 2 counts a group's descendants too, so the job's own group covers all its steps. */
static int64_t count_in_version_2(const char *group)
{
    const char *step = strstr(group, "/step_");
    AUTO_FREE char *path = format("/sys/fs/cgroup%.*s/memory.events",
                                  (int)(step ? (size_t)(step - group) : strlen(group)), group);

    return step ? read_number_field(path, KILLS) : 0;
}

static int64_t count_in_version_1(const char *group)
{
    AUTO_FREE char *path = format("/sys/fs/cgroup/memory%s/memory.oom_control", group);

    return strstr(group, "/step_") ? read_number_field(path, KILLS) : 0;
}

int64_t oom_kill_count(void)
{
    AUTO_FREE char *text = read_file("/proc/self/cgroup", FILE_MAX, NULL);
    AUTO_STRV struct strv lines = strv_split(text ? text : "", "\n");
    int64_t count = 0;

    for (size_t i = 0; i < lines.count; i++) {
        const char *group = strchr(lines.items[i], '/');

        if (group && starts_with(lines.items[i], "0::"))
            count += count_in_version_2(group);
        else if (group && strstr(lines.items[i], ":memory:"))
            count += count_in_version_1(group);
    }
    return count;
}

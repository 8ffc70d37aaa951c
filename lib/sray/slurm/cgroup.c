#include "slurm/cgroup.h"

#include <stdlib.h>
#include <string.h>

#include "util/files.h"
#include "util/io.h"
#include "util/strv.h"

enum {
    STAT_MAX = 1 << 16
};

static int64_t number_in(const char *group, const char *name)
{
    AUTO_FREE char *path = format("%s/%s", group, name);

    return read_number_field(path, ""); /* "max" gives 0 */
}

/* From the process's own group up to the job's, which is the one above the step's. */
static void find_lowest(struct memory_group *lowest, const char *mount, const char *own,
                        bool is_version_2)
{
    const char *step = strstr(own, "/step_");
    AUTO_FREE char *path = format("%s%s", mount, own);

    for (char *end = path + strlen(path); step && end >= path + strlen(mount) + (step - own);
         end = strrchr(path, '/')) {
        *end = '\0';

        int64_t limit = number_in(path, is_version_2 ? "memory.max" : "memory.limit_in_bytes");
        if (limit > 0 && limit <= lowest->limit) {
            replace_text(&lowest->path, path);
            lowest->is_version_2 = is_version_2;
            lowest->limit = limit;
        }
    }
}

struct memory_group memory_group_find(const char *membership, const char *root, int64_t node_memory)
{
    AUTO_STRV struct strv lines = strv_split(membership, "\n");
    AUTO_FREE char *first_version = format("%s/memory", root);
    struct memory_group lowest = {.limit = node_memory - 1};

    for (size_t i = 0; i < lines.count; i++) {
        const char *memory = strstr(lines.items[i], ":memory:");

        if (memory)
            find_lowest(&lowest, first_version, memory + strlen(":memory:"), false);
        else if (starts_with(lines.items[i], "0::"))
            find_lowest(&lowest, root, lines.items[i] + strlen("0::"), true);
    }
    return lowest;
}

int64_t memory_group_used(const struct memory_group *group)
{
    static const char *const cached[2][2] = {{"\ntotal_active_file ", "\ntotal_inactive_file "},
                                             {"\nactive_file ", "\ninactive_file "}};
    AUTO_FREE char *path = format("%s/memory.stat", group->path);
    AUTO_FREE char *stat = read_file(path, STAT_MAX, NULL);
    int64_t used =
        number_in(group->path, group->is_version_2 ? "memory.current" : "memory.usage_in_bytes");

    for (size_t i = 0; stat && i < LENGTH(cached[0]); i++) {
        const char *key = cached[group->is_version_2][i], *line = strstr(stat, key);

        used -= line ? strtoll(line + strlen(key), NULL, 10) : 0;
    }
    return stat && used > 0 ? used : 0;
}

char *cpu_group_find(const char *membership, const char *root, bool of_step)
{
    AUTO_STRV struct strv lines = strv_split(membership, "\n");

    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i], *own = strstr(line, ":/"),
                   *step = strstr(line, "/step_");
        bool is_version_2 = starts_with(line, "0::");

        if (!own || !step || !(is_version_2 || memmem(line, (size_t)(own - line), "cpuacct", 7)))
            continue;

        const char *end = of_step ? strchrnul(step + 1, '/') : step;
        char *file =
            format("%s%s%.*s/%s", root, is_version_2 ? "" : "/cpuacct", (int)(end - own - 1),
                   own + 1, is_version_2 ? "cpu.stat" : "cpuacct.usage");
        if (is_plain_file(file))
            return file;
        free(file);
    }
    return NULL;
}

int64_t cpu_group_ms(const char *file)
{
    if (strcmp(path_leaf(file), "cpu.stat") == 0)
        return read_number_field(file, "usage_usec") / 1000;
    return read_number_field(file, "") / 1000000;
}

#include "util/mounts.h"

#include <stdlib.h>
#include <string.h>

#include "util/files.h"
#include "util/io.h"

enum {
    MOUNTINFO_MAX = 16 << 20
};

enum {
    DEVICE = 2,
    ROOT, /* the folder of its file system that the mount shows */
    POINT,
};

/* A space in a path is written as \040. */
static void unescape(char *text)
{
    for (const char *from = text; (*text = *from); text++) {
        bool is_escape = from[0] == '\\' && strspn(from + 1, "01234567") >= 3;

        if (is_escape)
            *text = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
        from += is_escape ? 4 : 1;
    }
}

/* None for a line that has too few. */
static struct strv fields_of(const char *line)
{
    struct strv fields = strv_split(line, " ");

    if (fields.count <= POINT)
        strv_clear(&fields);
    for (size_t i = 0; i < fields.count; i++)
        unescape(fields.items[i]);
    return fields;
}

/* Of several mounts at one point, the last hides the others. */
static struct strv mount_at(const char *mountinfo, const char *point)
{
    AUTO_STRV struct strv lines = strv_split(mountinfo, "\n");

    for (size_t i = lines.count; i-- > 0;) {
        struct strv fields = fields_of(lines.items[i]);

        if (fields.count > 0 && strcmp(fields.items[POINT], point) == 0)
            return fields;
        strv_clear(&fields);
    }
    return (struct strv){0};
}

static const char *as_prefix(const char *folder)
{
    return strcmp(folder, "/") == 0 ? "" : folder;
}

struct strv mount_candidates(const char *theirs, const char *ours, const char *point)
{
    AUTO_STRV struct strv wanted = mount_at(theirs, point), lines = strv_split(ours, "\n");
    struct strv paths = {0};

    for (size_t i = 0; wanted.count > 0 && i < lines.count; i++) {
        AUTO_STRV struct strv own = fields_of(lines.items[i]);

        if (own.count == 0 || strcmp(own.items[DEVICE], wanted.items[DEVICE]) != 0 ||
            !starts_with(wanted.items[ROOT], own.items[ROOT]))
            continue;

        const char *below = as_prefix(wanted.items[ROOT]) + strlen(as_prefix(own.items[ROOT]));
        if (*below == '/')
            strv_addf(&paths, "%s%s", as_prefix(own.items[POINT]), below);
        else if (*below == '\0')
            strv_add(&paths, own.items[POINT]);
    }
    return paths;
}

char *mount_source(pid_t pid, const char *point)
{
    AUTO_FREE char *inside = format("/proc/%d/root%s", pid, point);
    AUTO_FREE char *table = format("/proc/%d/mountinfo", pid);

    if (is_same_file(inside, point))
        return copy(point);

    AUTO_FREE char *theirs = read_file(table, MOUNTINFO_MAX, NULL);
    AUTO_FREE char *ours = read_file("/proc/self/mountinfo", MOUNTINFO_MAX, NULL);
    AUTO_STRV struct strv paths = mount_candidates(theirs ? theirs : "", ours ? ours : "", point);
    for (size_t i = 0; i < paths.count; i++) {
        if (is_same_file(inside, paths.items[i]))
            return copy(paths.items[i]);
    }
    return NULL;
}

#include "usage/report_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "usage/page.h"
#include "util/files.h"
#include "util/io.h"
#include "util/random.h"

enum {
    DRAFT_NAME_LENGTH = 12
};

char *report_file_text(const json_t *report, bool as_json)
{
    char *text = as_json ? record_indented(report) : page_of_report(report);

    append(&text, "%s", as_json ? "\n" : "");
    return text;
}

static char *refusal(const char *path, const char *why)
{
    return format("cannot write the report to %s: %s", path, why);
}

char *report_file_objection(const char *path)
{
    AUTO_FREE char *folder = path_parent(path);
    struct stat file;
    bool exists = stat(path, &file) == 0;

    if (!exists && errno != ENOENT)
        return refusal(path, strerror(errno));
    if (exists && !S_ISREG(file.st_mode))
        return refusal(path, S_ISDIR(file.st_mode) ? "it is a folder" : "it is not a plain file");
    if (!is_folder(folder))
        return refusal(path, "its folder does not exist");
    if (access(folder, W_OK | X_OK) < 0 || (exists && access(path, W_OK) < 0))
        return refusal(path, strerror(errno));
    return NULL;
}

/* A link is followed only if it is the user's own, since others may write in the folder. */
static char *target_of(const char *path)
{
    struct stat entry;
    bool is_own_link =
        lstat(path, &entry) == 0 && S_ISLNK(entry.st_mode) && entry.st_uid == getuid();
    char *real = is_own_link ? realpath(path, NULL) : NULL;

    return real ? real : copy(path);
}

char *report_file_write(const char *path, const json_t *report, bool as_json)
{
    char name[DRAFT_NAME_LENGTH + 1];
    struct stat old;

    if (random_text(name, DRAFT_NAME_LENGTH) < 0)
        return refusal(path, strerror(errno));

    AUTO_FREE char *target = target_of(path), *folder = path_parent(target);
    AUTO_FREE char *draft = format("%s/.sray-%s", folder, name),
                   *text = report_file_text(report, as_json);
    mode_t mode = stat(target, &old) == 0 ? old.st_mode & DEFFILEMODE : DEFFILEMODE;
    if (write_file(draft, mode, text, strlen(text)) == 0 && rename(draft, target) == 0)
        return NULL;

    char *error = refusal(path, strerror(errno));
    (void)unlink(draft); /* it may not have been made */
    return error;
}

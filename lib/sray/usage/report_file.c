#include "usage/report_file.h"

#include <errno.h>
#include <stdio.h>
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

/* The draft's name cannot be guessed, since others may write in its folder. */
char *report_file_write(const char *path, const json_t *report, bool as_json)
{
    char name[DRAFT_NAME_LENGTH + 1];

    if (random_text(name, DRAFT_NAME_LENGTH) < 0)
        return refusal(path, strerror(errno));

    AUTO_FREE char *folder = path_parent(path), *draft = format("%s/.sray-%s", folder, name);
    AUTO_FREE char *text = report_file_text(report, as_json);
    if (write_file(draft, DEFFILEMODE, text, strlen(text)) == 0 && rename(draft, path) == 0)
        return NULL;

    char *error = refusal(path, strerror(errno));
    (void)unlink(draft); /* it may not have been made */
    return error;
}

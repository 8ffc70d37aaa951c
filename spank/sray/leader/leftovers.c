#include "leader/leftovers.h"

#include <string.h>

#include "base/files.h"
#include "base/message.h"
#include "common/io.h"

enum {
    SCRIPT_MAX = 1 << 20
};

static bool line_runs(const char *line, const char *verb)
{
    AUTO_STRV struct strv words = strv_split(line, " \t\r;&|()\"'");

    for (size_t i = 0; i + 1 < words.count; i++) {
        const char *word = words.items[i];

        if (word[0] == '#' || strcmp(word, "echo") == 0 || strcmp(word, "printf") == 0)
            return false;
        if (strcmp(path_leaf(word), "ray") == 0 && strcmp(words.items[i + 1], verb) == 0)
            return true;
    }
    return false;
}

static int first_line_that_runs(const char *script, const char *verb)
{
    for (int number = 1; *script; number++) {
        size_t length = strcspn(script, "\n");
        AUTO_FREE char *line = copy_part(script, length);

        if (line_runs(line, verb))
            return number;
        script += length + (script[length] == '\n');
    }
    return 0;
}

struct strv leftovers_find(const char *script)
{
    struct strv warnings = {0};
    int start = first_line_that_runs(script, "start"), stop = first_line_that_runs(script, "stop");

    if (start) {
        strv_addf(&warnings,
                  "line %d of the script runs `ray start`, but this job already has a "
                  "cluster; delete it",
                  start);
    }
    if (stop) {
        strv_addf(&warnings,
                  "line %d of the script runs `ray stop`, which kills Ray in all your "
                  "jobs on the node; delete it",
                  stop);
    }
    return warnings;
}

static bool is_shell_script(const char *text)
{
    AUTO_FREE char *first_line = copy_part(text, strcspn(text, "\n"));

    return starts_with(text, "#!") && strstr(first_line, "sh") && !strstr(first_line, "python");
}

void leftovers_warn(char *const *command)
{
    const char *leaf = path_leaf(command[0]);
    bool is_run_by_shell = command[1] && (strcmp(leaf, "bash") == 0 || strcmp(leaf, "sh") == 0);
    const char *path = command[is_run_by_shell];
    AUTO_FREE char *text = is_plain_file(path) ? read_file(path, SCRIPT_MAX, NULL) : NULL;

    if (!text || !(is_run_by_shell || is_shell_script(text)))
        return;

    AUTO_STRV struct strv warnings = leftovers_find(text);
    for (size_t i = 0; i < warnings.count; i++)
        say("warning: %s", warnings.items[i]);
}

#include "server/script_lint.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "util/files.h"
#include "util/io.h"
#include "util/message.h"
#include "util/process.h"
#include "values.h"

enum {
    SCRIPT_MAX = 1 << 20
};

typedef bool command_test(const char *command, const char *subject);

static bool runs_ray(const char *command, const char *verb)
{
    AUTO_STRV struct strv words = strv_split(command, " \t\r;&|()\"'");

    for (size_t i = 0; i + 1 < words.count; i++) {
        const char *word = words.items[i];

        if (strcmp(word, "echo") == 0 || strcmp(word, "printf") == 0)
            return false;
        if (strcmp(path_leaf(word), "ray") == 0 && strcmp(words.items[i + 1], verb) == 0)
            return true;
    }
    return false;
}

/* Whether it unsets a variable, or gives it a value that does not use the old one. */
static bool replaces(const char *command, const char *name)
{
    AUTO_STRV struct strv words = strv_split(command, " \t\r()");
    AUTO_FREE char *plain = format("$%s", name), *braced = format("${%s", name);
    AUTO_FREE char *assignment = format("%s=", name);

    if (words.count == 0 || strstr(command, plain) || strstr(command, braced) ||
        list_has("echo,printf", words.items[0]))
        return false;
    for (size_t i = 0; i < words.count; i++) {
        if (starts_with(words.items[i], assignment))
            return true;
    }
    return strv_contains(&words, "unset") && strv_contains(&words, name);
}

/* As in ${NAME:-value}, but not ${NAME:-}. */
static bool gives_default(const char *command, const char *name)
{
    AUTO_FREE char *pattern = format("*${%s?(:)[-=][!}]*", name);

    return fnmatch(pattern, command, FNM_EXTMATCH) == 0;
}

/* Up to the first separator or comment that is not in quotes. */
static size_t command_length(const char *line)
{
    size_t length = 0;

    for (char quote = 0; line[length]; length++) {
        char letter = line[length];
        bool starts_word = length == 0 || isspace((unsigned char)line[length - 1]);

        if (!quote && (strchr(";&|", letter) || (letter == '#' && starts_word)))
            break;
        if (letter == quote)
            quote = 0;
        else if (!quote && strchr("\"'", letter))
            quote = letter;
    }
    return length;
}

static bool line_has(const char *line, command_test *test, const char *subject)
{
    while (*line && *line != '#') {
        size_t length = command_length(line);
        AUTO_FREE char *command = copy_part(line, length);

        if (test(command, subject))
            return true;
        line += length + strspn(line + length, ";&|");
    }
    return false;
}

static int first_line_that(const char *script, command_test *test, const char *subject)
{
    for (int number = 1; *script; number++) {
        size_t length = strcspn(script, "\n");
        AUTO_FREE char *line = copy_part(script, length);

        if (line_has(line, test, subject))
            return number;
        script += length + (script[length] == '\n');
    }
    return 0;
}

struct strv script_lint_find(const char *script, bool has_hook)
{
    static const struct {
        const char *verb, *advice;
    } commands[] = {
        {"start", "but this job already has a cluster; delete it"},
        {"symmetric-run", "but this job already has a cluster; run its command alone"},
        {"stop", "which kills Ray in all your jobs on the node; delete it"},
    };
    struct strv warnings = {0};

    for (size_t i = 0; i < LENGTH(commands); i++) {
        int line = first_line_that(script, runs_ray, commands[i].verb);

        if (line) {
            strv_addf(&warnings, "line %d of the script runs `ray %s`, %s", line, commands[i].verb,
                      commands[i].advice);
        }
    }
    int line = has_hook ? first_line_that(script, replaces, "PYTHONPATH") : 0;
    if (line) {
        strv_addf(&warnings,
                  "line %d of the script replaces PYTHONPATH, so sray cannot adapt ray.init() or "
                  "pass os.environ to tasks; write PYTHONPATH=FOLDER:$PYTHONPATH",
                  line);
    }
    line = has_hook ? first_line_that(script, gives_default, "PYTHONPATH") : 0;
    if (line) {
        strv_addf(&warnings,
                  "line %d of the script gives PYTHONPATH a default, which is unused because sray "
                  "sets that variable; write PYTHONPATH=FOLDER:$PYTHONPATH",
                  line);
    }
    return warnings;
}

/* Its first line names the shell, perhaps after `env`. */
static bool is_shell_script(const char *text)
{
    AUTO_FREE char *first_line = copy_part(text, strcspn(text, "\n"));
    AUTO_STRV struct strv words = strv_split(first_line, "#! \t\r");

    for (size_t i = 0; starts_with(text, "#!") && i < words.count; i++) {
        if (is_shell(words.items[i]))
            return true;
    }
    return false;
}

void script_lint_warn(char *const *command, bool has_hook)
{
    bool is_run_by_shell = command[1] && is_shell(command[0]);
    const char *path = command[is_run_by_shell];
    AUTO_FREE char *text = is_plain_file(path) ? read_file(path, SCRIPT_MAX, NULL) : NULL;

    if (!text || !(is_run_by_shell || is_shell_script(text)))
        return;

    AUTO_STRV struct strv warnings = script_lint_find(text, has_hook);
    for (size_t i = 0; i < warnings.count; i++)
        say("warning: %s", warnings.items[i]);
}

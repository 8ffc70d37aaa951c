/* sray report: what the cluster has used so far. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/subcommands.h"
#include "cli/target.h"
#include "usage/report_file.h"
#include "usage/summary.h"
#include "util/files.h"
#include "util/message.h"
#include "values.h"

/* A page is of no use on a terminal, or among the lines of a job's output. */
static bool is_read_by_a_person(void)
{
    struct stat output, errors;

    return isatty(STDOUT_FILENO) ||
           (fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &errors) == 0 &&
            output.st_dev == errors.st_dev && output.st_ino == errors.st_ino);
}

/* Returns whether the file is to be JSON. */
static bool check_file(const char *path, bool has_json_flag)
{
    AUTO_FREE char *objection = report_file_objection(path);
    bool is_json, has_format = parse_report_format(path, &is_json);

    if (!has_format && !has_json_flag)
        die_usage("'%s' does not say which format to write; end it in .html or .json", path);
    if (has_format && has_json_flag && !is_json)
        die_usage("--json does not go with '%s'; end it in .json, or leave out --json", path);
    if (objection)
        die_usage("%s", objection);
    return is_json || has_json_flag;
}

int report_main(int argc, char **argv)
{
    const char *file = NULL;
    bool as_json = false;
    const struct flag flags[] = {
        {"json", 0, &as_json, .help = "Give the data as JSON, for scripts"},
        {"output=FILE", 'o', .help = "Write a page to FILE.html, or the data to FILE.json",
         .value = &file},
        {0}};
    struct usage usage = {"Report what the cluster has used so far, with advice for next time.",
                          NULL, .flags = flags};
    const char *job = arguments_parse(argc, argv, &usage).job;
    AUTO_FREE char *path = file && strcmp(file, "-") != 0 ? path_absolute(file) : NULL;

    if (path)
        as_json = check_file(path, as_json);

    struct target target = target_find(job);
    AUTO_MESSAGE struct message answer =
        target_ask(&target, &(struct message){.type = MESSAGE_GET_REPORT});
    const json_t *report = answer.result.data;
    if (path) {
        AUTO_FREE char *error = report_file_write(path, report, as_json);

        if (error)
            die("%s", error);
    } else if (!as_json && !file && is_read_by_a_person()) {
        AUTO_FREE char *text = summary_text(report);

        print("%s\nFor a page with plots, add -o FILE.html.\n", text);
    } else {
        AUTO_FREE char *text = report_file_text(report, as_json);

        print("%s", text);
    }
    return EXIT_SUCCESS;
}

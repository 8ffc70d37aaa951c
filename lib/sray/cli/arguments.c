#include "cli/arguments.h"

#include <stdlib.h>
#include <string.h>

#include "util/message.h"
#include "util/parse.h"
#include "util/strv.h"

enum {
    FLAGS_MAX = 8,
    FIRST_FLAG = 256
};

static _Noreturn void show_help(const char *command, const struct usage *usage)
{
    print("Usage: sray %s [OPTIONS]%s%s\n%s\n\n", command, usage->operands ? " " : "",
          usage->operands ? usage->operands : "", usage->purpose);
    if (!usage->lacks_job)
        print("  -j, --%-13s %s\n", "job=JOB", "JOBID[.STEP], or a job's name");
    for (const struct flag *flag = usage->flags; flag && flag->name; flag++) {
        char letter[] = {'-', flag->letter, ',', '\0'};

        print("  %-3s --%-13s %s\n", flag->letter ? letter : "", flag->name, flag->help);
    }
    exit(EXIT_SUCCESS);
}

/* An abbreviation would stop working once a later release had a second option that it fits. */
static bool is_spelled_out(const char *word, const char *name)
{
    return name && strcspn(word + strlen("--"), "=") == strlen(name);
}

int arguments_next(int argc, char **argv, const char *letters, const struct option *options)
{
    const char *word = argv[optind];
    int found = -1, result = getopt_long(argc, argv, letters, options, &found);

    if (result == '?' || result == ':' ||
        (found >= 0 && !is_spelled_out(word, options[found].name))) {
        die_usage("%s %s; see `sray %s --help`", word,
                  result == ':' ? "needs a value" : "is not an option", argv[0]);
    }
    return result;
}

static bool is_for_another(const char *word)
{
    return !starts_with(word, "-j") && !starts_with(word, "--job=") &&
           !list_has("--job,--help,-h,--", word);
}

struct arguments arguments_parse(int argc, char **argv, const struct usage *usage)
{
    struct option options[FLAGS_MAX + 3] = {{"job", required_argument, NULL, 'j'},
                                            {"help", no_argument, NULL, 'h'}};
    AUTO_FREE char *letters = copy("+:hj:");
    AUTO_STRV struct strv names = {0};
    AUTO_FREE char **early = allocate((size_t)argc * sizeof(*early)); /* operands before a flag */
    struct arguments arguments = {0};
    int count = 0, early_count = 0;

    for (; usage->flags && usage->flags[count].name && count < FLAGS_MAX; count++) {
        const struct flag *flag = &usage->flags[count];

        strv_addf(&names, "%.*s", (int)strcspn(flag->name, "="), flag->name);
        options[2 + count] =
            (struct option){names.items[count], flag->value ? required_argument : no_argument, NULL,
                            flag->letter ? flag->letter : FIRST_FLAG + count};
        if (flag->letter)
            append(&letters, "%c%s", flag->letter, flag->value ? ":" : "");
    }
    while (optind < argc && !(usage->passes_flags_on && is_for_another(argv[optind]))) {
        bool is_last = strcmp(argv[optind], "--") == 0;
        int result = arguments_next(argc, argv, letters, options);

        if (result == -1 && (is_last || !usage->has_flags_anywhere))
            break;
        if (result == -1)
            early[early_count++] = argv[optind++];
        if (result == 'h')
            show_help(argv[0], usage);
        if (result == 'j' && usage->lacks_job)
            die_usage("`sray %s` takes no --job", argv[0]);
        if (result == 'j')
            arguments.job = optarg;
        for (int i = 0; i < count; i++) {
            if (result == options[2 + i].val && usage->flags[i].value)
                *usage->flags[i].value = optarg;
            else if (result == options[2 + i].val)
                *usage->flags[i].is_given = true;
        }
    }
    while (early_count > 0)
        argv[--optind] = early[--early_count];
    if (optind < argc && !usage->operands)
        die_usage("`sray %s` takes no '%s'%s", argv[0], argv[optind],
                  usage->lacks_job ? "" : "; name a job with --job");
    arguments.operands = optind < argc ? argv + optind : NULL;
    return arguments;
}

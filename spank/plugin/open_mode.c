/* sbatch reads #SBATCH lines, then its variables, then its command line, and calls no hook before
 * the variables unless a line has one of our options. So the open mode is set from a guess at the
 * command line. Unlike running sbatch again, this also works for a script from a pipe. */
#include "plugin/plugin.h"

#include <stdlib.h>
#include <string.h>

#include "values.h"

#define VARIABLE "SBATCH_OPEN_MODE"
#define PREFIX "--ray-"

static struct options typed; /* may include the script's arguments */
static const char *users_value;
static bool is_guessing, is_appending;

/* Slurm also takes the start of an option's name. */
static bool names_option(const char *word, enum option_id id)
{
    size_t prefix = strlen(PREFIX), length = strcspn(word, "=");

    return length > prefix && strncmp(word, PREFIX, prefix) == 0 &&
           strncmp(word + prefix, option_specs[id].name, length - prefix) == 0;
}

static bool must_append(const struct request *request, const struct options *first)
{
    const char *notice = first->values[OPTION_REQUEUE];

    notice = notice ? notice : request->user.values[OPTION_REQUEUE];
    notice = notice ? notice : request->site.values[OPTION_REQUEUE];
    return (first->values[OPTION_CLUSTER] || request->user.values[OPTION_CLUSTER]) && notice &&
           !is_never(notice);
}

static void set_appending(bool is_wanted)
{
    const char *value = is_wanted ? "append" : users_value;

    if (is_wanted != is_appending && (value ? setenv(VARIABLE, value, 1) : unsetenv(VARIABLE)) < 0)
        submit_refuse("out of memory");
    is_appending = is_wanted;
}

void open_mode_guess(const struct request *request, size_t option_words)
{
    char **words = relaunch_words();

    /* A bad value is skipped here, and refused when sbatch reads it. */
    for (size_t i = 0; words && words[i] && i < option_words; i++) {
        const char *equals = strchr(words[i], '=');

        if (names_option(words[i], OPTION_CLUSTER))
            (void)options_set(&typed, OPTION_CLUSTER, NULL, PREFIX);
        if (names_option(words[i], OPTION_REQUEUE))
            (void)options_set(&typed, OPTION_REQUEUE, equals ? equals + 1 : words[i + 1], PREFIX);
    }
    users_value = getenv(VARIABLE);
    is_guessing = true;
    open_mode_update(request);
}

void open_mode_update(const struct request *request)
{
    if (is_guessing)
        set_appending(must_append(request, &typed));
}

bool open_mode_finish(const struct request *request)
{
    bool was_right = !is_guessing || is_appending == must_append(request, &request->user);

    set_appending(false);
    is_guessing = false;
    return was_right;
}

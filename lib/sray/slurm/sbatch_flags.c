#include "slurm/sbatch_flags.h"

#include <stdlib.h>
#include <string.h>

/* clang-format off */
static const char *const long_names[128] = {
    ['A'] = "account", ['a'] = "array", ['B'] = "extra-node-info", ['b'] = "begin",
    ['C'] = "constraint", ['c'] = "cpus-per-task", ['D'] = "chdir", ['d'] = "dependency",
    ['e'] = "error", ['F'] = "nodefile", ['G'] = "gpus", ['H'] = "hold", ['h'] = "help",
    ['i'] = "input", ['J'] = "job-name", ['k'] = "no-kill", ['L'] = "licenses", ['M'] = "clusters",
    ['m'] = "distribution", ['N'] = "nodes", ['n'] = "ntasks", ['O'] = "overcommit",
    ['o'] = "output", ['p'] = "partition", ['Q'] = "quiet", ['q'] = "qos", ['S'] = "core-spec",
    ['s'] = "oversubscribe", ['t'] = "time", ['V'] = "version", ['v'] = "verbose", ['W'] = "wait",
    ['w'] = "nodelist", ['x'] = "exclude",
};

/* The word after one of these is not its value. */
static const char *const switches[] = {
    "consolidate-segments", "contiguous", "exclusive", "get-user-env", "help", "hold", "ignore-pbs",
    "nice", "no-kill", "no-requeue", "oom-kill-step", "overcommit", "oversubscribe", "parsable",
    "propagate", "quiet", "reboot", "requeue", "resv-ports", "spread-job", "spread-segments",
    "stepmgr", "test-only", "usage", "use-min-nodes", "verbose", "version", "wait",
};

/* Each is a flag of its own, and not short for a longer one. */
static const char *const whole_names[] = {
    "container", "export", "gpus", "gres", "mem", "ntasks", "time", "wait",
};

#define BREAKS_LIMIT "so the pool could pass its maximum"
#define MAKES_NO_JOB "since sray would not learn of the job"
static const struct {
    const char *name, *why;
} refusals[] = {
    {"array", BREAKS_LIMIT "; raise --max instead"},
    {"job-name", "since sray finds and cancels the pool's jobs by their name"},
    {"wait", MAKES_NO_JOB},
    {"wrap", "since the pool's jobs run only Ray; use --ray-setup=FILE to prepare their nodes"},
    {"clusters", "since sray follows and cancels jobs only on this Slurm"},
    {"deadline", "since sray sets it, so that the pool's jobs end with the cluster"},
    {"requeue", "since sray replaces a job that it loses"},
    {"export-file", "since the pool's jobs learn of the cluster from their environment"},
    {"test-only", MAKES_NO_JOB}, {"quiet", MAKES_NO_JOB}, {"help", MAKES_NO_JOB},
    {"usage", MAKES_NO_JOB}, {"version", MAKES_NO_JOB},
};
/* clang-format on */

/* As in getopt_long, the start of a name stands for the name. */
static bool is_flag(const char *flag, const char *name)
{
    const char *given = flag + strlen("--");
    size_t length = strcspn(given, "=");

    if (length == 0 || strncmp(given, name, length) != 0)
        return false;
    for (size_t i = 0; name[length] && i < LENGTH(whole_names); i++) {
        if (strlen(whole_names[i]) == length && strncmp(given, whole_names[i], length) == 0)
            return false;
    }
    return true;
}

static bool is_switch(const char *flag)
{
    for (size_t i = 0; i < LENGTH(switches); i++) {
        if (is_flag(flag, switches[i]))
            return true;
    }
    return false;
}

/* `next` is the following word, or NULL. These two return whether they took it as a value. */
static bool add_long(struct strv *flags, const char *word, const char *next)
{
    bool takes_next = !strchr(word, '=') && !is_switch(word) && next &&
                      (next[0] != '-' || is_flag(word, "ray-args"));

    strv_addf(flags, "%s%s%s", word, takes_next ? "=" : "", takes_next ? next : "");
    return takes_next;
}

static bool add_short(struct strv *flags, const char *letters, const char *next, char **problem)
{
    for (; *letters; letters++) {
        const char *name = *letters > 0 ? long_names[(int)*letters] : NULL;
        AUTO_FREE char *flag = format("--%s", name ? name : "");

        if (!name) {
            *problem = format("-%s is not a flag of sbatch", letters);
            return false;
        }
        if (!is_switch(flag) && letters[1]) {
            strv_addf(flags, "%s=%s", flag, letters + 1);
            return false;
        }
        if (add_long(flags, flag, next))
            return true;
    }
    return false;
}

char *sbatch_flags_read(char *const *words, struct strv *flags)
{
    char *problem = NULL;

    for (; words && *words && !problem; words++) {
        const char *word = *words;

        if (word[0] != '-' || !word[1] || strcmp(word, "--") == 0)
            return format("'%s' is not a flag; a pool takes only sbatch's flags, for one plain job "
                          "and with no script",
                          word);
        words += word[1] == '-' ? add_long(flags, word, words[1])
                                : add_short(flags, word + 1, words[1], &problem);
    }
    for (size_t i = 0; i < LENGTH(refusals) && !problem; i++) {
        if (sbatch_flag(flags, refusals[i].name))
            problem = format("a pool cannot take --%s, %s", refusals[i].name, refusals[i].why);
    }
    return problem;
}

const char *sbatch_flag(const struct strv *flags, const char *name)
{
    for (size_t i = flags->count; i-- > 0;) {
        const char *value = strchr(flags->items[i], '=');

        if (is_flag(flags->items[i], name))
            return value ? value + 1 : "";
    }
    return NULL;
}

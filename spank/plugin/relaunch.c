/* No hook can change Slurm's own options or give srun a command, so it is run again with them. */
#include "plugin/plugin.h"

#include <slurm/slurm_version.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "handover.h"
#include "paths.h"
#include "util/io.h"
#include "util/random.h"

/* Holds srun's pid, so that a later srun that inherits it is not taken for this one. */
#define RELAUNCHED HANDOVER_PREFIX "RELAUNCHED"

enum {
    COMMAND_LINE_MAX = 64 << 20
};

/* One raylet holds the share of all the node's tasks: it needs their GPUs, and outlives them. What
 * a lost node means is for sray to say. These come first, so the user's own flags win. */
static char *const flags[] = {
    "--gpu-bind=none",
    "--wait=0",
    "--kill-on-bad-exit=0",
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(24, 11, 0)
    "--oom-kill-step=0",
#endif
};
enum {
    FLAG_COUNT = sizeof(flags) / sizeof(flags[0])
};

/* Without --ray-workers or --ray-join, srun's own "no command given" is the right answer. */
static bool may_lack_command(const char *word)
{
    return strncmp(word, "--ray-w", 7) == 0 || strncmp(word, "--ray-j", 7) == 0;
}

bool relaunch_was_for(const char *variable)
{
    const char *pid = getenv(variable);

    return pid && strtol(pid, NULL, 10) == getpid();
}

/* The words of a file in /proc, after `room` free places and before one more; or NULL. */
static char **read_words(const char *path, size_t room, size_t *count)
{
    size_t size = 0;
    char *line = read_file(path, COMMAND_LINE_MAX, &size);
    char **words = line ? calloc(room + size + 2, sizeof(*words)) : NULL;

    *count = room;
    for (char *word = line; words && word < line + size; word += strlen(word) + 1)
        words[(*count)++] = word;
    if (*count == room)
        free(line);
    return words;
}

char **relaunch_words(void)
{
    return read_words("/proc/self/cmdline", 0, &(size_t){0});
}

/* The first word is the command's real path, so that ps still shows "srun". */
static char **own_command(size_t room, size_t *count)
{
    char **argv = read_words("/proc/self/cmdline", room, count);

    if (*count == room || !(argv[room] = realpath("/proc/self/exe", NULL)))
        submit_refuse("spank_ray cannot read this command's line from /proc");
    return argv;
}

void relaunch_srun(void)
{
    char pid[16], key[KEY_LENGTH + 1];
    size_t count;

    if (relaunch_was_for(RELAUNCHED))
        return;

    char **argv = own_command(FLAG_COUNT, &count);
    argv[0] = argv[FLAG_COUNT];
    memcpy(argv + 1, flags, sizeof(flags));
    for (size_t i = 1; i < count; i++) {
        if (strcmp(argv[i], "--multi-prog") == 0)
            submit_refuse("a Ray cluster runs one command, so drop --multi-prog");
        if (may_lack_command(argv[i]))
            argv[count] = HANDOVER_LAST_WORD;
    }
    if (snprintf(pid, sizeof(pid), "%d", getpid()) > 0 && setenv(RELAUNCHED, pid, 1) == 0 &&
        random_text(key, KEY_LENGTH) == 0 && setenv(HANDOVER_KEYS, key, 1) == 0)
        execv(argv[0], argv);
    submit_refuse("spank_ray cannot run srun again");
}

/* srun has read its options by now, so optind is where they end. */
void relaunch_through_sray(char *purpose)
{
    char options_end[16];
    char *before[] = {SRAY_PATH, "_srun", purpose, options_end};
    size_t count;

    if (access(SRAY_PATH, X_OK) < 0 || snprintf(options_end, sizeof(options_end), "%d", optind) < 0)
        return;

    char **argv = own_command(sizeof(before) / sizeof(before[0]), &count);
    memcpy(argv, before, sizeof(before));
    execv(argv[0], argv);
    submit_refuse("spank_ray cannot run " SRAY_PATH);
}

/* Slurm has changed the environment by now, and /proc has the one that the command started with. */
void relaunch_with(char *variable, char *flag, size_t place)
{
    size_t count, variables;
    char **argv = own_command(0, &count), **env = read_words("/proc/self/environ", 0, &variables);

    if (env && place <= count) {
        env[variables] = variable;
        if (flag) {
            memmove(argv + place + 1, argv + place, (count - place) * sizeof(*argv));
            argv[place] = flag;
        }
        execve(argv[0], argv, env);
    }
    submit_refuse("spank_ray cannot run this command again");
}

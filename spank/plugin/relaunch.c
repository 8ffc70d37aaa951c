/* No hook can change srun's own options or give it a command, so srun is run again with them. */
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
    "--gpu-bind=none", "--wait=0", "--kill-on-bad-exit=0",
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

void relaunch_srun(void)
{
    const char *relaunched = getenv(RELAUNCHED);
    char pid[16], key[KEY_LENGTH + 1];
    size_t size = 0, count = 0;
    bool add_last_word = false;

    if (snprintf(pid, sizeof(pid), "%d", getpid()) < 0 ||
        (relaunched && strcmp(relaunched, pid) == 0))
        return;

    char *line = read_file("/proc/self/cmdline", COMMAND_LINE_MAX, &size);
    char **argv = calloc(size + FLAG_COUNT + 2, sizeof(*argv));
    if (!line || !argv || setenv(RELAUNCHED, pid, 1) < 0)
        submit_refuse("spank_ray cannot read srun's command line from /proc");

    for (char *word = line; word < line + size; word += strlen(word) + 1) {
        if (strcmp(word, "--multi-prog") == 0)
            submit_refuse("a Ray cluster runs one command, so drop --multi-prog");
        add_last_word |= may_lack_command(word);
        argv[count++] = word;
        for (size_t i = 0; word == line && i < FLAG_COUNT; i++)
            argv[count++] = flags[i];
    }
    if (add_last_word)
        argv[count] = HANDOVER_LAST_WORD;
    if (random_text(key, KEY_LENGTH) < 0 || setenv(HANDOVER_KEYS, key, 1) < 0)
        submit_refuse("spank_ray cannot make the step's key");

    char *self = realpath("/proc/self/exe", NULL); /* so that ps still shows "srun" */
    if (self)
        execv(self, argv);
    submit_refuse("spank_ray cannot run srun again");
}

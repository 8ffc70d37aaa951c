/* Runs sbatch, salloc or srun again, once, if Ray's options call for other options of Slurm's.
 * Where that would lose the script, the job is submitted as it is, and sray copes at its start. */
#include "plugin/plugin.h"

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "handover.h"

static bool is_done;
static off_t input_start;

static bool is_sbatch(void)
{
    return spank_context() == S_CTX_ALLOCATOR &&
           strcmp(program_invocation_short_name, "salloc") != 0;
}

void resubmit_prepare(const struct request *request)
{
    const char *mark = getenv(HANDOVER_RESUBMITTED);
    size_t option_words = mark ? strtoul(mark, NULL, 10) : SIZE_MAX;

    is_done = mark != NULL;
    if (mark && unsetenv(HANDOVER_RESUBMITTED) < 0)
        submit_refuse("cannot change the environment");
    dependency_note_inherited();
    if (is_sbatch()) {
        submit_check_for_swallowed_script();
        input_start = lseek(STDIN_FILENO, 0, SEEK_CUR);
        open_mode_guess(request, option_words);
    }
}

static bool has_word(char *const *words, const char *prefix)
{
    while (*words && strncmp(*words, prefix, strlen(prefix)) != 0)
        words++;
    return *words != NULL;
}

/* `next` follows the first component's options. A name that is no file here was found on PATH. */
static bool rewind_script(char *const *words, const char *next)
{
    struct stat file;

    if (next && strcmp(next, ":") != 0)
        return stat(next, &file) < 0 || S_ISREG(file.st_mode);
    return has_word(words, "--wr") ||
           (input_start >= 0 && lseek(STDIN_FILENO, input_start, SEEK_SET) >= 0);
}

/* Of two flags the last counts. So ours goes last if it includes the user's, and else first. With
 * several components, srun's optind is not the first one's. */
static size_t place_of_flag(char *const *words, size_t options_end)
{
    if (!dependency_given() || (spank_context() == S_CTX_LOCAL && has_word(words, ":")))
        return 1;
    return options_end - (strcmp(words[options_end - 1], "--") == 0);
}

/* Slurm has read the first component's options by now, so optind is where they end. */
void resubmit_if_needed(const struct request *request)
{
    bool has_right_mode = open_mode_finish(request), was_done = is_done;
    size_t options_end = (size_t)optind;
    char mark[64];

    is_done = true;
    if (was_done)
        return;

    char *flag = dependency_flag(request);
    char **words = flag || !has_right_mode ? relaunch_words() : NULL;
    if (words && (!is_sbatch() || rewind_script(words, words[options_end])) &&
        snprintf(mark, sizeof(mark), HANDOVER_RESUBMITTED "=%zu", options_end + (flag != NULL)) > 0)
        relaunch_with(mark, flag, place_of_flag(words, options_end));
}

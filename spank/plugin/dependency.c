/* A job that joins one that is still queued must wait for it in the queue. */
#include "plugin/plugin.h"

#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "paths.h"

/* sbatch and srun set it once they have read their options, and salloc does not. */
#define VARIABLE "SLURM_JOB_DEPENDENCY"

static const char *inherited;

void dependency_note_inherited(void)
{
    inherited = getenv(VARIABLE);
}

/* Compares addresses, since the job that submits this one may have had the very same text. */
const char *dependency_given(void)
{
    const char *value = getenv(VARIABLE);

    return value != inherited ? value : NULL;
}

static bool is_queued(char *job)
{
    char *argv[] = {SRAY_PATH, "_queued", job, NULL};
    pid_t pid;
    int status;

    if (posix_spawn(&pid, argv[0], NULL, NULL, argv, environ) != 0)
        return false;
    while (waitpid(pid, &status, 0) < 0) {
        if (errno != EINTR)
            return false;
    }
    return status == 0;
}

char *dependency_flag(const struct request *request)
{
    char *job = request->user.values[OPTION_JOIN], *flag;
    const char *given = dependency_given();
    const char *own = given && strcmp(given, "0") != 0 ? given : ""; /* 0 stands for none */
    bool is_step = spank_context() == S_CTX_LOCAL && getenv("SLURM_JOB_ID");

    /* Slurm cannot mix "or" with "and". */
    if (!job || is_step || strchr(own, '?') || !is_queued(job))
        return NULL;
    /* Ours comes first, since Slurm refuses a bare id that has a colon after it. */
    if (asprintf(&flag, "--dependency=after:%.*s%s%s", (int)strcspn(job, "."), job, *own ? "," : "",
                 own) < 0)
        submit_refuse("out of memory");
    return flag;
}

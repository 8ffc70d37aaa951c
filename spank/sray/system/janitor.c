#include "system/janitor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/env.h"
#include "base/message.h"
#include "base/process.h"
#include "common/io.h"
#include "common/random.h"
#include "system/folder.h"
#include "system/procfs.h"

enum {
    KILL_ROUNDS = 100,
    ROUND_US = 20000
};

void janitor_hire(struct janitor *janitor, const char *folder)
{
    char *argv[] = {(char *)process_self(), "_janitor", (char *)folder, janitor->mark, NULL};
    int ends[2];

    if (random_text(janitor->mark, sizeof(janitor->mark) - 1) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        die("cannot start the janitor: %s", strerror(errno));

    pid_t parent = process_start(&(struct launch){.argv = argv,
                                                  .directory = "/",
                                                  .input = ends[0],
                                                  .output = FD_NULL,
                                                  .errors = FD_NULL,
                                                  .detached = true});
    if (parent < 0 || process_wait(parent) != 0)
        die("cannot start the janitor: %s", parent < 0 ? strerror(errno) : "it cannot fork");
    close_fd(&ends[0]);
    janitor->line = ends[1];
}

void janitor_dismiss(struct janitor *janitor)
{
    (void)write_all(janitor->line, "", 1); /* Slurm may have killed it already */
    close_fd(&janitor->line);
}

/* A job submitted from this one inherits the mark, so the job's id must match too. */
static void kill_marked(const char *mark)
{
    AUTO_STRV struct strv entries = {0};
    const char *job = getenv("SLURM_JOB_ID");

    strv_addf(&entries, JANITOR_MARK "=%s", mark);
    if (job)
        strv_addf(&entries, "SLURM_JOB_ID=%s", job);
    for (int i = 0; i < KILL_ROUNDS && pids_signal(procfs_with_environment(&entries), SIGKILL); i++)
        (void)usleep(ROUND_US);
}

int janitor_main(int argc, char **argv)
{
    sigset_t all;
    char dismissal;

    if (argc != 3 || sigfillset(&all) < 0 || sigprocmask(SIG_BLOCK, &all, NULL) < 0)
        return EXIT_FAILURE;

    /* An orphan escapes proctrack/linuxproc, and so lives through the step's SIGKILL. */
    pid_t orphan = fork();
    if (orphan != 0)
        return orphan < 0 ? EXIT_FAILURE : EXIT_SUCCESS;

    close_from(STDERR_FILENO + 1);
    if (read(STDIN_FILENO, &dismissal, 1) != 1) {
        kill_marked(argv[2]);
        folder_remove_if_unused(argv[1]);
    }
    return EXIT_SUCCESS;
}

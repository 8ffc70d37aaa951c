#include "agent/cleanup.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ray/folder.h"
#include "util/env.h"
#include "util/io.h"
#include "util/message.h"
#include "util/process.h"
#include "util/procfs.h"
#include "util/random.h"

enum {
    KILL_ROUNDS = 100,
    ROUND_US = 20000
};

void cleanup_start(struct cleanup *cleanup, const char *folder)
{
    char *argv[] = {(char *)process_self(), "_cleanup", (char *)folder, cleanup->mark, NULL};
    int ends[2];

    if (random_text(cleanup->mark, sizeof(cleanup->mark) - 1) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        die("cannot start the cleanup process: %s", strerror(errno));

    pid_t parent = process_start(&(struct launch){.argv = argv,
                                                  .directory = "/",
                                                  .input = ends[0],
                                                  .output = FD_NULL,
                                                  .errors = FD_NULL,
                                                  .detached = true});
    if (parent < 0 || process_wait(parent) != 0)
        die("cannot start the cleanup process: %s",
            parent < 0 ? strerror(errno) : "it cannot fork");
    close_fd(&ends[0]);
    cleanup->line = ends[1];
}

void cleanup_cancel(struct cleanup *cleanup)
{
    (void)write_all(cleanup->line, "", 1); /* Slurm may have killed it already */
    close_fd(&cleanup->line);
}

/* A job submitted from this one inherits the mark, so the job's id must match too. */
static void kill_marked(const char *mark)
{
    AUTO_STRV struct strv entries = {0};
    const char *job = getenv("SLURM_JOB_ID");

    strv_addf(&entries, CLEANUP_MARK "=%s", mark);
    if (job)
        strv_addf(&entries, "SLURM_JOB_ID=%s", job);
    for (int i = 0; i < KILL_ROUNDS && pids_signal(procfs_with_environment(&entries), SIGKILL); i++)
        (void)usleep(ROUND_US);
}

int cleanup_main(int argc, char **argv)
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

/* When Slurm kills a step outright, nothing of it lives to remove Ray's files. So sray runs once
 * more after it: as the user, with arguments and an environment that the user did not choose. */
#include "plugin/plugin.h"

#include <grp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "handover.h"
#include "paths.h"
#include "util/io.h"

/* Well short of UnkillableStepTimeout, at which a stuck step drains its node. */
enum {
    PATIENCE_MS = 10000,
    LOOK_EVERY_MS = 5
};

static _Noreturn void become_sweeper(spank_t spank, char *folder)
{
    char *argv[] = {SRAY_PATH, "_sweep", folder, NULL}, *environment[] = {NULL};
    gid_t gid, *groups;
    uid_t uid;
    int group_count;

    if (spank_get_item(spank, S_JOB_UID, &uid) == ESPANK_SUCCESS &&
        spank_get_item(spank, S_JOB_GID, &gid) == ESPANK_SUCCESS &&
        spank_get_item(spank, S_JOB_SUPPLEMENTARY_GIDS, &groups, &group_count) == ESPANK_SUCCESS &&
        setgroups((size_t)group_count, groups) == 0 && setresgid(gid, gid, gid) == 0) {
        /* The user can trace this process, which is outside the job's confinement. So it gets none
         * of root's descriptors, and can leave no child behind. */
        close_from(0);
        if (setresuid(uid, uid, uid) == 0 && setrlimit(RLIMIT_NPROC, &(struct rlimit){0, 0}) == 0)
            execve(argv[0], argv, environment);
    }
    _exit(EXIT_FAILURE);
}

void sweep_after_step(spank_t spank, const struct request *request)
{
    const char *folder = request->site.values[OPTION_TMPDIR];

    if (!wants_ray(request) && !task_has_variable(spank, HANDOVER_SWEEP))
        return;

    pid_t pid = fork();
    if (pid == 0)
        become_sweeper(spank, (char *)(folder ? folder : option_specs[OPTION_TMPDIR].fallback));
    if (pid < 0)
        return;

    /* The user can stop their own process, so this never waits without a limit. */
    for (int waited = 0; waitpid(pid, NULL, WNOHANG) == 0; waited += LOOK_EVERY_MS) {
        if (waited >= PATIENCE_MS) {
            (void)kill(pid, SIGKILL); /* it may just have ended */
            return;
        }
        (void)usleep(LOOK_EVERY_MS * 1000);
    }
}

#include "cluster/worker/descendants.h"

#include "cluster/api/request.h"
#include "util/clock.h"
#include "util/io.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define GRACE_NS (5 * NS_PER_SECOND)
#define KILLING_NS (5 * NS_PER_SECOND) /* one that is stuck in the kernel is left after this */

enum {
    MOST_GROUPS = 1024,
    LIST_LIMIT = 1 << 20
};

/* A second SIGTERM makes mpirun give up its cleaning, so each group gets one. */
struct warned {
    pid_t groups[MOST_GROUPS];
    size_t count;
};

bool descendants_reap(pid_t worker)
{
    for (;;) {
        siginfo_t info = {0};

        if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid == worker)
            return true;
        if (!info.si_pid || waitpid(info.si_pid, NULL, 0) < 0)
            return false;
    }
}

/* Any of these signals may find its process gone. */
static void warn(struct warned *warned, pid_t group)
{
    for (size_t i = 0; i < warned->count; i++) {
        if (warned->groups[i] == group)
            return;
    }
    if (warned->count == MOST_GROUPS)
        return;
    warned->groups[warned->count++] = group;
    (void)kill(-group, SIGTERM);
    (void)kill(-group, SIGCONT);
}

/* Returns whether any was left, or had only just gone and may have left us its own. */
static bool signal_children(pid_t worker, struct warned *warned, bool is_late)
{
    char path[64], *end;
    bool has_any = false;

    (void)snprintf(path, sizeof path, "/proc/self/task/%d/children", getpid());

    char *list = read_file(path, LIST_LIMIT, NULL);
    for (const char *at = list; at; at = end) {
        pid_t child = (pid_t)strtol(at, &end, 10), group = child ? getpgid(child) : 0;

        if (!child)
            break;
        if (child == worker || group <= 0 || group == getpgrp())
            continue;
        has_any = true;
        if (waitpid(child, NULL, WNOHANG) != 0)
            continue;
        if (is_late)
            (void)kill(-group, SIGKILL);
        else
            warn(warned, group);
    }
    free(list);
    return has_any;
}

void descendants_end(pid_t worker)
{
    struct warned warned = {.count = 0};
    int64_t start = clock_ns(), spent = 0;

    while (signal_children(worker, &warned, spent > GRACE_NS) && spent < GRACE_NS + KILLING_NS) {
        (void)nanosleep(&(struct timespec){0, spent < 20 * NS_PER_MS ? NS_PER_MS : 20 * NS_PER_MS},
                        NULL); /* waking early does no harm */
        spent = clock_ns() - start;
    }
}

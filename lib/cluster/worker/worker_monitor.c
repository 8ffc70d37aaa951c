/*
 * A process started as a worker forks before main(), while it is small and has one thread. The
 * child is the worker. The parent, its monitor, shares the connection: it tells the driver how the
 * worker died and in which task, and kills the worker and its children when the driver has gone.
 */
#include "cluster/worker/worker_monitor.h"

#include "cluster/worker/bind.h"
#include "util/clock.h"
#include "util/io.h"
#include "util/oom.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

struct worker_process this_worker;

void worker_abort(const char *why)
{
    (void)dprintf(STDERR_FILENO, "libcluster: worker on %s: %s\n",
                  this_worker.node ? this_worker.node : "?", why);
    _exit(EX_SOFTWARE);
}

static void require(bool succeeded, const char *action)
{
    if (!succeeded) {
        error_set_errno(action);
        worker_abort(cluster_last_error());
    }
}

/* Removed, so that a program that a task runs does not take itself for a worker. */
static char *take_variable(const char *name)
{
    const char *value = getenv(name);
    char *copy = strdup(value ? value : "");

    require(copy && unsetenv(name) == 0, "read the environment");
    return copy;
}

static long take_number(const char *name)
{
    char *text = take_variable(name);
    long number = strtol(text, NULL, 10);

    free(text);
    return number;
}

/* The worker stays a zombie, so that its process group's number cannot be reused yet. */
static bool has_exited(pid_t worker)
{
    siginfo_t info = {0};

    return waitid(P_PID, (id_t)worker, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid;
}

static void wait_for_an_end(pid_t worker, pid_t parent, int signals)
{
    struct pollfd watched[] = {{signals, POLLIN, 0}, {DRIVER_FD, POLLRDHUP, 0}};
    struct signalfd_siginfo ignored;

    while (!has_exited(worker) && getppid() == parent && !watched[1].revents) {
        if (poll(watched, 2, -1) < 0 && errno != EINTR)
            return;
        if (watched[0].revents && read(signals, &ignored, sizeof ignored) < 0)
            return;
    }
}

static void report(struct outbox *outbox, const struct death *death)
{
    char unread[4096];

    if (outbox->writing || !outbox_post(outbox, FRAME_DIED, death, sizeof *death, NULL) ||
        !outbox_flush(outbox))
        return;
    /* Closing with data unread would reset the connection, and could lose the report. */
    while (recv(DRIVER_FD, unread, sizeof unread, 0) > 0)
        continue;
}

static _Noreturn void monitor_worker(pid_t worker, pid_t parent, int signals,
                                     struct binding *binding, int64_t oom_kills)
{
    struct death death = {0};

    wait_for_an_end(worker, parent, signals);
    (void)kill(-worker, SIGKILL);
    (void)kill(worker, SIGKILL); /* it may have left its group */
    require(waitpid(worker, &death.wait_status, 0) == worker, "wait for the worker");
    binding_release(binding);

    death.last_started = this_worker.outbox->last_started;
    death.out_of_memory = WIFSIGNALED(death.wait_status) &&
                          WTERMSIG(death.wait_status) == SIGKILL &&
                          oom_kill_count_on_node() > oom_kills;
    death.orphaned = getppid() != parent;
    if (!death.orphaned || this_worker.has_holder)
        report(this_worker.outbox, &death);
    _exit(EXIT_SUCCESS);
}

static void become_worker(pid_t monitor, const sigset_t *mask)
{
    require(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == monitor, "follow the monitor");
    require(setpgid(0, 0) == 0, "make a process group");
    require(sigprocmask(SIG_SETMASK, mask, NULL) == 0, "restore signals");
    /* A crash should not swallow the lines before it. */
    require(setvbuf(stdout, NULL, _IOLBF, 0) == 0, "set up stdout");
    this_worker.pid = getpid();
}

__attribute__((constructor)) static void split_if_worker(void)
{
    if (!secure_getenv(ENV_WORKER))
        return;

    this_worker.started_at = clock_ns();
    this_worker.node = take_variable(ENV_NODE);
    this_worker.gpus = take_variable(ENV_GPUS);
    this_worker.has_holder = take_number(ENV_HOLDER);
    pid_t parent = (pid_t)take_number(ENV_WORKER), monitor = getpid();
    sigset_t all, child, previous;

    require(fcntl(DRIVER_FD, F_SETFD, FD_CLOEXEC) == 0 &&
                (!this_worker.has_holder || fcntl(HOLDER_FD, F_SETFD, FD_CLOEXEC) == 0),
            "find the driver (only libcluster may set " ENV_WORKER ")");
    require((this_worker.outbox = outbox_new()), "share memory");
    (void)prctl(PR_SET_NAME, program_invocation_short_name); /* or ps would show "exe" */

    /* The monitor outlasts signals sent to the whole job. Its parent's death wakes it too. */
    sigfillset(&all);
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    require(sigprocmask(SIG_SETMASK, &all, &previous) == 0 && signal(SIGCHLD, SIG_DFL) != SIG_ERR &&
                prctl(PR_SET_PDEATHSIG, SIGCHLD) == 0,
            "set up signals");
    int signals = signalfd(-1, &child, SFD_CLOEXEC);
    require(signals >= 0, "watch signals");

    unsigned cpus = (unsigned)take_number(ENV_BIND), offered = (unsigned)take_number(ENV_NODE_CPUS);
    struct binding binding = binding_claim(cpus, offered, this_worker.gpus);
    int64_t oom_kills = oom_kill_count_on_node();
    pid_t worker = fork();

    require(worker >= 0, "fork");
    if (worker > 0)
        monitor_worker(worker, parent, signals, &binding, oom_kills);
    binding_release(&binding); /* the monitor's copies hold the claim */
    close_fd(&signals);
    become_worker(monitor, &previous);
}

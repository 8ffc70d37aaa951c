/*
 * A process started as a worker forks before main(), while it is small and has one thread. The
 * child is the worker. The parent, its monitor, shares the connection: it tells the driver how the
 * worker died and in which task, and ends the worker and its descendants when the driver has gone.
 *
 * The monitor of a lease's first worker also forks the lease's further ones, each with a monitor of
 * its own. That is several times quicker than loading the program again.
 */
#include "cluster/worker/worker_monitor.h"

#include "cluster/transport/spawn.h"
#include "cluster/worker/bind.h"
#include "cluster/worker/descendants.h"
#include "cluster/worker/entry.h"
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
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

struct worker_process this_worker;

/* A program that a task runs may use libcluster too, and must not write over the driver's trace. */
static const char *const for_the_driver[] = {"CLUSTER_PROGRESS", "CLUSTER_TRACE", "CLUSTER_WRAPPER",
                                             ENV_WRAPPED, NULL};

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

/* libcluster was put in front of the user's own LD_PRELOAD, and a task's programs need only that.
 */
static void restore_preload(void)
{
    const char *list = getenv("LD_PRELOAD"), *own = list ? strchr(list, ':') : NULL;

    require((own && own[1] ? setenv("LD_PRELOAD", own + 1, 1) : unsetenv("LD_PRELOAD")) == 0,
            "read the environment");
}

/* As far as this node allows. */
static void take_limits(void)
{
    char *text = take_variable(ENV_LIMITS);
    struct rlimit limit;

    for (char *at = text, *end; *at; at = end) {
        int resource = (int)strtol(at, &end, 10);
        rlim_t wanted = (rlim_t)strtoll(end, &end, 10); /* -1 is RLIM_INFINITY */

        require(end != at && getrlimit(resource, &limit) == 0, "read its limits");
        limit.rlim_cur = wanted < limit.rlim_max ? wanted : limit.rlim_max;
        require(setrlimit(resource, &limit) == 0, "take the driver's limits");
    }
    free(text);
}

struct monitor {
    pid_t parent, worker;
    int signals;
    int requests; /* for more workers, or -1 */
    int64_t oom_kills;
};

/* Returns the connection of a worker that is to be added, or else -1, once this one has to end. */
static int wait_for_news(struct monitor *monitor)
{
    struct pollfd watched[] = {
        {monitor->signals, POLLIN, 0}, {DRIVER_FD, POLLRDHUP, 0}, {monitor->requests, POLLIN, 0}};
    struct signalfd_siginfo ignored;

    while (!descendants_reap(monitor->worker) && getppid() == monitor->parent &&
           !watched[1].revents) {
        if (poll(watched, 3, -1) < 0 && errno != EINTR)
            return -1;
        if (watched[0].revents && read(monitor->signals, &ignored, sizeof ignored) < 0)
            return -1;

        int connection = watched[2].revents ? descriptor_receive(monitor->requests) : -1;
        if (connection >= 0)
            return connection;
        if (watched[2].revents)
            watched[2].fd = monitor->requests = -1;
    }
    return -1;
}

static void report(struct outbox *outbox, const struct death *death, const struct blob *payload)
{
    char unread[4096];

    if (!outbox_take_over(outbox) ||
        !outbox_post(outbox, FRAME_DIED, death, sizeof *death, payload) || !outbox_flush(outbox))
        return;
    /* Closing with data unread would reset the connection, and could lose the report. */
    while (recv(DRIVER_FD, unread, sizeof unread, 0) > 0)
        continue;
}

/* The workers that it has added would take its end for their holder's. */
static _Noreturn void finish(const struct monitor *monitor, struct binding *binding)
{
    struct signalfd_siginfo ignored;
    struct death death = {0};
    pid_t ended;

    /* The worker stays a zombie meanwhile, so that its process group's number cannot be reused. */
    (void)kill(monitor->worker, SIGKILL);
    require(waitid(P_PID, (id_t)monitor->worker, &(siginfo_t){0}, WEXITED | WNOWAIT) == 0,
            "wait for the worker");
    if (this_worker.report->cause != DEATH_STOPPED)
        descendants_end(monitor->worker);
    (void)kill(-monitor->worker, SIGKILL);
    require(waitpid(monitor->worker, &death.wait_status, 0) == monitor->worker,
            "wait for the worker");
    binding_release(binding);

    death.out_of_memory = WIFSIGNALED(death.wait_status) &&
                          WTERMSIG(death.wait_status) == SIGKILL &&
                          oom_kill_count_on_node() > monitor->oom_kills;
    death.orphaned = getppid() != monitor->parent;
    if (!death.orphaned || this_worker.has_holder)
        report(this_worker.outbox, &death, crash_report_read(this_worker.report, &death));
    (void)shutdown(DRIVER_FD, SHUT_RDWR); /* fails only if it is down already */
    while (getppid() == monitor->parent && (ended = waitpid(0, NULL, WNOHANG)) >= 0 &&
           (ended || read(monitor->signals, &ignored, sizeof ignored) > 0))
        continue;
    _exit(EXIT_SUCCESS);
}

/* Returns true in the child, which is now the monitor of a worker that has yet to be forked. */
static bool fork_monitor(struct monitor *monitor, int connection, struct binding *binding)
{
    pid_t self = getpid(), child = fork();

    if (child == 0) {
        this_worker.started_at = clock_ns();
        monitor->parent = self;
        monitor->requests = -1;
        close_fd(&this_worker.deposit[0]);
        close_fd(&this_worker.deposit[1]);
        binding_release(binding); /* it shares those CPUs, and the claim stays with the first */
        require(dup3(connection, DRIVER_FD, O_CLOEXEC) == DRIVER_FD, "find the driver");
    }
    close_fd(&connection); /* if the fork failed, this is how the driver hears of it */
    return child == 0;
}

/* Returns only in a worker, with the pid of its monitor. */
static pid_t fork_workers(struct monitor *monitor, struct binding *binding)
{
    for (;;) {
        pid_t self = getpid();
        int connection;

        require(prctl(PR_SET_PDEATHSIG, SIGCHLD) == 0, "follow its parent");
        require(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0, "adopt its tasks' processes");
        require((this_worker.outbox = outbox_new()) && (this_worker.report = crash_report_new()),
                "share memory");
        require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0,
                           this_worker.deposit) == 0,
                "make a socket");
        monitor->oom_kills = oom_kill_count_on_node();
        require((monitor->worker = fork()) >= 0, "fork");
        if (monitor->worker == 0)
            return self;
        do {
            if ((connection = wait_for_news(monitor)) < 0)
                finish(monitor, binding);
        } while (!fork_monitor(monitor, connection, binding));
    }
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
    const char *wrapped = secure_getenv(ENV_WRAPPED);

    /* A wrapper may have this library preloaded too, and passes all this on. */
    if (!secure_getenv(ENV_WORKER) || (wrapped && strcmp(wrapped, program_invocation_name) != 0))
        return;

    this_worker.started_at = clock_ns();
    this_worker.node = take_variable(ENV_NODE);
    this_worker.gpus = take_variable(ENV_GPUS);
    this_worker.has_holder = take_number(ENV_HOLDER);
    struct monitor monitor = {.parent = (pid_t)take_number(ENV_WORKER), .requests = HOLDER_FD};
    char *entry = take_variable(ENV_ENTRY);
    sigset_t all, child, previous;

    if (wrapped)
        monitor.parent = getppid();
    if (*entry)
        restore_preload();
    for (const char *const *name = for_the_driver; *name; name++)
        free(take_variable(*name));
    take_limits();
    backtrace_prepare();
    require(fcntl(DRIVER_FD, F_SETFD, FD_CLOEXEC) == 0 &&
                fcntl(HOLDER_FD, F_SETFD, FD_CLOEXEC) == 0,
            "find the driver (only libcluster may set " ENV_WORKER ")");
    (void)prctl(PR_SET_NAME, program_invocation_short_name); /* or ps would show "exe" */

    /* The monitor outlasts signals sent to the whole job. Its parent's death wakes it too. */
    sigfillset(&all);
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    require(sigprocmask(SIG_SETMASK, &all, &previous) == 0 && signal(SIGCHLD, SIG_DFL) != SIG_ERR,
            "set up signals");
    require((monitor.signals = signalfd(-1, &child, SFD_CLOEXEC)) >= 0, "watch signals");

    unsigned cpus = (unsigned)take_number(ENV_BIND), offered = (unsigned)take_number(ENV_NODE_CPUS);
    struct binding binding = binding_claim(cpus, offered, this_worker.gpus);
    pid_t own_monitor = fork_workers(&monitor, &binding);

    binding_release(&binding); /* the monitor's copies hold the claim */
    close_fd(&monitor.signals);
    become_worker(own_monitor, &previous);
    if (*entry)
        entry_serve(entry);
    free(entry);
}

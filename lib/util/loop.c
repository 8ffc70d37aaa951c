#include "util/loop.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/io.h"
#include "util/memory.h"
#include "util/message.h"

static struct {
    struct watch watch;
    signal_fn *callback;
} caught;

static LIST_HEAD(, child) children;

struct event_loop *default_loop(void)
{
    static struct event_loop loop = {.epoll = -1};

    if (loop.epoll < 0 && event_loop_open(&loop) < 0)
        die("cannot create an event loop: %s", strerror(errno));
    return &loop;
}

void watch_start(struct watch *watch, int fd, uint32_t events, loop_fn *callback, void *context)
{
    *watch = (struct watch){.fd = fd, .callback = callback, .context = context};
    watch_change(watch, events);
}

void watch_change(struct watch *watch, uint32_t events)
{
    if (event_loop_watch(default_loop(), watch, events) < 0)
        die("cannot watch a descriptor: %s", strerror(errno));
}

void watch_close(struct watch *watch)
{
    if (!watch->callback)
        return;
    watch_change(watch, 0);
    close_fd(&watch->fd);
    watch->callback = NULL;
}

void timer_start(struct timer *timer, int64_t milliseconds, loop_fn *callback, void *context)
{
    int64_t deadline = clock_ms() + milliseconds;

    timer->callback = callback;
    timer->context = context;
    event_loop_set_timer(default_loop(), timer, deadline > 0 ? deadline : 1);
}

void timer_stop(struct timer *timer)
{
    if (timer->deadline)
        event_loop_set_timer(default_loop(), timer, 0);
}

void child_watch(struct child *child, pid_t pid, child_fn *callback, void *context)
{
    *child = (struct child){.pid = pid, .callback = callback, .context = context};
    LIST_INSERT_HEAD(&children, child, link);
}

void child_signal(const struct child *child, int number)
{
    if (child->pid)
        (void)kill(child->pid, number); /* it is not reaped yet, so it is there */
}

static void reap_children(void)
{
    struct child *child;
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        LIST_FOREACH (child, &children, link) {
            if (child->pid == pid) {
                LIST_REMOVE(child, link);
                child->pid = 0;
                child->callback(child->context, status);
                break;
            }
        }
    }
}

static void on_signal(void *context)
{
    struct signalfd_siginfo info;

    if (read(caught.watch.fd, &info, sizeof(info)) != sizeof(info) || info.ssi_signo == SIGPIPE)
        return;
    if (info.ssi_signo == SIGCHLD)
        reap_children();
    else
        caught.callback(context, &info);
}

void loop_catch_signals(signal_fn *callback, void *context)
{
    static const int left_alone[] = {SIGTSTP, SIGTTIN, SIGCONT, SIGWINCH, SIGSEGV,
                                     SIGBUS,  SIGFPE,  SIGILL,  SIGABRT};
    sigset_t signals;
    bool ok = sigfillset(&signals) == 0;

    for (size_t i = 0; i < LENGTH(left_alone); i++)
        ok = ok && sigdelset(&signals, left_alone[i]) == 0;

    int fd = ok ? signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC) : -1;
    if (fd < 0 || sigprocmask(SIG_BLOCK, &signals, NULL) < 0)
        die("cannot catch signals: %s", strerror(errno));
    watch_close(&caught.watch);
    caught.callback = callback;
    watch_start(&caught.watch, fd, EPOLLIN, on_signal, context);
}

/* One event at a time, so that no callback can free a watch that is next in a batch. */
void loop_step(void)
{
    struct epoll_event event;

    if (event_loop_run_timer(default_loop()))
        return;

    int count = event_loop_wait(default_loop(), &event, 1, -1);
    if (count < 0)
        die("cannot wait for events: %s", strerror(errno));
    event_loop_dispatch(&event, count);
}

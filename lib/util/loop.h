/* sray's own event loop, whose calls die on failure. Watches, timers and children are embedded in
 * their owners, start zeroed, and may be stopped or freed from any callback. */
#ifndef UTIL_LOOP_H
#define UTIL_LOOP_H

#include <signal.h>
#include <sys/signalfd.h>

#include "util/event_loop.h"

struct child {
    pid_t pid; /* 0 unless it runs */
    void (*callback)(void *context, int status);
    void *context;
    LIST_ENTRY(child) link;
};

/* The callback also runs for an error or a hang-up, which its next read or write reports. */
void watch_start(struct watch *watch, int fd, uint32_t events, loop_fn *callback, void *context);
void watch_change(struct watch *watch, uint32_t events);
void watch_close(struct watch *watch); /* and its descriptor; safe on a watch never started */

void timer_start(struct timer *timer, int64_t milliseconds, loop_fn *callback, void *context);
void timer_stop(struct timer *timer);

/* Delivers signals through the loop: all but faults, those that stop a process, and SIGPIPE, which
 * is only blocked. From then on it reaps every child, too. A later call replaces the callback. */
typedef void signal_fn(void *context, const struct signalfd_siginfo *signal);
void loop_catch_signals(signal_fn *callback, void *context);

/* Calls back with the wait status when a child ends. */
typedef void child_fn(void *context, int status);
void child_watch(struct child *child, pid_t pid, child_fn *callback, void *context);

/* Does nothing unless the child runs. */
void child_signal(const struct child *child, int number);

struct event_loop *default_loop(void);

/* Waits for one event or timer, and runs its callback. */
void loop_step(void);

#endif

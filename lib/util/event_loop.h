/* Waits for descriptors and timers. It never allocates, prints or exits: a call that fails returns
 * -1 with errno set. With a lock around all but event_loop_wait, any thread may use a loop. */
#ifndef UTIL_EVENT_LOOP_H
#define UTIL_EVENT_LOOP_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

#include "util/queue.h"

typedef void loop_fn(void *context);

struct watch {
    int fd;
    uint32_t events; /* EPOLLIN, EPOLLOUT; 0 while stopped */
    loop_fn *callback;
    void *context;
};

struct timer {
    int64_t deadline; /* by clock_ms(); 0 while stopped */
    loop_fn *callback;
    void *context;
    TAILQ_ENTRY(timer) link;
};

struct event_loop {
    int epoll;
    struct watch alarm; /* a timerfd, so that a new timer reaches a thread that already waits */
    int64_t alarm_at;
    TAILQ_HEAD(, timer) timers; /* soonest first */
};

/* Close it even if opening fails. */
int event_loop_open(struct event_loop *loop);
void event_loop_close(struct event_loop *loop);

int event_loop_watch(struct event_loop *loop, struct watch *watch, uint32_t events);
/* Stops the watch, and returns its descriptor, still open. */
int event_loop_unwatch(struct event_loop *loop, struct watch *watch);

/* A deadline of 0 stops the timer. */
void event_loop_set_timer(struct event_loop *loop, struct timer *timer, int64_t deadline);
/* Runs the first timer, if it is due. */
bool event_loop_run_timer(struct event_loop *loop);

/* Returns how many events to dispatch. If `most` is over 1, only its own callback may free a watch.
 */
int event_loop_wait(struct event_loop *loop, struct epoll_event *events, int most, int timeout_ms);
void event_loop_dispatch(const struct epoll_event *events, int count);

#endif

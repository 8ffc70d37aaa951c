/* The process's one event loop. Watches and timers are embedded in their owners, start zeroed, and
 * may be stopped or freed from any callback. */
#ifndef SRAY_BASE_LOOP_H
#define SRAY_BASE_LOOP_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/queue.h>

typedef void loop_fn(void *context);

struct watch {
    int fd;
    uint32_t events; /* EPOLLIN, EPOLLOUT; 0 while stopped */
    loop_fn *callback;
    void *context;
};

struct timer {
    int64_t deadline; /* 0 while stopped */
    loop_fn *callback;
    void *context;
    TAILQ_ENTRY(timer) link;
};

/* The callback also runs for an error or a hang-up, which its next read or write reports. */
void watch_start(struct watch *watch, int fd, uint32_t events, loop_fn *callback, void *context);
void watch_change(struct watch *watch, uint32_t events);
void watch_close(struct watch *watch); /* and its descriptor; safe on a watch never started */

void timer_start(struct timer *timer, int64_t milliseconds, loop_fn *callback, void *context);
void timer_stop(struct timer *timer);

/* Blocks `signals` and delivers them through the loop. Call it once. */
void loop_catch(const sigset_t *signals, void (*callback)(void *context, int signal),
                void *context);

/* Waits for one event or timer, and runs its callback. */
void loop_step(void);

#endif

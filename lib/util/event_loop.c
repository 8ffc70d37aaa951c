#include "util/event_loop.h"

#include <errno.h>
#include <sys/timerfd.h>

#include "util/clock.h"
#include "util/io.h"

static void on_alarm(void *loop)
{
    (void)event_loop_run_timer(loop); /* none is due if it was set again meanwhile */
}

int event_loop_open(struct event_loop *loop)
{
    *loop = (struct event_loop){.epoll = epoll_create1(EPOLL_CLOEXEC),
                                .alarm = {-1, 0, on_alarm, loop}};
    TAILQ_INIT(&loop->timers);
    if (loop->epoll < 0 || (loop->alarm.fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0)
        return -1;
    return event_loop_watch(loop, &loop->alarm, EPOLLIN);
}

void event_loop_close(struct event_loop *loop)
{
    close_fd(&loop->alarm.fd);
    close_fd(&loop->epoll);
}

int event_loop_watch(struct event_loop *loop, struct watch *watch, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};
    int operation = !events ? EPOLL_CTL_DEL : watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

    if (events != watch->events && epoll_ctl(loop->epoll, operation, watch->fd, &event) < 0)
        return -1;
    watch->events = events;
    return 0;
}

int event_loop_unwatch(struct event_loop *loop, struct watch *watch)
{
    int fd = watch->fd;

    /* Closing is not enough, for a forked child may hold a copy. This fails only if it is out. */
    (void)event_loop_watch(loop, watch, 0);
    *watch = (struct watch){.fd = -1};
    return fd;
}

/* Setting the alarm also clears it, so it is never read. */
static void set_alarm(struct event_loop *loop)
{
    int64_t at = TAILQ_EMPTY(&loop->timers) ? 0 : TAILQ_FIRST(&loop->timers)->deadline;
    struct itimerspec when = {.it_value = {at / 1000, at % 1000 * 1000000}};

    if (at != loop->alarm_at &&
        timerfd_settime(loop->alarm.fd, TFD_TIMER_ABSTIME, &when, NULL) == 0)
        loop->alarm_at = at;
}

void event_loop_set_timer(struct event_loop *loop, struct timer *timer, int64_t deadline)
{
    if (timer->deadline)
        TAILQ_REMOVE(&loop->timers, timer, link);
    timer->deadline = deadline;
    if (deadline) {
        struct timer *earlier = TAILQ_BACK(timer, &loop->timers, link);

        while (earlier && earlier->deadline > deadline)
            earlier = TAILQ_BEFORE(timer, &loop->timers, earlier, link);
        if (earlier)
            TAILQ_INSERT_AFTER(&loop->timers, earlier, timer, link);
        else
            TAILQ_INSERT_HEAD(&loop->timers, timer, link);
    }
    set_alarm(loop);
}

bool event_loop_run_timer(struct event_loop *loop)
{
    struct timer *timer = TAILQ_FIRST(&loop->timers);

    if (!timer || timer->deadline > clock_ms())
        return false;
    event_loop_set_timer(loop, timer, 0);
    timer->callback(timer->context);
    return true;
}

int event_loop_wait(struct event_loop *loop, struct epoll_event *events, int most, int timeout_ms)
{
    int count = epoll_wait(loop->epoll, events, most, timeout_ms);

    return count < 0 && errno == EINTR ? 0 : count;
}

void event_loop_dispatch(const struct epoll_event *events, int count)
{
    for (int i = 0; i < count; i++) {
        const struct watch *watch = events[i].data.ptr;

        watch->callback(watch->context);
    }
}

/* The driver's thread: it waits for descriptors and a timer, and handles them under the lock. */
#include "cluster/sched/pool.h"
#include "cluster/thread.h"
#include "cluster/transport/link.h"

#include "util/clock.h"
#include "util/io.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    EVENTS_AT_ONCE = 64
};

static int control(struct driver *driver, int operation, struct watch *watch, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};

    if (epoll_ctl(driver->epoll, operation, watch->fd, &event) < 0)
        return fail_system("watch a descriptor");
    return 0;
}

int loop_add(struct driver *driver, struct watch *watch)
{
    return control(driver, EPOLL_CTL_ADD, watch, EPOLLIN);
}

int loop_want_output(struct driver *driver, struct watch *watch, bool wanted)
{
    return control(driver, EPOLL_CTL_MOD, watch, wanted ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

int loop_remove(struct driver *driver, struct watch *watch)
{
    int fd = watch->fd;

    /* Closing is not enough, for a forked child may hold a copy. This fails only if it is out. */
    (void)epoll_ctl(driver->epoll, EPOLL_CTL_DEL, fd, NULL);
    watch->fd = -1;
    return fd;
}

void driver_rebalance_by(struct driver *driver, int64_t time)
{
    /* The extra nanosecond keeps a time of 0, which means at once, from disarming the timer. */
    struct itimerspec when = {.it_value = {time / NS_PER_SECOND, time % NS_PER_SECOND | 1}};

    if (time < driver->rebalance_at &&
        timerfd_settime(driver->timer.fd, TFD_TIMER_ABSTIME, &when, NULL) == 0)
        driver->rebalance_at = time;
}

void driver_flush(struct driver *driver)
{
    struct list *next;

    while ((next = list_pop(&driver->finished_inputs)))
        task_input_finished(container_of(next, struct edge, link));
    while ((next = list_pop(&driver->woken_pools)))
        pool_dispatch(container_of(next, struct pool, woken));
    while ((next = list_pop(&driver->unflushed_links)))
        link_flush(driver, container_of(next, struct link, unflushed));
}

static void rebalance(struct driver *driver, struct watch *timer)
{
    int64_t now = clock_ns();
    uint64_t expirations;

    if (read(timer->fd, &expirations, sizeof expirations) < 0)
        return; /* it was set again meanwhile */
    driver->rebalance_at = NEVER;
    list_for_each (at, &driver->pools)
        pool_rebalance(container_of(at, struct pool, link), now);
    if (driver->provider->rebalance)
        driver->provider->rebalance(driver);
}

bool loop_turn(struct driver *driver, int timeout_ms)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(driver->epoll, events, EVENTS_AT_ONCE, timeout_ms);
    bool broken = count < 0 && errno != EINTR;

    pthread_mutex_lock(&driver->cluster.lock);
    if (broken)
        driver_fail(driver, blob_printf("the program closed one of libcluster's descriptors"));
    for (int i = 0; i < count; i++) {
        struct watch *watch = events[i].data.ptr;

        watch->ready(driver, watch);
    }
    driver_flush(driver);

    bool over = broken || (driver->cluster.closed && driver->leases.count == 0);
    client_unlock(&driver->cluster);
    return !over;
}

static void *run(void *driver)
{
    while (loop_turn(driver, -1))
        continue;
    return NULL;
}

int loop_open(struct driver *driver)
{
    driver->rebalance_at = NEVER;
    driver->timer = (struct watch){-1, rebalance};
    driver->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (driver->epoll >= 0)
        driver->timer.fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (driver->timer.fd < 0)
        return fail_system("make the event loop");
    return loop_add(driver, &driver->timer);
}

int loop_start(struct driver *driver)
{
    return thread_start(&driver->thread, run, driver);
}

void loop_close(struct driver *driver)
{
    close_fd(&driver->timer.fd);
    close_fd(&driver->epoll);
}

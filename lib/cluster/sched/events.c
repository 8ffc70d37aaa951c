/* The driver's thread: it waits for descriptors and a timer, and handles them under the lock. */
#include "cluster/sched/pool.h"
#include "cluster/thread.h"

#include "util/clock.h"

enum {
    EVENTS_AT_ONCE = 64
};

void driver_rebalance_by(struct driver *driver, int64_t time)
{
    /* Rounding up also keeps a time of 0, which means at once, from stopping the timer. */
    int64_t deadline = time / NS_PER_MS + 1, current = driver->rebalance.deadline;

    if (time != NEVER && (!current || deadline < current))
        event_loop_set_timer(&driver->transport.loop, &driver->rebalance, deadline);
}

void driver_flush(struct driver *driver)
{
    while (!TAILQ_EMPTY(&driver->finished_inputs))
        task_input_finished(TAILQ_FIRST(&driver->finished_inputs));
    for (struct pool *pool; (pool = TAILQ_FIRST(&driver->woken_pools));) {
        TAILQ_UNLINK(&driver->woken_pools, pool, woken);
        pool_dispatch(pool);
    }
    transport_flush(&driver->transport);
}

static void rebalance(void *context)
{
    struct driver *driver = context;
    int64_t now = clock_ns();

    TAILQ_EACH (pool, pool, &driver->pools, link)
        pool_rebalance(pool, now);
    if (driver->provider->rebalance)
        driver->provider->rebalance(driver);
}

bool driver_step(struct driver *driver, int timeout_ms)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = event_loop_wait(&driver->transport.loop, events, EVENTS_AT_ONCE, timeout_ms);
    bool broken = count < 0;

    pthread_mutex_lock(&driver->cluster.lock);
    if (broken)
        driver_fail(driver, blob_printf("the program closed one of libcluster's descriptors"));
    event_loop_dispatch(events, count);
    driver_flush(driver);

    bool over = broken || (driver->cluster.closed && driver->leases.count == 0);
    client_unlock(&driver->cluster);
    return !over;
}

static void *run(void *driver)
{
    while (driver_step(driver, -1))
        continue;
    return NULL;
}

int driver_open_loop(struct driver *driver)
{
    driver->rebalance = (struct timer){.callback = rebalance, .context = driver};
    return event_loop_open(&driver->transport.loop) < 0 ? fail_system("make the event loop") : 0;
}

int driver_start_thread(struct driver *driver)
{
    return thread_start(&driver->thread, run, driver);
}

/* The driver's thread and its side of the public calls. */
#include "cluster/driver/driver.h"

#include "cluster/activity.h"
#include "cluster/store/disk.h"
#include "cluster/thread.h"
#include "util/clock.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    EVENTS_AT_ONCE = 64,
    SHOW_MS = 250
};

static struct driver *driver_of(cluster_t *cluster)
{
    return container_of(cluster, struct driver, cluster);
}

int driver_tell(struct driver *driver, struct event *event)
{
    event->now = driver->now;
    return sched_step(driver->sched, event);
}

void driver_flush(struct driver *driver)
{
    sched_flush(driver->sched);
    if (!driver->provider)
        return;
    transport_flush(&driver->transport);

    /* Rounding up also keeps a time of 0, which means at once, from stopping the timer. */
    int64_t time = sched_deadline(driver->sched),
            deadline = time <= driver->now ? 1 : time / NS_PER_MS + 1;
    if (time != NEVER && (!driver->tick.deadline || deadline < driver->tick.deadline))
        event_loop_set_timer(&driver->transport.loop, &driver->tick, deadline);
}

static int call(cluster_t *cluster, struct event *event)
{
    struct driver *driver = driver_of(cluster);

    driver->now = clock_ns();

    int error = driver_tell(driver, event);
    driver_flush(driver);
    return error;
}

static int submit(cluster_t *cluster, const struct request *request, cluster_future_t **future)
{
    struct event event = {EVENT_SUBMIT, .request = request};
    int error = call(cluster, &event);

    *future = event.future;
    return error;
}

static void cancel(cluster_future_t *future)
{
    (void)call(future->cluster,
               &(struct event){EVENT_CANCEL, .future = future}); /* it cannot fail */
}

static void release(cluster_future_t *future)
{
    (void)call(future->cluster,
               &(struct event){EVENT_RELEASE, .future = future}); /* nor can this */
}

static const char *bytes(cluster_future_t *future)
{
    return blob_bytes(future->value);
}

static size_t size(cluster_future_t *future)
{
    return sched_result_size(future);
}

static void destroy(cluster_t *cluster)
{
    struct driver *driver = driver_of(cluster);

    sched_free(driver->sched);
    trace_close(driver->trace);
    launch_close(&driver->launch);
    blob_drop(driver->failure);
    blob_free_spare();
    client_destroy(cluster);
    free(driver);
}

static const struct backend backend = {.submit = submit,
                                       .cancel = cancel,
                                       .release = release,
                                       .bytes = bytes,
                                       .size = size,
                                       .sleep = client_sleep,
                                       .destroy = destroy};

static void send_frame(void *link, enum frame_kind kind, const void *body, size_t body_size,
                       struct blob *payload)
{
    link_send(link, kind, body, body_size, payload);
}

static void hang_up(void *link, const char *reason)
{
    link_break(link, reason);
}

static void pass_order(void *context, const struct order *order)
{
    struct driver *driver = context;

    if (driver->provider) /* a future may be released after cluster_finalize() */
        driver->provider->order(driver, order);
}

static const struct effects effects = {.send = send_frame,
                                       .hang_up = hang_up,
                                       .order = pass_order,
                                       .finished = future_announce,
                                       .count = activity_add};

static void on_tick(void *driver)
{
    ((struct driver *)driver)->now = clock_ns();
    (void)driver_tell(driver, &(struct event){.kind = EVENT_TICK}); /* it cannot fail */
}

static void observe(void *context, const struct observation *observation)
{
    struct driver *driver = context;

    if (observation->kind == OBSERVED_ADMITTED)
        progress_add(&driver->cluster.progress, 1, 0);
    else if (observation->kind == OBSERVED_FINISHED && observation->code == CLUSTER_ECANCELED)
        progress_abandon(&driver->cluster.progress, 1);
    else if (observation->kind == OBSERVED_FINISHED)
        progress_finish(&driver->cluster.progress, 1, observation->code != 0);
    else
        trace_write(driver->trace, observation);
}

static void on_show(void *context)
{
    struct driver *driver = context;

    trace_flush(driver->trace);
    progress_display_update(&driver->display, &driver->cluster.progress, driver->now, false);
    event_loop_set_timer(&driver->transport.loop, &driver->show, driver->now / NS_PER_MS + SHOW_MS);
}

static int open_scheduler(struct driver *driver, bool on_ray)
{
    struct sched_config config = {&effects, driver, &driver->cluster, on_ray, NULL};
    int error = progress_display_open(&driver->display, driver->now);

    if (error || (error = trace_open(&driver->trace, driver->now)))
        return error;
    if (driver->display.is_on || driver->trace) {
        config.observe = observe;
        on_show(driver);
    }
    return sched_new(&config, &driver->sched);
}

int driver_new(bool on_ray, struct driver **created)
{
    struct driver *driver = calloc(1, sizeof *driver);

    if (!driver)
        return fail_memory();

    int error = client_init(&driver->cluster, &backend);
    if (error) {
        free(driver);
        return error;
    }
    TAILQ_INIT(&driver->connections);
    driver->tick = (struct timer){.callback = on_tick, .context = driver};
    driver->show = (struct timer){.callback = on_show, .context = driver};
    driver->now = clock_ns();
    (void)snprintf(driver->spill_folder, sizeof driver->spill_folder, "%s", disk_default_folder());
    if ((error = transport_open(&driver->transport)) || (error = open_scheduler(driver, on_ray))) {
        event_loop_close(&driver->transport.loop);
        destroy(&driver->cluster);
        return error;
    }
    *created = driver;
    return 0;
}

static void announce_start(struct driver *driver)
{
    driver->started = true;
    driver->cluster.wake_waiters = true;
}

void driver_fail(struct driver *driver, const char *why)
{
    if (driver->failed)
        return;
    driver->failed = true;
    driver->failure = blob_printf("%s", why);
    (void)driver_tell(driver, &(struct event){EVENT_FAILED, .text = why}); /* it cannot fail */
    announce_start(driver);
}

void driver_set_nodes(struct driver *driver, struct blob *nodes, const struct outlook *outlook,
                      const char *home)
{
    if (driver_tell(driver,
                    &(struct event){EVENT_NODES, .text = home, .blob = nodes, .outlook = outlook}))
        driver_fail(driver, cluster_last_error());
    announce_start(driver);
}

/* Waits once, and handles what came. Returns false when the driver has closed. */
static bool step(struct driver *driver)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = event_loop_wait(&driver->transport.loop, events, EVENTS_AT_ONCE, -1);
    bool broken = count < 0;

    pthread_mutex_lock(&driver->cluster.lock);
    driver->now = clock_ns();
    if (broken)
        driver_fail(driver, "the program closed one of libcluster's descriptors");
    event_loop_dispatch(events, count);
    driver_flush(driver);

    bool over = broken || sched_is_closed(driver->sched);
    client_unlock(&driver->cluster);
    return !over;
}

static void *run(void *driver)
{
    while (step(driver))
        continue;
    return NULL;
}

int driver_start(struct driver *driver)
{
    int error = thread_start(&driver->thread, run, driver);

    if (error) {
        driver_teardown(driver);
        return error;
    }
    pthread_mutex_lock(&driver->cluster.lock);
    while (!driver->started)
        (void)client_sleep(&driver->cluster, NEVER); /* it cannot time out */
    error = driver->failed ? fail(CLUSTER_ECLUSTER, "%s", blob_bytes(driver->failure)) : 0;
    pthread_mutex_unlock(&driver->cluster.lock);
    if (error)
        (void)cluster_finalize(&driver->cluster);
    return error;
}

void driver_teardown(struct driver *driver)
{
    pthread_mutex_lock(&driver->cluster.lock);
    driver->cluster.closed = true;
    driver_drop_connections(driver);
    if (!sched_is_closed(driver->sched))
        on_tick(driver); /* the loop has broken down, and this withdraws what it had asked for */
    driver_flush(driver);
    if (driver->provider)
        driver->provider->close(driver);
    driver->provider = NULL;
    progress_display_update(&driver->display, &driver->cluster.progress, clock_ns(), true);
    trace_close(driver->trace);
    driver->trace = NULL;
    event_loop_close(&driver->transport.loop);
    client_unlock_and_drop(&driver->cluster);
}

int cluster_finalize(cluster_t *cluster)
{
    if (!cluster)
        return 0;
    if (cluster->backend != &backend)
        return fail(CLUSTER_ESTATE, "only the driver may call cluster_finalize()");

    int error = client_lock(cluster);
    if (error)
        return error;
    cluster->closed = true;
    (void)call(cluster, &(struct event){.kind = EVENT_FINALIZE}); /* it cannot fail */
    client_unlock(cluster);

    pthread_join(driver_of(cluster)->thread, NULL);
    driver_teardown(driver_of(cluster));
    return 0;
}

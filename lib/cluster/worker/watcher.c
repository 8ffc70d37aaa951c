/* The thread that keeps a worker's line to the driver alive while a task computes, and times it. */
#include "cluster/worker/worker.h"

#include "cluster/thread.h"
#include "util/clock.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

enum {
    TICK_MS = 2
};

#define STALL_NS (2 * NS_PER_MS) /* a task that has run so long holds up no others */
#define DEFER_NS (2 * NS_PER_MS) /* nor keeps its inline children from other workers */
#define BATCH_DUE_NS (50 * NS_PER_MS)
#define LONGEST_NAP_NS (250 * NS_PER_MS) /* while a time-out runs */
#define SUSPENDED_NS NS_PER_SECOND       /* waking later than this means that the job was stopped */

void watcher_wake(struct worker *worker)
{
    if (worker->watcher_is_parked && eventfd_write(worker->watcher_wake, 1) < 0)
        worker_abort("cannot wake the watcher");
    worker->watcher_is_parked = false;
}

void worker_stall(struct worker *worker)
{
    if (!worker->running || worker->stalled)
        return;
    worker->stalled = true;
    jobs_give_back(worker, FRAME_STALLED);
}

void worker_say_waiting(struct worker *worker, bool waiting)
{
    if (worker->said_waiting == waiting || !worker->running)
        return;
    worker->said_waiting = waiting;
    worker_stall(worker);
    worker_post(waiting ? FRAME_WAITING : FRAME_RESUMED, NULL, 0, NULL);
}

/* Returns whether to look again after a tick, even if nothing wakes it. */
static bool look(struct worker *worker, int64_t *last_start)
{
    int64_t now = clock_ns();
    bool has_started_a_task = worker->started_at != *last_start;

    *last_start = worker->started_at;
    if (now - worker->started_at > STALL_NS)
        worker_stall(worker);
    if (worker->running && !worker->stalled)
        return true;
    inline_publish_older(worker, now - DEFER_NS);

    bool has_output = this_worker.outbox->used > 0;
    if (worker->running || TAILQ_EMPTY(&worker->jobs))
        worker_flush();
    return has_started_a_task || has_output || !TAILQ_EMPTY(&worker->deferred);
}

/* Acts on the running task's limits. Returns when to do so again, or NEVER. */
static int64_t enforce_limits(struct worker *worker, int64_t planned)
{
    const struct job *job = worker->running;
    int64_t now = clock_ns(), next = NEVER, allowed = job ? timeout_ns(job->run.timeout) : 0;

    if (job && job->run.items > 1) {
        int64_t due = worker->started_at + BATCH_DUE_NS;

        worker->batch_is_due = now >= due;
        next = now >= due ? NEVER : due;
    }
    if (!allowed)
        return next;

    int64_t left = worker->expires_at ? worker->expires_at - now : allowed;
    int64_t late = now - (planned == NEVER ? worker->started_at : planned);
    if (worker->expires_at && late > SUSPENDED_NS) {
        left = left + late < allowed ? left + late : allowed;
        worker->expires_at = now + left;
    }
    if (left <= 0) {
        this_worker.report->cause = DEATH_EXPIRED;
        (void)raise(SIGKILL);
    }
    left = left < LONGEST_NAP_NS ? left : LONGEST_NAP_NS;
    return now + left < next ? now + left : next;
}

static int milliseconds_until(int64_t time)
{
    int64_t left = time == NEVER ? 0 : time - clock_ns();

    return time == NEVER ? -1 : left < 0 ? 0 : (int)(left / NS_PER_MS) + 1;
}

/* A task that goes on writing to a lost store could spoil what Ray has put there since. */
static void *watch(void *data)
{
    struct worker *worker = data;
    struct pollfd watched[] = {{worker->watcher_wake, POLLIN, 0}, {-1, POLLIN, 0}, {-1, POLLIN, 0}};
    int64_t last_start = 0, planned = NEVER;
    eventfd_t ignored;

    for (;;) {
        pthread_mutex_lock(&worker->cluster.lock);
        if (watched[1].revents && worker->stalled)
            worker_read(worker);
        if (watched[2].revents && !mappings_are_intact(&worker->mappings))
            worker_abort("the node's store of results has gone");

        bool ticks = look(worker, &last_start);
        planned = enforce_limits(worker, planned);
        watched[1].fd = worker->stalled && !worker->has_reader ? DRIVER_FD : -1;
        watched[2].fd = worker->mappings.views ? worker->mappings.lifeline : -1;
        worker->watcher_is_parked = !ticks;
        client_unlock(&worker->cluster);

        watched[0].revents = watched[1].revents = watched[2].revents = 0;
        if ((poll(watched, 3, ticks ? TICK_MS : milliseconds_until(planned)) < 0 &&
             errno != EINTR) ||
            (watched[0].revents && eventfd_read(worker->watcher_wake, &ignored) < 0))
            worker_abort("the watcher cannot wait");
    }
    return NULL;
}

void watcher_start(struct worker *worker)
{
    pthread_t thread;

    worker->watcher_wake = eventfd(0, EFD_CLOEXEC);
    worker->reader_wake = eventfd(0, EFD_CLOEXEC);
    if (worker->watcher_wake < 0 || worker->reader_wake < 0 ? fail_system("start the watcher")
                                                            : thread_start(&thread, watch, worker))
        worker_abort(cluster_last_error());
}

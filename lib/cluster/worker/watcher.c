#include "cluster/worker/worker.h"

#include "cluster/thread.h"
#include "util/clock.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

enum {
    TICK_MS = 2
};

#define STALL_NS (2 * NS_PER_MS) /* a task that has run so long holds up no others */
#define LEND_NS (2 * NS_PER_MS)  /* a wait that is shorter keeps its CPUs */

void watcher_wake(struct worker *worker)
{
    if (worker->watcher_is_parked && eventfd_write(worker->wake_fd, 1) < 0)
        worker_abort("cannot wake the watcher");
    worker->watcher_is_parked = false;
}

void worker_stall(struct worker *worker)
{
    if (!worker->running || worker->stalled)
        return;
    worker->stalled = true;
    worker->epoch++;
    worker_drop_jobs(worker);
    worker_post(FRAME_STALLED, NULL, 0, NULL);
    worker->watcher_is_parked = true; /* as far as the connection goes */
    watcher_wake(worker);
}

void worker_lend_cpus(struct worker *worker, bool lend)
{
    if (worker->lent == lend)
        return;
    worker->lent = lend;
    worker_post(lend ? FRAME_WAITING : FRAME_RESUMED, NULL, 0, NULL);
    worker_flush();
    holder_tell((struct holder_request){.verb = lend ? HOLDER_WAITING : HOLDER_RESUMED});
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

    bool has_output = this_worker.outbox->used > 0;
    worker_flush();
    if (worker->running && worker->waiters && now - worker->waiting_since > LEND_NS)
        worker_lend_cpus(worker, true);
    return has_started_a_task || has_output ||
           (worker->running && worker->waiters && !worker->lent);
}

static void *watch(void *data)
{
    struct worker *worker = data;
    struct pollfd watched[] = {{worker->wake_fd, POLLIN, 0}, {DRIVER_FD, POLLIN, 0}};
    int64_t last_start = 0;
    eventfd_t ignored;

    for (;;) {
        pthread_mutex_lock(&worker->cluster.lock);
        if (watched[1].revents && worker->stalled) {
            worker_read(worker, MSG_DONTWAIT);
            if (worker_handle_frames(worker))
                worker_abort(cluster_last_error());
        }

        bool ticks = look(worker, &last_start);
        nfds_t count = worker->stalled ? 2 : 1;
        worker->watcher_is_parked = !ticks;
        client_unlock(&worker->cluster);

        watched[0].revents = watched[1].revents = 0;
        if ((poll(watched, count, ticks ? TICK_MS : -1) < 0 && errno != EINTR) ||
            (watched[0].revents && eventfd_read(worker->wake_fd, &ignored) < 0))
            worker_abort("the watcher cannot wait");
    }
    return NULL;
}

void watcher_start(struct worker *worker)
{
    pthread_t thread;

    worker->wake_fd = eventfd(0, EFD_CLOEXEC);
    if (worker->wake_fd < 0 ? fail_system("start the watcher")
                            : thread_start(&thread, watch, worker))
        worker_abort(cluster_last_error());
}

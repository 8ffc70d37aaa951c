/* A worker's main loop. */
#include "cluster/worker/worker.h"

#include "cluster/activity.h"
#include "cluster/registry.h"
#include "cluster/worker/runtimes.h"
#include "util/clock.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define FLUSH_NS (NS_PER_MS / 2)  /* how long results may collect */
#define SPIN_NS (200 * NS_PER_US) /* waking from sleep takes longer than a neighbour's result */
#define PATIENCE_NS (5 * NS_PER_MS)
#define TRIM_NS (2 * NS_PER_SECOND)

static atomic_bool serving;

bool worker_is_serving(void)
{
    return serving;
}

/* The result is in the outbox first, so that a crash cannot show it to others and not the driver.
 */
static void pass_on(struct worker *worker, const struct job *job, const struct datum *result)
{
    struct input value = {job->run.id, result->place};

    if (worker->awaited.count)
        jobs_supply(worker, &value, result->blob);
    if (job->neighbours && !result->place.size && blob_size(result->blob) < LARGE_VALUE)
        neighbours_send(worker, job->neighbours, job->run.id, result->blob);
}

static int open_inputs(struct worker *worker, struct job *job)
{
    int error = 0;

    for (size_t i = 0; !error && i < job->inputs.count; i++) {
        bool is_arg = job->run.flags & CALL_STORED_ARG && i + 1 == job->inputs.count;

        /* A program may sort its argument in place, as it could when that was a copy. */
        error =
            datum_open(worker, &job->inputs.items[i].datum, is_arg ? ACCESS_PRIVATE : ACCESS_READ);
    }
    return error;
}

/* Returns the time at which it ended. */
static int64_t run_job(struct worker *worker, struct job *job, int64_t now)
{
    cluster_task_t task = {.worker = worker,
                           .job = job,
                           .function = registry_at(job->run.function),
                           .room = job->run.place,
                           .is_storeless = !job->run.large_kib};

    worker->running = job;
    worker->started_at = now;
    atomic_store_explicit(&worker->batch_is_due, false, memory_order_relaxed);
    crash_report_start_task(this_worker.report, &job->run, now);
    watcher_wake(worker);

    int error = open_inputs(worker, job);
    client_unlock(&worker->cluster);
    if (error)
        task_set_error(&task, error, 0, cluster_last_error());
    else
        task_run(&task);
    runtimes_flush();
    results_store(&task);
    now = clock_ns();
    pthread_mutex_lock(&worker->cluster.lock);

    /* Its children may outlive it, and only it could make their inputs again. */
    while (worker->unsafe_puts)
        (void)worker_sleep(&worker->cluster, NEVER); /* it cannot time out */
    if (!mappings_are_intact(&worker->mappings))
        worker_abort("the node's store of results has gone");
    inline_publish_older(worker, NEVER);
    worker_say_waiting(worker, false);

    struct outcome outcome = {job->run.id, now - worker->started_at, task.error, task.code,
                              worker->started_at};
    worker_post(FRAME_RESULT, &outcome, sizeof outcome, results_post(&task));
    if (!task.error && !task.result_of)
        pass_on(worker, job, &task.first);
    worker->running = NULL;
    worker->stalled = false;
    results_clear(&task);
    return now;
}

static void poll_for_inputs(struct worker *worker, int timeout_ms)
{
    struct pollfd watched[] = {{worker->neighbours.transport.loop.epoll, POLLIN, 0},
                               {DRIVER_FD, POLLIN, 0}};

    if (poll(watched, worker->has_reader ? 1 : 2, timeout_ms) < 0 && errno != EINTR)
        worker_abort("it cannot wait for an input");
    /* The driver first, since a neighbour's value is dropped unless its task has come. */
    if (watched[1].revents)
        worker_read(worker);
    if (watched[0].revents)
        neighbours_serve(worker);
}

static void flush(struct worker *worker)
{
    worker_flush();
    worker->flushed_at = clock_ns();
}

/* Returns false if they are too late. */
static bool await_inputs(struct worker *worker, const struct job *job, int64_t *now)
{
    for (int64_t start = *now; job->missing && !job->cancelled; *now = clock_ns()) {
        bool spins = *now - start < SPIN_NS;

        if (job->is_hopeless || *now - start > PATIENCE_NS)
            return false;
        if (!spins)
            flush(worker);
        poll_for_inputs(worker, spins ? 0 : 1);
        if (spins && job->missing)
            (void)sched_yield(); /* the neighbour, or the driver, may share this CPU */
    }
    return true;
}

static void run_jobs(struct worker *worker)
{
    int64_t now = worker->flushed_at = clock_ns();

    for (struct job *job; (job = TAILQ_FIRST(&worker->jobs));) {
        if (!await_inputs(worker, job, &now)) {
            jobs_give_back(worker, FRAME_YIELDED);
            return;
        }
        TAILQ_REMOVE(&worker->jobs, job, link);
        if (job->cancelled)
            worker_post(FRAME_RESULT,
                        &(struct outcome){.id = job->run.id, .code = CLUSTER_ECANCELED},
                        sizeof(struct outcome), NULL);
        else
            now = run_job(worker, job, now);
        job_free(worker, job);
        if (now - worker->flushed_at > FLUSH_NS) {
            flush(worker);
            if (worker->neighbours.dialled || worker->awaited.count)
                poll_for_inputs(worker, 0);
            now = worker->flushed_at;
        }
        if (now - worker->trimmed_at > TRIM_NS) {
            mappings_trim(&worker->mappings);
            worker->trimmed_at = now;
        }
    }
}

static _Noreturn void serve(void)
{
    static struct worker worker;
    struct ready ready = {.fingerprint = registry_fingerprint()};

    if (client_init(&worker.cluster, &remote_backend))
        worker_abort(cluster_last_error());
    TAILQ_INIT(&worker.jobs);
    TAILQ_INIT(&worker.deferred);
    mappings_init(&worker.mappings);
    worker.main_thread = pthread_self();
    worker.stack_start = (uintptr_t)__builtin_frame_address(0);
    if (this_worker.has_holder)
        activity_open(ACTIVITY_OF_WORKER);
    runtimes_attach(this_worker.report);
    backtrace_catch_crashes(&this_worker.report->backtrace);
    neighbours_open(&worker);
    watcher_start(&worker);

    pthread_mutex_lock(&worker.cluster.lock);
    ready.startup_ns = clock_ns() - this_worker.started_at;
    ready.contact = worker.neighbours.listener.contact;
    worker_post(FRAME_READY, &ready, sizeof ready, NULL);
    while (!worker.stopping) {
        (void)fflush(stdout);
        worker_idle(&worker);
        run_jobs(&worker);
    }
    worker.cluster.closed = true;
    client_unlock(&worker.cluster);

    /* The program's exit handlers belong to the driver. */
    actor_end(&worker);
    runtimes_flush();
    (void)fflush(NULL);
    this_worker.report->cause = DEATH_STOPPED;
    _exit(EXIT_SUCCESS);
}

void cluster_serve(void)
{
    registry_freeze();
    if (this_worker.pid == getpid() && !atomic_exchange(&serving, true))
        serve();
}

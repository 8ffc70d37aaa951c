/* A worker's main loop. */
#include "cluster/worker/worker.h"

#include "cluster/activity.h"
#include "cluster/registry.h"
#include "util/clock.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define FLUSH_NS (NS_PER_MS / 2) /* how long results may collect */

enum {
    KEEP_MAPPED_MS = 1000
};

static atomic_bool serving;

bool worker_is_serving(void)
{
    return serving;
}

static _Noreturn void end_quietly(void)
{
    _exit(EXIT_SUCCESS);
}

void worker_post(enum frame_kind kind, const void *body, size_t size, const struct blob *payload)
{
    if (!outbox_post(this_worker.outbox, kind, body, size, payload))
        end_quietly();
}

void worker_flush(void)
{
    if (!outbox_flush(this_worker.outbox))
        end_quietly();
}

void worker_read(struct worker *worker, int flags)
{
    ssize_t got = inbox_fill(&worker->inbox, DRIVER_FD, flags);

    if (got == 0 || (got < 0 && errno != EINTR && errno != EAGAIN))
        end_quietly();
}

void values_free(struct values *values)
{
    for (size_t i = 0; i < values->count; i++)
        blob_drop(values->items[i].blob);
    free(values->items);
}

static void job_free(struct job *job)
{
    values_free(&job->inputs);
    blob_drop(job->arg);
    free(job);
}

void worker_drop_jobs(struct worker *worker)
{
    TAILQ_EACH (job, job, &worker->jobs, link)
        job_free(job);
    TAILQ_INIT(&worker->jobs);
}

static bool on_input(struct values *inputs, const struct frame *frame)
{
    if (inputs->count == inputs->capacity) {
        inputs->capacity = inputs->capacity * 2 + 4;

        struct value *grown = realloc(inputs->items, inputs->capacity * sizeof *grown);
        if (!grown)
            worker_abort("out of memory");
        inputs->items = grown;
    }

    struct value *value = &inputs->items[inputs->count++];
    *value = (struct value){.blob = blob_hold(frame->payload)};
    return frame_body(frame, &value->source, sizeof value->source);
}

static bool on_run(struct worker *worker, const struct frame *frame)
{
    struct run run;

    if (!frame_body(frame, &run, sizeof run) || !registry_at(run.function))
        return false;

    struct job *job = malloc(sizeof *job);
    if (!job)
        worker_abort("out of memory");
    *job =
        (struct job){.run = run, .arg = blob_hold(frame->payload), .inputs = worker->next_inputs};
    worker->next_inputs = (struct values){0};
    if (run.epoch == worker->epoch)
        TAILQ_INSERT_TAIL(&worker->jobs, job, link);
    else
        job_free(job);
    return true;
}

static bool on_cancel(struct worker *worker, const struct frame *frame)
{
    uint64_t id;

    if (!frame_body(frame, &id, sizeof id))
        return false;
    /* An actor's state is worth more than the time that one call has left. */
    if (worker->running && worker->running->run.id == id && worker->running->run.kind == CALL_TASK)
        (void)raise(SIGKILL);
    TAILQ_EACH (job, job, &worker->jobs, link)
        job->cancelled |= job->run.id == id;
    return true;
}

static bool on_frame(struct worker *worker, const struct frame *frame)
{
    switch (frame->kind) {
    case FRAME_INPUT:
        return on_input(&worker->next_inputs, frame);
    case FRAME_RUN:
        return on_run(worker, frame);
    case FRAME_CANCEL:
        return on_cancel(worker, frame);
    case FRAME_ANSWER:
        return remote_answer(worker, frame);
    case FRAME_STOP:
        return worker->stopping = true;
    default:
        return false;
    }
}

int worker_handle_frames(struct worker *worker)
{
    struct frame frame;
    int taken;

    while ((taken = inbox_take(&worker->inbox, &frame)) > 0) {
        bool understood = on_frame(worker, &frame);

        blob_drop(frame.payload);
        if (!understood)
            return fail(CLUSTER_EINVAL, "a corrupt frame arrived");
    }
    return taken;
}

/* Returns the time at which it ended. */
static int64_t run_job(struct worker *worker, struct job *job, int64_t now)
{
    struct outcome outcome = {.id = job->run.id, .code = CLUSTER_ECANCELED};
    struct blob *value = NULL;

    if (!job->cancelled) {
        worker->running = job;
        worker->started_at = now;
        atomic_store_explicit(&this_worker.outbox->last_started, job->run.id, memory_order_release);
        watcher_wake(worker);
        client_unlock(&worker->cluster);

        mappings_trim(&worker->mappings, &job->inputs, now - KEEP_MAPPED_MS * NS_PER_MS);
        value = job_run(worker, job, &outcome);
        now = clock_ns();

        pthread_mutex_lock(&worker->cluster.lock);
        outcome.run_ns = now - worker->started_at;
        worker_lend_cpus(worker, false);
        worker->running = NULL;
        worker->stalled = false;
    }
    worker_post(FRAME_RESULT, &outcome, sizeof outcome, value);
    blob_drop(value);
    job_free(job);
    return now;
}

static void run_jobs(struct worker *worker)
{
    int64_t now = clock_ns(), flushed_at = now;

    for (struct job *job; (job = TAILQ_FIRST(&worker->jobs));) {
        TAILQ_REMOVE(&worker->jobs, job, link);
        now = run_job(worker, job, now);
        if (now - flushed_at > FLUSH_NS) {
            worker_flush();
            flushed_at = now = clock_ns();
        }
    }
}

/* The watcher reads only while a task runs, so the inbox needs no lock here. */
static void wait_for_frames(struct worker *worker)
{
    struct pollfd driver = {DRIVER_FD, POLLIN, 0};

    client_unlock(&worker->cluster);
    if (!TAILQ_EMPTY(&worker->mappings) && poll(&driver, 1, KEEP_MAPPED_MS) == 0)
        mappings_trim(&worker->mappings, &(struct values){0}, NEVER);
    worker_read(worker, 0);
    pthread_mutex_lock(&worker->cluster.lock);
}

static _Noreturn void serve(void)
{
    static struct worker worker;
    struct ready ready = {registry_fingerprint(), clock_ns() - this_worker.started_at};

    if (client_init(&worker.cluster, &remote_backend))
        worker_abort(cluster_last_error());
    TAILQ_INIT(&worker.jobs);
    TAILQ_INIT(&worker.mappings);
    if (this_worker.has_holder)
        activity_open(ACTIVITY_OF_WORKER);
    watcher_start(&worker);

    pthread_mutex_lock(&worker.cluster.lock);
    worker_post(FRAME_READY, &ready, sizeof ready, NULL);
    while (!worker.stopping) {
        (void)fflush(stdout);
        worker_flush();
        wait_for_frames(&worker);
        if (worker_handle_frames(&worker))
            worker_abort(cluster_last_error());
        run_jobs(&worker);
    }
    worker.cluster.closed = true;
    client_unlock(&worker.cluster);

    /* The program's exit handlers belong to the driver. */
    actor_end(&worker);
    (void)fflush(NULL);
    end_quietly();
}

void cluster_serve(void)
{
    registry_freeze();
    if (this_worker.pid == getpid() && !atomic_exchange(&serving, true))
        serve();
}

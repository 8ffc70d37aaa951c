/* A worker's connection to the driver, and who reads it. */
#include "cluster/worker/worker.h"

#include "util/clock.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    KEEP_MAPPED_MS = 1000
};

void worker_post(enum frame_kind kind, const void *body, size_t size, const struct blob *payload)
{
    if (!outbox_post(this_worker.outbox, kind, body, size, payload))
        _exit(EXIT_SUCCESS);
}

void worker_flush(void)
{
    if (!outbox_flush(this_worker.outbox))
        _exit(EXIT_SUCCESS);
}

static bool on_reply(struct reply *reply, const struct frame *frame)
{
    if (!reply->is_awaited || reply->has_come || !frame_placed_body(frame, reply->answer))
        return false;
    reply->message = blob_hold(frame->payload);
    return reply->has_come = true;
}

static bool tell_holder(const struct frame *frame)
{
    uint32_t verb;

    if (!frame_body(frame, &verb, sizeof verb))
        return false;
    while (this_worker.has_holder && send(HOLDER_FD, &verb, sizeof verb, MSG_NOSIGNAL) < 0) {
        if (errno != EINTR)
            worker_abort("its Ray task has gone");
    }
    return true;
}

static bool on_frame(struct worker *worker, const struct frame *frame)
{
    switch (frame->kind) {
    case FRAME_WELCOME:
        return shape_decode(&worker->shape, frame->body, frame->body_size);
    case FRAME_ANSWER:
        return remote_answer(worker, frame);
    case FRAME_REPLY:
        return on_reply(&worker->reply, frame);
    case FRAME_HOLDER:
        return tell_holder(frame);
    case FRAME_STOP:
        return worker->stopping = true;
    default:
        return jobs_handle(worker, frame);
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

static void fill(struct worker *worker, int flags)
{
    ssize_t got = inbox_fill(&worker->inbox, DRIVER_FD, flags);

    if (got == 0 || (got < 0 && errno != EINTR && errno != EAGAIN))
        _exit(EXIT_SUCCESS);
}

/* Other threads may be waiting for what has come, or for their turn to read. */
static void handle(struct worker *worker)
{
    if (worker_handle_frames(worker))
        worker_abort(cluster_last_error());
    worker->cluster.wake_waiters = true;
}

void worker_read(struct worker *worker)
{
    if (worker->has_reader)
        return;
    fill(worker, MSG_DONTWAIT);
    handle(worker);
}

bool worker_sleep(cluster_t *cluster, int64_t deadline)
{
    struct worker *worker = worker_of(cluster);
    struct pollfd watched[] = {{DRIVER_FD, POLLIN, 0}, {worker->reader_wake, POLLIN, 0}};
    int64_t left = deadline == NEVER ? NEVER : deadline - clock_ns();
    struct timespec timeout = {left / NS_PER_SECOND, left % NS_PER_SECOND};
    eventfd_t ignored;

    worker_flush();
    if (worker->has_reader)
        return client_sleep(cluster, deadline);
    if (left <= 0)
        return false;
    worker->has_reader = true;
    client_unlock(cluster);
    if ((ppoll(watched, 2, deadline == NEVER ? NULL : &timeout, NULL) < 0 && errno != EINTR) ||
        (watched[1].revents && eventfd_read(worker->reader_wake, &ignored) < 0))
        worker_abort("it cannot wait for the driver");
    pthread_mutex_lock(&cluster->lock);
    worker->has_reader = false;
    worker_read(worker);
    watcher_wake(worker);
    return true;
}

/* The reader needs no lock for the inbox. */
void worker_idle(struct worker *worker)
{
    struct pollfd driver = {DRIVER_FD, POLLIN, 0};
    bool has_mappings = !TAILQ_EMPTY(&worker->mappings.all);

    worker_flush();
    if (worker->has_reader) {
        (void)client_sleep(&worker->cluster, NEVER); /* it cannot time out */
        return;
    }
    worker->has_reader = true;
    client_unlock(&worker->cluster);

    bool is_quiet = has_mappings && poll(&driver, 1, KEEP_MAPPED_MS) == 0;
    if (!is_quiet)
        fill(worker, 0);
    pthread_mutex_lock(&worker->cluster.lock);
    worker->has_reader = false;
    if (is_quiet)
        mappings_trim(&worker->mappings);
    handle(worker);
}

int worker_ask(struct worker *worker, enum frame_kind kind, const void *body, size_t size,
               struct place *place)
{
    struct reply *reply = &worker->reply;

    while (reply->is_awaited)
        (void)client_sleep(&worker->cluster, NEVER); /* neither can time out */
    reply->is_awaited = true;
    worker_post(kind, body, size, NULL);
    while (!reply->has_come)
        (void)worker_sleep(&worker->cluster, NEVER);

    int code = reply->answer.outcome.code;
    if (code)
        error_set("%s", reply->message ? reply->message->bytes : cluster_strerror(code));
    if (place)
        *place = reply->answer.place;
    blob_drop(reply->message);
    *reply = (struct reply){0};
    worker->cluster.wake_waiters = true;
    return code;
}

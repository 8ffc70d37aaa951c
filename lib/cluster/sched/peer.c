/* The driver's half of its conversation with a worker. */
#include "cluster/sched/peer.h"

#include "cluster/registry.h"
#include "util/clock.h"
#include "util/io.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool counts_as_working(const struct peer *peer)
{
    return peer->state == PEER_WORKING && !peer->leaving;
}

void peer_set_state(struct peer *peer, enum peer_state state)
{
    struct pool *pool = peer->lease->pool;

    pool->starting -= peer->state == PEER_STARTING;
    pool->working -= counts_as_working(peer);
    pool->driver->waiting_peers -= peer->state == PEER_WAITING;
    pool->driver->waiting_peers += state == PEER_WAITING;
    peer->state = state;
    pool->working += counts_as_working(peer);
    TAILQ_UNLINK(&pool->idle, peer, idle);
    pool_wake(pool);
}

void peer_stop(struct peer *peer)
{
    if (peer->state != PEER_STOPPING)
        link_send(&peer->link, FRAME_STOP, NULL, 0, NULL);
    peer_set_state(peer, PEER_STOPPING);
    lease_drain(peer->lease);
}

void peer_follow_node(struct peer *peer)
{
    struct pool *pool = peer->lease->pool;

    if (!outlook_is_draining(&pool->driver->outlook, peer->node))
        return;
    pool->working -= counts_as_working(peer);
    peer->leaving = true;
    lease_drain(peer->lease);
}

static void send_input(struct peer *peer, const struct task *value)
{
    struct input input = {0};

    if (value->stored_size)
        input = (struct input){value->id.key, value->stored_size,
                               value->stored_fd < 0 ? 0 : getpid(), value->stored_fd};
    link_send(&peer->link, FRAME_INPUT, &input, sizeof input,
              input.object ? NULL : value->future.value);
}

void peer_send_task(struct peer *peer, struct task *task)
{
    struct run run = {
        .id = task->id.key,
        .items = task->call.items,
        .result_size = task->call.result_size,
        .function = task->call.function,
        .kind = (uint16_t)task->call.kind,
        .epoch = peer->epoch,
    };

    task_take(task);
    task->place = PLACE_SENT;
    task->runner = peer;
    TAILQ_INSERT_TAIL(&peer->sent, task, link);
    peer->sent_count++;
    for (size_t i = 0; i < task->input_count; i++)
        send_input(peer, task->inputs[i].input);
    link_send(&peer->link, FRAME_RUN, &run, sizeof run, task->arg);
}

void peer_take_back(struct peer *peer, size_t keep)
{
    while (peer->sent_count > keep) {
        struct task *task = TAILQ_BACK(task, &peer->sent, link);

        task_take(task);
        if (task->future.finished)
            task_finish(task, 0, NULL);
        else
            pool_enqueue(task->pool, task, true);
    }
}

static bool is_duration(int64_t ns)
{
    return ns >= 0 && ns < INT64_MAX / 4;
}

static bool on_ready(struct peer *peer, const struct frame *frame)
{
    struct ready ready;

    if (peer->state != PEER_STARTING || !frame_body(frame, &ready, sizeof ready) ||
        !is_duration(ready.startup_ns))
        return false;
    if (ready.fingerprint != registry_fingerprint()) {
        link_break(&peer->link, "it is another build of the program, or registers other functions; "
                                "every node needs the same libraries as the driver's");
        return true;
    }
    peer->ready_at = clock_ns();
    peer->startup_ns = ready.startup_ns;
    peer_set_state(peer, PEER_WORKING);
    return true;
}

static bool on_result(struct peer *peer, const struct frame *frame)
{
    struct outcome outcome;

    if (!peer->sent_count || !frame_body(frame, &outcome, sizeof outcome))
        return false;

    struct task *task = TAILQ_FIRST(&peer->sent);
    if (outcome.id != task->id.key || outcome.code > 0 || !is_duration(outcome.run_ns))
        return false;
    peer->stalled = false;
    peer->has_answered = true;
    pool_record_run(task->pool, outcome.run_ns);
    task->future.run_ns = outcome.run_ns;
    task->future.task_code = outcome.task_code;
    task_take(task);
    task_finish(task, outcome.code,
                outcome.code ? blob_printf("%s failed on %s: %s", task_title(task), peer->node,
                                           blob_bytes(frame->payload))
                             : blob_hold(frame->payload));
    return true;
}

static bool on_stalled(struct peer *peer)
{
    if (!peer->sent_count)
        return false;
    peer->stalled = true;
    peer->epoch++;
    peer_take_back(peer, 1);
    return true;
}

/*
 * A task that resumes does not wait for its CPU, which its own actors may hold by then. Its lease
 * is instead given up when it finishes, so the CPU is shared only until then.
 */
static bool on_waiting(struct peer *peer, bool waiting)
{
    struct lease *lease = peer->lease;
    struct driver *driver = lease->pool->driver;

    if (peer->state == PEER_STOPPING)
        return true;
    if (peer->state != (waiting ? PEER_WORKING : PEER_WAITING))
        return false;
    peer_set_state(peer, waiting ? PEER_WAITING : PEER_WORKING);
    lease->pool->nests = true;
    lease->lent = waiting;
    lease_drain(lease);
    if (driver->provider->lend)
        driver->provider->lend(driver, lease);
    return true;
}

static bool on_frame(void *context, const struct frame *frame)
{
    struct peer *peer = context;

    if (frame->kind == FRAME_DIED)
        return peer->died = frame_body(frame, &peer->death, sizeof peer->death);
    if (frame->kind == FRAME_READY)
        return on_ready(peer, frame);
    if (peer->state == PEER_STARTING)
        return false;

    switch (frame->kind) {
    case FRAME_RESULT:
        return on_result(peer, frame);
    case FRAME_STALLED:
        return on_stalled(peer);
    case FRAME_WAITING:
    case FRAME_RESUMED:
        return on_waiting(peer, frame->kind == FRAME_WAITING);
    default:
        return nested_handle(peer, frame);
    }
}

static void on_link_ready(void *context)
{
    struct peer *peer = context;

    if (!link_serve(&peer->link, on_frame) || peer->died)
        peer_lost(peer);
    else if (peer->state == PEER_WORKING && !peer->link.broken)
        pool_offer(peer->lease->pool, peer);
}

int peer_open(struct lease *lease, int fd, const char *node)
{
    struct peer *peer = calloc(1, sizeof *peer);

    if (!peer) {
        close_fd(&fd);
        return fail_memory();
    }

    int error = link_open(&peer->link, &lease->pool->driver->transport, fd, on_link_ready, peer);
    if (error) {
        free(peer);
        return error;
    }
    memcpy(peer->node, node, strnlen(node, CLUSTER_MAX_NAME));
    peer->lease = lease;
    TAILQ_INIT(&peer->sent);
    TAILQ_INSERT_TAIL(&lease->peers, peer, in_lease);
    lease->has_started = true;
    lease->expected--;
    lease->pool->unarrived--;
    peer_follow_node(peer);
    return 0;
}

/* The driver's half of its conversation with a worker. */
#include "cluster/registry.h"
#include "cluster/sched/parts.h"

#include <stdlib.h>

enum {
    LARGE_FOR_TASKS = 16 << 10 /* a result that tasks wait for is worth storing from this size */
};

void peer_set_state(struct peer *peer, enum peer_state state)
{
    peer->state = state;
    peer_set_idle(peer, false);
    TAILQ_UNLINK(&peer->lease->pool->hungry, peer, hungry);
    follow_release(peer);
    lease_changed(peer->lease);
}

void peer_stop(struct peer *peer)
{
    if (peer->state != PEER_STOPPING)
        peer_send(peer, FRAME_STOP, NULL, 0, NULL);
    peer_set_state(peer, PEER_STOPPING);
    lease_drain(peer->lease);
}

void peer_hang_up(struct peer *peer, const char *reason)
{
    peer->lease->pool->sched->config.effects->hang_up(peer->connection, reason);
    peer->is_spent = true;
    peer_set_idle(peer, false);
}

struct blob *peer_locate(const struct peer *peer, struct value value, struct place *place)
{
    const struct copy *copy = value.object ? copy_ready(value.object, peer->lane->host) : NULL;

    *place = copy ? extent_place(copy->extent, value.object->size) : (struct place){0};
    return copy ? NULL : value.object ? value.object->bytes : value.bytes;
}

/* Results that the driver is sure to read travel with the reply, whatever their size. */
static bool is_for_driver(const struct task *task)
{
    if (task->call.items)
        return task->depth == 0;
    return task->future.is_wanted && TAILQ_EMPTY(&task->dependents) && task->call.outputs == 1;
}

/* Room that comes with the task saves it a trip to the driver. */
static struct place offer_room(const struct peer *peer, struct task *task)
{
    struct host *host = peer->lane->host;
    uint64_t size = host->sched->profiles[task->call.function].stored_bytes;

    task->grants = size && !is_for_driver(task) ? space_take(&host->space, size, false) : NULL;
    return task->grants ? extent_place(task->grants, task->grants->size) : (struct place){0};
}

static size_t bytes_sent_with(const struct task *task)
{
    size_t bytes = blob_size(task->arg);

    for (size_t i = 0; i < task->input_count; i++)
        bytes += task->inputs[i].awaited ? 0 : blob_size(task->inputs[i].value.bytes);
    return bytes;
}

static void send_input(struct peer *peer, struct edge *edge)
{
    struct input input = {0};
    struct blob *bytes = peer_locate(peer, edge->value, &input.place);

    if (edge->input)
        follow_ask_for(edge, peer);
    input.id = edge->awaited;
    peer_send(peer, FRAME_INPUT, &input, PLACED_SIZE(input), bytes);
}

void peer_send_task(struct peer *peer, struct task *task, int64_t start)
{
    struct sched *sched = peer->lease->pool->sched;
    bool feeds_tasks = !TAILQ_EMPTY(&task->dependents) || task->is_rebuild;

    task_take(sched, task);
    task->runner = peer;
    task_put(sched, task, TASK_SENT);
    peer->free_at = task->due = start + task_expected_ns(task);

    struct run run = {
        .id = task->id,
        .items = task->call.items,
        .timeout = task->call.timeout,
        .result_size = task->call.result_size,
        .function = task->call.function,
        .outputs = task->call.outputs,
        .kind = task->call.kind,
        .flags = task->call.flags,
        .epoch = peer->epoch,
        .large_kib = is_for_driver(task) ? 0 : (feeds_tasks ? LARGE_FOR_TASKS : LARGE_VALUE) >> 10,
        .place = offer_room(peer, task),
    };
    for (size_t i = 0; i < task->input_count; i++)
        send_input(peer, &task->inputs[i]);
    peer_send(peer, FRAME_RUN, &run, PLACED_SIZE(run), task->arg);
    peer->sent_bytes += bytes_sent_with(task);
    if (peer->sent_count == 1) {
        peer_set_idle(peer, false);
        lease_changed(peer->lease);
    }
    follow_task_sent(sched, task);
}

/* Without its monitor's word, a worker that has gone may still be writing to what it was given. */
static void unsend(struct peer *peer, struct task *task)
{
    bool may_live = peer->state == PEER_STOPPING && !peer->died;

    grants_free(peer->lane->host, &task->grants,
                may_live || (task->future.finished && task->is_followed));
    peer->sent_bytes -= bytes_sent_with(task);
    task_take(peer->lease->pool->sched, task);
}

void peer_take_back(struct peer *peer, size_t keep)
{
    struct sched *sched = peer->lease->pool->sched;

    follow_release(peer);
    while (peer->sent_count > keep) {
        struct task *task = TAILQ_BACK(task, &peer->sent, link);

        unsend(peer, task);
        if (task->future.finished) {
            task_publish(sched, task);
            continue;
        }
        for (size_t i = 0; i < task->input_count; i++)
            task->inputs[i].awaited = 0;
        task->is_spoiled = false;
        task_drop_results(sched, task);
        follow_give_up(task);
        task_start(sched, task, true);
    }
}

static bool is_duration(int64_t ns)
{
    return ns >= 0 && ns < INT64_MAX >> 20;
}

static bool on_ready(struct peer *peer, const struct frame *frame)
{
    struct lease *lease = peer->lease;
    struct ready ready;

    if (peer->state != PEER_STARTING || !frame_body(frame, &ready, sizeof ready) ||
        !is_duration(ready.startup_ns))
        return false;
    if (ready.fingerprint != registry_fingerprint()) {
        peer_hang_up(peer, "it is another build of the program, or registers other functions; "
                           "every node needs the same libraries as the driver's");
        return true;
    }
    lease->ready_at = lease->ready_at ? lease->ready_at : lease->pool->sched->now;
    peer->startup_ns = ready.startup_ns;
    peer->contact = ready.contact;
    peer_send(peer, FRAME_WELCOME, &lease->pool->shape, shape_size(&lease->pool->shape), NULL);
    peer_set_state(peer, PEER_WORKING);
    return true;
}

/* A place that is in none of the task's grants was in a store that has been lost since. */
static bool on_output(struct peer *peer, const struct frame *frame)
{
    struct task *task = TAILQ_FIRST(&peer->sent);
    struct host *host = peer->lane->host;
    struct input output;

    if (!task || !frame_placed_body(frame, output) || output.id >= task->call.outputs)
        return false;
    if (task->future.finished)
        return true;
    task->is_spoiled |= output.place.size
                            ? !task_set_stored(task, output.id, host, &task->grants, &output.place)
                            : !task_set_bytes(host->sched, task, output.id, frame->payload);
    return true;
}

static uint64_t stored_bytes(const struct task *task)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < (task->more ? task->call.outputs : 1); i++) {
        const struct object *object = task_result(task, i).object;

        bytes += object ? footprint(object->size) : 0;
    }
    return bytes;
}

static void take_outcome(struct peer *peer, struct task *task, const struct outcome *outcome,
                         struct blob *payload)
{
    struct sched *sched = peer->lease->pool->sched;

    if (outcome->code) {
        task_drop_results(sched, task);
        task->future.value = blob_printf("%s failed on %s: %s", task_title(task),
                                         peer->lane->host->name, blob_bytes(payload));
    } else if (payload) {
        task->is_spoiled |= !task_set_bytes(sched, task, 0, payload);
    }
    task->future.code = outcome->code;
    task->future.task_code = outcome->task_code;
    task->future.run_ns = outcome->run_ns;
    sched->profiles[task->call.function].stored_bytes = stored_bytes(task);
    task_ran(sched, task);
}

static bool on_result(struct peer *peer, const struct frame *frame)
{
    struct task *task = TAILQ_FIRST(&peer->sent);
    struct outcome outcome;

    if (!task || !frame_body(frame, &outcome, sizeof outcome) || outcome.id != task->id ||
        outcome.code > 0 || !is_duration(outcome.run_ns) || peer->state == PEER_WAITING)
        return false;
    peer->stalled = false;
    peer->has_answered = true;
    observe_run(peer, task, &outcome);
    pool_record_run(task->pool, task, outcome.run_ns);
    unsend(peer, task);
    if (!peer->sent_count || !TAILQ_LINKED(peer->lease, changed))
        lease_changed(peer->lease);
    if (task->future.finished)
        task_publish(peer->lease->pool->sched, task);
    else
        take_outcome(peer, task, &outcome, frame->payload);
    return true;
}

static bool on_given_back(struct peer *peer, size_t keep)
{
    if (!peer->sent_count || peer->state == PEER_WAITING)
        return false;
    peer->stalled = keep;
    peer->epoch++;
    peer_take_back(peer, keep);
    lease_changed(peer->lease);
    return true;
}

static bool on_waiting(struct peer *peer, bool waiting)
{
    struct pool *pool = peer->lease->pool;

    if (peer->state == PEER_STOPPING)
        return true;
    if (peer->state != (waiting ? PEER_WORKING : PEER_WAITING) || !peer->stalled)
        return false;
    pool->nests = true;
    pool->sched->profiles[TAILQ_FIRST(&peer->sent)->call.function].waits = true;
    peer_set_state(peer, waiting ? PEER_WAITING : PEER_WORKING);
    return true;
}

static bool on_reserve(struct peer *peer, const struct frame *frame)
{
    struct reservation *wanted = &peer->room.wanted;
    const struct task *task = TAILQ_FIRST(&peer->sent);

    if (TAILQ_LINKED(&peer->room, link) || !frame_body(frame, wanted, sizeof *wanted) ||
        !wanted->least || wanted->least > wanted->most ||
        wanted->most > footprint(CLUSTER_MAX_SIZE) ||
        (wanted->least | wanted->most) % footprint(1) ||
        (wanted->task && (!task || task->id != wanted->task)))
        return false;
    if (wanted->task && is_for_driver(task))
        peer_grant(peer, NULL, NULL);
    else
        room_ask(peer->lane->host, &peer->room);
    return true;
}

void peer_grant(struct peer *peer, struct extent *extent, const char *failure)
{
    struct task *task = TAILQ_FIRST(&peer->sent);
    struct extent **grants =
        task && task->id == peer->room.wanted.task ? &task->grants : &peer->grants;
    struct answer answer = {.outcome.code = failure ? CLUSTER_ENOMEM : 0};
    struct blob *message = failure ? blob_printf("%s", failure) : NULL;

    if (extent) {
        extent->next_grant = *grants;
        *grants = extent;
        answer.place = extent_place(extent, extent->size);
    }
    peer_send(peer, FRAME_REPLY, &answer, PLACED_SIZE(answer), message);
    blob_drop(message);
}

bool peer_handle(struct peer *peer, const struct frame *frame)
{
    if (frame->kind == FRAME_DIED) {
        blob_drop(peer->death_payload);
        peer->death_payload = blob_hold(frame->payload);
        return peer->died = frame_body(frame, &peer->death, sizeof peer->death);
    }
    if (frame->kind == FRAME_READY)
        return on_ready(peer, frame);
    if (peer->state == PEER_STARTING)
        return false;

    switch (frame->kind) {
    case FRAME_RESULT:
        return on_result(peer, frame);
    case FRAME_OUTPUT:
        return on_output(peer, frame);
    case FRAME_STALLED:
    case FRAME_YIELDED:
        return on_given_back(peer, frame->kind == FRAME_STALLED);
    case FRAME_WAITING:
    case FRAME_RESUMED:
        return on_waiting(peer, frame->kind == FRAME_WAITING);
    case FRAME_RESERVE:
        return on_reserve(peer, frame);
    default:
        return nested_handle(peer, frame);
    }
}

/* The lease may have been granted on another host than the one that was asked for. */
static void place_lease(struct lease *lease, struct lane *lane)
{
    if (lease->lane)
        lease->lane->asked -= lease->counted.starting;
    lane->asked += lease->counted.starting;
    lease->lane = lane;
    lease->has_started = true;
}

int peer_open(struct lease *lease, void *connection, const char *node, struct peer **opened)
{
    struct sched *sched = lease->pool->sched;
    struct host *host = lease->has_started ? lease->lane->host : host_named(sched, node);
    struct lane *lane = host ? lane_for_host(lease->pool, host) : NULL;
    struct peer *peer = lane ? calloc(1, sizeof *peer) : NULL;

    if (!peer)
        return fail_memory();
    peer->id = ++sched->last_id;
    peer->connection = connection;
    peer->lease = lease;
    peer->lane = lane;
    peer->room.peer = peer;
    TAILQ_INIT(&peer->sent);
    TAILQ_INIT(&peer->followers);
    TAILQ_INSERT_TAIL(&lease->peers, peer, in_lease);
    TAILQ_INSERT_TAIL(&host->peers, peer, in_host);
    place_lease(lease, lane);
    lease->expected--;
    lease_changed(lease);
    if (outlook_is_draining(&sched->outlook, host->name))
        lease_drain(lease);
    observe_worker(peer);
    *opened = peer;
    return 0;
}

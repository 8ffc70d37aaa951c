/*
 * Sending a short task ahead of its inputs, while the short tasks that make them are with workers.
 * Those pass their results straight on, so that a step of a graph costs no trip to the driver.
 *
 * Nothing depends on this working. The driver sends each value too, when it has it, and a worker
 * whose input is late gives its tasks back.
 */
#include "cluster/sched/parts.h"

#define SHORT_NS NS_PER_MS

enum {
    MOST_INPUTS = 8,
    MOST_FOLLOWERS = 16 /* of one task; a wider graph has other work to hide the trip behind */
};

static bool is_brief(const struct sched *sched, const struct task *task)
{
    const struct profile *profile = &sched->profiles[task->call.function];

    return profile->mean_ns && profile->mean_ns < SHORT_NS && !profile->waits;
}

static bool makes_object(const struct sched *sched, const struct task *task)
{
    return sched->profiles[task->call.function].stored_bytes > 0;
}

static bool is_about_to_end(const struct sched *sched, const struct task *input)
{
    return input->state == TASK_SENT && !input->future.finished && !input->runner->stalled &&
           is_brief(sched, input) && !sched->profiles[input->call.function].hands_over &&
           (!makes_object(sched, input) || recipe_is_likely(input, input->runner->lane->host));
}

/* An input that it has used may yet be cancelled or lost, so its run must leave no trace. */
static bool can_follow(const struct sched *sched, const struct task *task)
{
    if (!task->pool || task->pool->actor || task->input_count > MOST_INPUTS ||
        !(task->call.flags & CALL_PURE) || !task->call.retries || !is_brief(sched, task))
        return false;
    for (size_t i = 0; i < task->input_count; i++) {
        const struct edge *edge = &task->inputs[i];

        if (edge->list && !(edge->input && is_about_to_end(sched, edge->input)))
            return false;
    }
    return true;
}

/* When the task's inputs could all be at this worker, or NEVER. */
static int64_t inputs_time(const struct sched *sched, const struct task *task,
                           const struct peer *peer)
{
    int64_t time = sched->now;

    if (peer->lease->pool != task->pool || peer->state != PEER_WORKING || peer->is_spent ||
        peer->stalled || inputs_lacking(task, peer->lane->host))
        return NEVER;
    for (size_t i = 0; i < task->input_count; i++) {
        const struct task *input = task->inputs[i].input;

        if (input && input->runner != peer && makes_object(sched, input))
            return NEVER;
        if (input)
            time = later(time, input->due + (input->runner == peer ? 0 : HOP_NS));
    }
    return time;
}

/* Where it would start soonest: with one of its inputs, or with an idle worker. */
static struct peer *choose_worker(const struct sched *sched, const struct task *task,
                                  int64_t *start)
{
    struct peer *best = NULL;

    *start = NEVER;
    for (size_t i = 0; i <= task->input_count; i++) {
        const struct task *input = i < task->input_count ? task->inputs[i].input : NULL;
        struct peer *peer = input                    ? input->runner
                            : i == task->input_count ? TAILQ_FIRST(&task->pool->idle)
                                                     : NULL;
        int64_t time =
            peer ? later(inputs_time(sched, task, peer), peer->sent_count ? peer->free_at : 0)
                 : NEVER;

        if (time < *start) {
            best = peer;
            *start = time;
        }
    }
    return best;
}

/* `peer` may be NULL, to leave it until its inputs have finished. */
static void offer(struct sched *sched, struct task *task, struct peer *peer, bool can_wait)
{
    task_take(sched, task);
    task->runner = peer;
    task_put(sched, task, peer ? TASK_FOLLOWING : TASK_PARKED);
    if (peer && (!can_wait || !peer->sent_count))
        peer_set_hungry(peer);
}

void follow_consider(struct sched *sched, struct task *task, bool can_wait)
{
    int64_t start;
    struct peer *peer = task->state == TASK_PARKED && can_follow(sched, task)
                            ? choose_worker(sched, task, &start)
                            : NULL;

    if (peer)
        offer(sched, task, peer, can_wait);
}

void follow_task_sent(struct sched *sched, struct task *task)
{
    struct edge *edge = TAILQ_FIRST(&task->dependents);

    for (int i = 0; edge && i < MOST_FOLLOWERS; i++, edge = TAILQ_NEXT(edge, link))
        follow_consider(sched, edge->task, false);
}

static bool awaits_other_workers(const struct task *task, const struct peer *peer)
{
    for (size_t i = 0; i < task->input_count; i++) {
        if (task->inputs[i].input && task->inputs[i].input->runner != peer)
            return true;
    }
    return false;
}

struct task *follow_next(struct peer *peer, const struct task *rival, int64_t *start)
{
    struct sched *sched = peer->lease->pool->sched;

    for (struct task *task; (task = TAILQ_FIRST(&peer->followers));) {
        struct peer *best = can_follow(sched, task) ? choose_worker(sched, task, start) : NULL;

        if (best != peer) {
            offer(sched, task, best, false);
            continue;
        }

        /* A task that is ready is never made to wait while this one waits. */
        int64_t wait_ns = *start - inputs_time(sched, task, peer);
        if ((rival &&
             (rival->call.priority > task->call.priority || awaits_other_workers(task, peer))) ||
            !lane_keeps(peer->lane, task, wait_ns)) {
            offer(sched, task, NULL, false);
            continue;
        }
        if (wait_ns > HOP_NS)
            task->pool->crowded_at = sched->now;
        return task;
    }
    return NULL;
}

void follow_ask_for(struct edge *edge, struct peer *peer)
{
    struct peer *maker = edge->input->runner;
    struct pass_on order = {.id = edge->input->id};
    size_t size = offsetof(struct pass_on, contact);

    edge->awaited = edge->input->id;
    edge->input->is_followed = true;
    if (maker == peer)
        return;
    while (order.slot < NEIGHBOURS && maker->neighbours[order.slot] != peer->id)
        order.slot++;
    if (order.slot == NEIGHBOURS) {
        order.slot = maker->next_neighbour++ % NEIGHBOURS;
        order.contact = peer->contact;
        maker->neighbours[order.slot] = peer->id;
        size = sizeof order;
    }
    peer_send(maker, FRAME_PASS_ON, &order, size, NULL);
}

void follow_deliver(struct edge *edge)
{
    const struct peer *peer = edge->task->runner;
    struct input input = {.id = edge->awaited};
    struct blob *bytes = peer_locate(peer, edge->value, &input.place);

    if (edge->awaited != edge->input->id || (edge->value.object && !input.place.size))
        peer_send(peer, FRAME_NO_VALUE, &input.id, sizeof input.id, NULL);
    else
        peer_send(peer, FRAME_VALUE, &input, PLACED_SIZE(input), bytes);
}

void follow_give_up(struct task *task)
{
    if (!task->is_followed)
        return;
    TAILQ_EACH (edge, edge, &task->dependents, link) {
        if (edge->task->state == TASK_SENT)
            peer_send(edge->task->runner, FRAME_NO_VALUE, &edge->awaited, sizeof edge->awaited,
                      NULL);
    }
}

void follow_release(struct peer *peer)
{
    while (!TAILQ_EMPTY(&peer->followers))
        offer(peer->lease->pool->sched, TAILQ_FIRST(&peer->followers), NULL, false);
}

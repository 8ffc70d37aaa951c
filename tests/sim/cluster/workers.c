/* A worker's life, its queue, and the results that it passes to its neighbours. */
#include "worker.h"

#include "cluster/registry.h"

#define PATIENCE_NS (5 * NS_PER_MS)

struct passed {
    struct worker *to;
    struct job_input value;
};

void worker_say(struct worker *worker, enum frame_kind kind, const void *body, size_t size)
{
    tell_driver(&worker->connection, kind, body, size, NULL);
}

void worker_start(struct sim_lease *lease)
{
    struct worker *worker = keep(sizeof *worker);
    struct event event = {EVENT_WORKER_CAME, .id = lease->id, .text = lease->node->name,
                          .connection = &worker->connection};
    struct ready ready = {registry_fingerprint(), draw_ns(10 * NS_PER_MS), {0}};

    worker->connection = (struct connection){lease->node, worker, .number = ++world.connections};
    if (lease->node->is_dead || raise_event(&event)) {
        ray_worker_ended(lease);
        return;
    }
    worker->connection.peer = event.peer;
    worker->lease = lease;
    worker->next = world.workers;
    world.workers = worker;
    TAILQ_INIT(&worker->jobs);
    memcpy(ready.contact.address, &worker, sizeof(struct worker *));
    worker_say(worker, FRAME_READY, &ready, sizeof ready);
}

void worker_end(struct worker *worker, bool reports)
{
    struct worker **at = &world.workers;

    if (worker->is_dead)
        return;
    note("worker %zu ends", worker->connection.number);
    worker->is_dead = true;
    while (*at != worker)
        at = &(*at)->next;
    *at = worker->next;
    if (reports)
        worker_say(worker, FRAME_DIED,
                   &(struct death){worker->last_started, world.now, .cause = worker->cause},
                   sizeof(struct death));
    worker->connection.is_cut |= !reports;
    close_after(&worker->connection,
                draw_ns(worker->lease->node->is_dead ? 30 * NS_PER_SECOND : NS_PER_MS));
    ray_worker_ended(worker->lease);
}

/* Without a report, the driver may give it up before it has ended. */
void worker_end_any(bool reports)
{
    struct worker *worker = world.workers;

    for (uint64_t skip = draw(6); worker && worker->next && skip; skip--)
        worker = worker->next;
    if (worker && !reports && draw(2))
        effects.hang_up(&worker->connection, NULL);
    else if (worker)
        worker_end(worker, reports);
}

void workers_end_on(const struct sim_node *node)
{
    for (struct worker *worker = world.workers; worker; worker = worker->next) {
        if (worker->lease->node == node)
            worker_end(worker, false);
    }
}

static void give_back(struct worker *worker, enum frame_kind how)
{
    TAILQ_INIT(&worker->jobs);
    worker->epoch++;
    worker_say(worker, how, NULL, 0);
}

void worker_stall(struct worker *worker)
{
    if (!worker->stalled)
        give_back(worker, FRAME_STALLED);
    worker->stalled = true;
}

static bool lacks_inputs(const struct job *job)
{
    for (size_t i = 0; i < job->input_count; i++) {
        if (job->inputs[i].awaited)
            return true;
    }
    return false;
}

static void lose_patience(void *subject)
{
    struct job *job = subject;

    if (!job->worker->is_dead && !job->worker->running && TAILQ_FIRST(&job->worker->jobs) == job)
        give_back(job->worker, FRAME_YIELDED);
}

static void run_next(struct worker *worker)
{
    for (struct job *job;
         !worker->is_dead && !worker->running && (job = TAILQ_FIRST(&worker->jobs));) {
        if (!job->cancelled && lacks_inputs(job)) {
            if (!job->is_timed || job->is_hopeless)
                after(job->is_hopeless ? 0 : PATIENCE_NS, lose_patience, job);
            job->is_timed = true;
            return;
        }
        TAILQ_REMOVE(&worker->jobs, job, link);
        if (job->cancelled) {
            worker_say(worker, FRAME_RESULT,
                       &(struct outcome){.id = job->run.id, .code = CLUSTER_ECANCELED},
                       sizeof(struct outcome));
            continue;
        }
        worker->running = job;
        worker->last_started = job->run.id;
        job_start(job);
    }
}

/* With no value, it only learns that none will come. */
static void supply(struct worker *worker, uint64_t id, const struct job_input *value)
{
    TAILQ_EACH(job, job, &worker->jobs, link)
    {
        for (size_t i = 0; i < job->input_count; i++) {
            if (job->inputs[i].awaited == id && value)
                job->inputs[i] = (struct job_input){0, value->token, value->place};
            job->is_hopeless |= job->inputs[i].awaited == id;
        }
    }
}

static void on_passed(void *subject)
{
    const struct passed *passed = subject;

    supply(passed->to, passed->value.awaited, &passed->value);
    run_next(passed->to);
}

void worker_job_done(struct job *job)
{
    struct worker *worker = job->worker;
    bool has_value = !job->code && job->record && !job->record->result_of;
    struct job_input value = {job->run.id, has_value ? token_of(job->record, 0) : 0, job->first};

    if (has_value)
        supply(worker, job->run.id, &value);
    for (size_t i = 0;
         has_value && job->plan->sizes[0] < LARGE_VALUE && !job->first.size && i < NEIGHBOURS;
         i++) {
        if (job->neighbours >> i & 1 && draw(10)) {
            struct passed *passed = keep(sizeof *passed);

            *passed = (struct passed){worker->slots[i], value};
            after(draw_ns(draw(50) ? 50 * NS_PER_US : NS_PER_SECOND), on_passed, passed);
        }
    }
    worker->running = NULL;
    worker->stalled = false;
    run_next(worker);
}

static struct job *find_job(struct worker *worker, uint64_t id)
{
    TAILQ_EACH(job, job, &worker->jobs, link)
    {
        if (job->run.id == id)
            return job;
    }
    return worker->running && worker->running->run.id == id ? worker->running : NULL;
}

static void on_input_or_run(struct worker *worker, const struct frame *frame)
{
    struct job *job = worker->coming = worker->coming ? worker->coming : keep(sizeof *job);
    struct input input;

    if (frame->kind == FRAME_INPUT && frame_placed_body(frame, input)) {
        job->inputs[job->input_count++] =
            (struct job_input){input.id, token_in(frame->payload), input.place};
        return;
    }
    require(frame_placed_body(frame, job->run), "a malformed task");
    job->worker = worker;
    job->plan = frame->payload ? plan_of(frame->payload) : NULL;
    worker->coming = NULL;
    if (job->run.epoch == worker->epoch)
        TAILQ_INSERT_TAIL(&worker->jobs, job, link);
}

static void on_pass_on(struct worker *worker, const struct frame *frame)
{
    struct pass_on order = {0};

    require(frame_short_body(frame, &order, offsetof(struct pass_on, contact), sizeof order),
            "a malformed slot");
    if (frame->body_size == sizeof order)
        memcpy(&worker->slots[order.slot], order.contact.address, sizeof(struct worker *));
    require(worker->slots[order.slot], "a result is to go to a slot that is empty");

    struct job *job = find_job(worker, order.id);
    if (job)
        job->neighbours |= UINT32_C(1) << order.slot;
}

static void on_cancel(struct worker *worker, uint64_t id)
{
    struct job *job = find_job(worker, id);

    if (job && job == worker->running && job->run.kind == CALL_TASK)
        worker_end(worker, true);
    else if (job && job != worker->running)
        job->cancelled = true;
}

void worker_receive(struct worker *worker, const struct frame *frame)
{
    struct input value;
    bool has_id = frame_placed_body(frame, value);

    if (worker->is_dead)
        return;
    if (frame->kind == FRAME_INPUT || frame->kind == FRAME_RUN)
        on_input_or_run(worker, frame);
    else if (frame->kind == FRAME_PASS_ON)
        on_pass_on(worker, frame);
    else if (frame->kind == FRAME_CANCEL && has_id)
        on_cancel(worker, value.id);
    else if (frame->kind == FRAME_VALUE && has_id)
        supply(worker, value.id, &(struct job_input){0, token_in(frame->payload), value.place});
    else if (frame->kind == FRAME_NO_VALUE && has_id)
        supply(worker, value.id, NULL);
    else if (frame->kind == FRAME_ANSWER)
        job_on_answer(worker, frame);
    else if (frame->kind == FRAME_REPLY)
        job_on_reply(worker->running, frame);
    else if (frame->kind == FRAME_STOP)
        worker_end(worker, true);
    else
        require(frame->kind == FRAME_WELCOME, "a worker got a frame that is not for it");
    run_next(worker);
}

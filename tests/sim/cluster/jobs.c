/* A task's run: it reads its inputs, may put an object and start children, and gives its results.
 */
#include "cluster/registry.h"
#include "worker.h"

#define STALL_NS (2 * NS_PER_MS)

/* A worker that the driver has given up may find anything. Returns false if it has ended. */
static bool read_inputs(struct job *job, uint64_t *tokens)
{
    for (size_t i = 0; i < job->input_count; i++) {
        tokens[i] = job->inputs[i].token;
        if (job->inputs[i].place.size && !memory_read(&job->inputs[i].place, &tokens[i])) {
            worker_end(job->worker, true);
            return false;
        }
        if (!job->worker->connection.is_cut)
            check_input(job->plan->inputs[i], tokens[i]);
    }
    return true;
}

/* Returns false if it must first wait for room, or has ended. `place` stays empty with no store. */
static bool store(struct job *job, uint64_t task, uint64_t token, uint64_t size,
                  struct place *place)
{
    struct reservation wanted = {task, footprint(size), footprint(size) * (task ? 1 + draw(3) : 1)};

    *place = (struct place){0};
    if (job->is_storeless || !job->run.large_kib || size < (uint64_t)job->run.large_kib << 10)
        return true;
    if (job->room.size < wanted.least) {
        worker_say(job->worker, FRAME_RESERVE, &wanted, sizeof wanted);
        return false;
    }
    *place = (struct place){job->room.segment, job->room.offset, size};
    job->room.offset += wanted.least;
    job->room.size -= wanted.least;
    if (!memory_write(place, token))
        worker_end(job->worker, true);
    return !job->worker->is_dead;
}

static void give_results(struct job *job)
{
    struct worker *worker = job->worker;
    struct blob *first = NULL;

    if (job->awaits_put)
        return;
    for (; job->plan && !job->code && job->results_given < job->run.outputs; job->results_given++) {
        size_t i = job->results_given;
        struct input output = {.id = i};

        if (i == 0 && job->record->result_of)
            continue;
        if (!store(job, job->run.id, token_of(job->record, i), job->plan->sizes[i], &output.place))
            return;

        struct blob *bytes =
            output.place.size ? NULL : token_blob(token_of(job->record, i), job->plan->sizes[i]);
        if (i || output.place.size)
            tell_driver(&worker->connection, FRAME_OUTPUT, &output, PLACED_SIZE(output), bytes);
        job->first = i ? job->first : output.place;
        blob_drop(bytes);
    }
    if (job->plan && !job->code && job->record->result_of)
        worker_say(worker, FRAME_RESULT_OF, &job->children->handle, sizeof(uint64_t));
    else if (job->plan && !job->code && !job->first.size)
        first = token_blob(token_of(job->record, 0), job->plan->sizes[0]);
    tell_driver(&worker->connection, FRAME_RESULT,
                &(struct outcome){job->run.id, job->plan ? job->plan->duration : 0, job->code, 0,
                                  world.now},
                sizeof(struct outcome), first);
    blob_drop(first);
    if (job->plan && job->plan->forwards && job->children->has_answered)
        worker_say(worker, FRAME_RELEASE, &job->children->handle, sizeof(uint64_t));
    worker_job_done(job);
}

/* Handles are never used again here, which the protocol allows. */
static uint64_t request(struct worker *worker, struct call call, struct blob *arg,
                        struct place place, const uint64_t *input)
{
    static struct {
        struct nested_call nested;
        struct shape shape;
    } body;

    body.nested =
        (struct nested_call){.handle = worker->handle_count++, .call = call, .place = place};
    memcpy(&body.shape, &default_shape, shape_size(&default_shape));
    if (call.kind == CALL_TASK && draw(10) == 0)
        body.shape.needs.items->units = UNITS / 2;
    if (input)
        worker_say(worker, FRAME_USE, input, sizeof *input);
    tell_driver(&worker->connection, FRAME_REQUEST, &body,
                sizeof body.nested + shape_size(&body.shape), arg);
    blob_drop(arg);
    return body.nested.handle;
}

static void start_children(struct job *job, const uint64_t *object)
{
    struct worker *worker = job->worker;

    job->child_count = job->plan->forwards ? 1 : MOST_CHILDREN;
    for (size_t i = 0; i < job->child_count; i++) {
        bool nests = job->plan->levels > 1 && draw(4);
        struct plan *plan = plan_new(CALL_TASK, nests ? PARENT : (enum sim_function)draw(LONG));

        plan->levels = nests ? job->plan->levels - 1 : 0;
        plan->forwards = nests && draw(4) == 0;
        plan->call.flags = !nests && draw(2) ? CALL_PURE : 0;
        plan->inputs[0] = (struct source){job->object, 0};
        plan->input_count = object != NULL;
        job->children[i].plan = plan;
        job->children[i].handle =
            request(worker, plan->call, plan_argument(plan), (struct place){0}, object);
    }
    job->object = NULL;
    if (job->plan->forwards) {
        job->record->result_of = job->children->plan;
        give_results(job);
        return;
    }
    worker_stall(worker);
    worker_say(worker, FRAME_WAITING, NULL, 0);
    job->is_waiting = true;
    job->is_reclaiming = draw(4) == 0;
    if (job->is_reclaiming)
        worker_say(worker, FRAME_RECLAIM, &job->children->handle, sizeof(uint64_t));
    job->children[1].is_cancelled = draw(10) == 0;
    if (job->children[1].is_cancelled)
        worker_say(worker, FRAME_ABORT, &job->children[1].handle, sizeof(uint64_t));
}

static void resume_if_answered(struct job *job)
{
    for (size_t i = 0; i < job->child_count; i++) {
        if (!job->children[i].has_answered || job->is_reclaiming)
            return;
    }
    job->is_waiting = false;
    worker_say(job->worker, FRAME_RESUMED, NULL, 0);
    give_results(job);
}

static void put_and_start_children(struct job *job)
{
    uint64_t token = token_of(record_run(job->object, NULL), 0), size = job->object->sizes[0];
    struct place place;

    if (!store(job, 0, token, size, &place))
        return;

    uint64_t handle = request(job->worker, job->object->call,
                              place.size ? NULL : token_blob(token, size), place, NULL);
    job->room = job->run.place;
    job->put_handle = handle;
    job->awaits_put = place.size != 0;
    start_children(job, &handle);
}

static void abandon_actor(struct worker *worker)
{
    struct plan *plan = plan_new(CALL_CREATE, CONSTRUCTOR);

    plan->call.actor = (++world.orphans_made + 1) * MAX_FUNCTIONS + CONSTRUCTOR;
    request(worker, plan->call, plan_argument(plan), (struct place){0}, NULL);
    worker_end(worker, true);
}

static void on_expired(void *subject)
{
    struct job *job = subject;

    if (job->worker->is_dead || job->worker->running != job)
        return;
    job->worker->cause = DEATH_EXPIRED;
    worker_end(job->worker, true);
}

static void on_computed(void *subject)
{
    struct job *job = subject;
    uint64_t tokens[MOST_INPUTS];

    if (job->worker->is_dead || !read_inputs(job, tokens))
        return;
    if (job->plan->abandons) {
        abandon_actor(job->worker);
        return;
    }
    job->code = job->plan->fails ? CLUSTER_ETASK : 0;
    if (job->code || !job->plan->levels) {
        give_results(job);
    } else if (draw(3)) {
        start_children(job, NULL);
    } else {
        job->object = plan_new(CALL_PUT, LONG);
        job->room.size = 0;
        put_and_start_children(job);
    }
}

static void on_slow(void *subject)
{
    struct job *job = subject;

    if (!job->worker->is_dead && job->worker->running == job)
        worker_stall(job->worker);
}

void job_start(struct job *job)
{
    struct plan *plan = job->plan;
    uint64_t tokens[MOST_INPUTS];

    if (!plan) {
        give_results(job);
        return;
    }
    if (!read_inputs(job, tokens))
        return;
    note("worker %zu starts plan %zu", job->worker->connection.number, plan->index);
    if (!(plan->call.flags & CALL_PURE) && plan->call.kind != CALL_CREATE) {
        require(!plan->has_finished || job->worker->connection.is_cut,
                "a task that had finished runs again");
        require(++plan->starts <= plan->call.retries + 1, "a task runs more often than it may");
    }
    job->record = record_run(plan, tokens);
    job->room = job->run.place;
    if (job->room.size) /* it may write there at any time */
        (void)memory_write(
            &(struct place){job->room.segment, job->room.offset, job->room.size - TRAILER_SIZE}, 0);
    if (job->run.timeout > 0 && !(plan->call.flags & CALL_PURE))
        after(timeout_ns(job->run.timeout), on_expired, job);
    after(STALL_NS, on_slow, job);
    after(plan->duration, on_computed, job);
}

void job_on_reply(struct job *job, const struct frame *frame)
{
    struct answer answer = {0};

    require(job && frame_placed_body(frame, answer), "a reply that nobody asked for");
    if (world.broken)
        return;
    if (job->is_reclaiming) {
        job->is_reclaiming = false;
        job->children->has_answered |= !answer.outcome.code;
        resume_if_answered(job);
        return;
    }
    job->room = answer.place;
    job->is_storeless = !answer.place.size;
    job->code = answer.outcome.code;
    if (job->object && !job->code)
        put_and_start_children(job);
    else
        give_results(job);
}

static void take_answer(struct job *job, struct child *child, const struct answer *answer,
                        const struct blob *bytes)
{
    uint64_t token = token_in(bytes), handle = child->handle;

    require(!child->has_answered, "a child's result was delivered twice");
    if (answer->outcome.code) {
        job->code = child->is_cancelled ? job->code : CLUSTER_ETASK;
    } else if (answer->place.size && !child->is_fetching) {
        child->handle = request(job->worker, (struct call){.kind = CALL_FETCH, .outputs = 1}, NULL,
                                (struct place){0}, &handle);
        child->is_fetching = true;
        worker_say(job->worker, FRAME_RELEASE, &handle, sizeof handle);
        return;
    } else if (answer->place.size && !memory_read(&answer->place, &token)) {
        worker_end(job->worker, true);
        return;
    } else {
        see((struct source){child->plan, 0}, token);
    }
    child->has_answered = true;
    worker_say(job->worker, FRAME_RELEASE, &handle, sizeof handle);
}

void job_on_answer(struct worker *worker, const struct frame *frame)
{
    struct job *job = worker->running && worker->running->is_waiting ? worker->running : NULL;
    struct child *child = NULL;
    struct answer answer = {0};

    require(frame_placed_body(frame, answer), "a malformed answer");
    for (size_t i = 0; job && i < job->child_count; i++)
        child = job->children[i].handle == answer.outcome.id ? &job->children[i] : child;
    if (!child) { /* an object, or a child that gives its parent's result */
        struct job *running = worker->running;

        if (running && running->child_count && running->children->handle == answer.outcome.id)
            running->children->has_answered = true;
        else
            worker_say(worker, FRAME_RELEASE, &answer.outcome.id, sizeof answer.outcome.id);
        if (running && running->awaits_put && running->put_handle == answer.outcome.id) {
            running->awaits_put = false;
            if (!running->is_waiting)
                give_results(running);
        }
        return;
    }
    take_answer(job, child, &answer, frame->payload);
    resume_if_answered(job);
}

/* A worker's queue of tasks, and the inputs that they are still waiting for. */
#include "cluster/registry.h"
#include "cluster/worker/worker.h"

#include <signal.h>
#include <stdlib.h>

void job_free(struct worker *worker, struct job *job)
{
    for (size_t i = 0; i < job->inputs.count; i++) {
        struct job_input *input = &job->inputs.items[i];

        if (input->awaited.key)
            table_remove(&worker->awaited, &input->awaited);
        datum_clear(worker, &input->datum);
    }
    free(job->inputs.items);
    blob_drop(job->arg);
    free(job);
}

void jobs_give_back(struct worker *worker, enum frame_kind how)
{
    TAILQ_EACH (job, job, &worker->jobs, link)
        job_free(worker, job);
    TAILQ_INIT(&worker->jobs);
    worker->epoch++;
    worker_post(how, NULL, 0, NULL);
}

void jobs_supply(struct worker *worker, const struct input *value, struct blob *bytes)
{
    for (struct entry *entry; (entry = table_find(&worker->awaited, value->id));) {
        struct job_input *input = container_of(entry, struct job_input, awaited);

        table_remove(&worker->awaited, entry);
        input->awaited.key = 0;
        input->datum = (struct datum){.blob = blob_hold(bytes), .place = value->place};
        input->job->missing--;
    }
}

static bool on_input(struct job_inputs *inputs, const struct frame *frame)
{
    struct input input;

    if (!frame_placed_body(frame, input))
        return false;
    if (inputs->count == inputs->capacity) {
        inputs->capacity = inputs->capacity * 2 + 4;

        struct job_input *grown = realloc(inputs->items, inputs->capacity * sizeof *grown);
        if (!grown)
            worker_abort("out of memory");
        inputs->items = grown;
    }
    inputs->items[inputs->count++] = (struct job_input){
        .awaited.key = input.id,
        .datum = {.blob = input.id ? NULL : blob_hold(frame->payload), .place = input.place}};
    return true;
}

static bool on_run(struct worker *worker, const struct frame *frame)
{
    struct run run;

    if (!frame_placed_body(frame, run) || !registry_at(run.function) || !run.outputs ||
        (run.flags & CALL_STORED_ARG && !worker->next_inputs.count))
        return false;

    struct job *job = malloc(sizeof *job);
    if (!job)
        worker_abort("out of memory");
    *job =
        (struct job){.run = run, .arg = blob_hold(frame->payload), .inputs = worker->next_inputs};
    worker->next_inputs = (struct job_inputs){0};
    for (size_t i = 0; i < job->inputs.count; i++) {
        struct job_input *input = &job->inputs.items[i];

        input->job = job;
        if (input->awaited.key) {
            table_insert(&worker->awaited, &input->awaited);
            job->missing++;
        }
    }
    if (run.epoch == worker->epoch)
        TAILQ_INSERT_TAIL(&worker->jobs, job, link);
    else
        job_free(worker, job);
    return true;
}

/* From the back, where the one that the driver speaks of usually is. */
static struct job *find_job(struct worker *worker, uint64_t id)
{
    struct job *job = TAILQ_BACK(job, &worker->jobs, link);

    while (job && job->run.id != id)
        job = TAILQ_BEFORE(job, &worker->jobs, job, link);
    return job || !worker->running || worker->running->run.id != id ? job : worker->running;
}

static void cancel(struct worker *worker, uint64_t id)
{
    struct job *job = find_job(worker, id);

    /* An actor's state is worth more than the time that one call has left. */
    if (job && job == worker->running && job->run.kind == CALL_TASK)
        (void)raise(SIGKILL);
    if (job && job != worker->running)
        job->cancelled = true;
}

static bool on_pass_on(struct worker *worker, const struct frame *frame)
{
    struct pass_on order;

    if (!frame_short_body(frame, &order, offsetof(struct pass_on, contact), sizeof order) ||
        order.slot >= NEIGHBOURS)
        return false;
    if (frame->body_size == sizeof order)
        neighbours_dial(worker, order.slot, &order.contact);

    struct job *job = find_job(worker, order.id);
    if (job)
        job->neighbours |= UINT32_C(1) << order.slot;
    return true;
}

static bool on_id(struct worker *worker, const struct frame *frame)
{
    uint64_t id;

    if (!frame_body(frame, &id, sizeof id))
        return false;

    struct entry *entry = table_find(&worker->awaited, id);
    if (frame->kind == FRAME_CANCEL)
        cancel(worker, id);
    else if (entry)
        container_of(entry, struct job_input, awaited)->job->is_hopeless = true;
    return true;
}

bool jobs_handle(struct worker *worker, const struct frame *frame)
{
    struct input value;

    switch (frame->kind) {
    case FRAME_INPUT:
        return on_input(&worker->next_inputs, frame);
    case FRAME_RUN:
        return on_run(worker, frame);
    case FRAME_PASS_ON:
        return on_pass_on(worker, frame);
    case FRAME_CANCEL:
    case FRAME_NO_VALUE:
        return on_id(worker, frame);
    case FRAME_VALUE:
        if (!frame_placed_body(frame, value))
            return false;
        jobs_supply(worker, &value, frame->payload);
        return true;
    default:
        return false;
    }
}

/*
 * The user's program. It builds a graph of every kind of call, reads, cancels and releases futures
 * at any moment, and checks each outcome. It ends either by finalizing at once, or by letting go of
 * everything and seeing that nothing is left.
 */
#include "cluster/registry.h"
#include "world.h"

#include <stdlib.h>

#define QUIET_NS (100 * NS_PER_SECOND)

enum {
    MOST_FUTURES = 2048
};

struct held {
    cluster_future_t *future;
    struct source source; /* no plan, for a call that has no result */
    bool may_fail, is_announced, is_read;
};

static struct program {
    struct held futures[MOST_FUTURES];
    size_t count, steps_left;
    uint64_t actor;
    unsigned pure_odds, variety, reads_in_20;
    bool actor_may_die, is_finalizing, is_done;
} program;

bool program_is_done(void)
{
    return program.is_done;
}

void program_future_finished(const cluster_future_t *future)
{
    for (size_t i = 0; i < program.count; i++) {
        struct held *held = &program.futures[i];

        if (held->future != future)
            continue;
        require(!held->is_announced, "a future has finished twice");
        held->is_announced = true;
        if (held->source.plan && !future->code)
            held->source.plan->has_finished = true;
    }
}

static bool plan_may_fail(struct plan *plan)
{
    for (size_t i = 0; !plan->may_fail && !plan->is_checked && i < plan->input_count; i++)
        plan->may_fail = plan_may_fail(plan->inputs[i].plan);
    plan->is_checked = true;
    return plan->may_fail;
}

static bool may_fail(const struct held *held)
{
    return held->may_fail || (held->source.plan && plan_may_fail(held->source.plan)) ||
           world.weather == HARSH;
}

static struct held *submit(struct request request, struct source source)
{
    struct event event = {EVENT_SUBMIT, .request = &request};
    struct held *held = &program.futures[program.count];
    int error = raise_event(&event);

    blob_drop(request.arg);
    require(!error || world.weather == HARSH || (source.plan && source.plan->may_fail),
            "a call was refused");
    if (error)
        return NULL;
    *held = (struct held){event.future, source, .is_announced = event.future->finished};
    held->future->watchers++;
    program.count++;
    return held;
}

static struct held *pick(void)
{
    size_t recent = program.count < 6 || draw(8) == 0 ? program.count : 6;
    struct held *held = recent ? &program.futures[program.count - 1 - draw(recent)] : NULL;

    return held && held->future && held->source.plan ? held : NULL;
}

static void submit_plan(struct plan *plan, const struct shape *shape)
{
    cluster_future_t *inputs[MOST_INPUTS];

    for (uint64_t tries = draw(MOST_INPUTS + 1); tries; tries--) {
        const struct held *held = pick();

        if (held) {
            inputs[plan->input_count] = held->future;
            plan->inputs[plan->input_count++] = held->source;
        }
    }
    note("plan %zu is submitted, of kind %u", plan->index, plan->call.kind);

    struct held *held = submit((struct request){plan->call, shape, "m:f", plan_argument(plan), NULL,
                                                inputs, plan->input_count},
                               (struct source){plan, 0});
    for (size_t i = 0; held && plan->call.outputs > 1 && i < plan->call.outputs; i++) {
        if (draw(4))
            submit((struct request){{.kind = CALL_OUTPUT, .outputs = 1, .output = i},
                                    .inputs = &held->future,
                                    .input_count = 1},
                   (struct source){plan, i});
    }
}

static void submit_task(void)
{
    static struct shape shape;
    bool is_odd = draw(program.variety) == 0;
    struct plan *plan = plan_new(CALL_TASK, (enum sim_function)draw(is_odd ? CONSTRUCTOR : LONG));

    memcpy(&shape, &default_shape, shape_size(&default_shape));
    plan->levels = plan->call.function == PARENT ? 1 + (unsigned)draw(3) : 0;
    plan->forwards = plan->levels && draw(3) == 0;
    plan->call.flags = !plan->levels && draw(program.pure_odds) ? CALL_PURE : 0;
    if (is_odd) {
        plan->call.priority = draw(2) ? 0 : (int32_t)draw(7) - 3;
        plan->call.outputs = draw(2) ? 1 : MOST_OUTPUTS;
        plan->call.retries = draw(8) ? plan->call.retries : 0;
        plan->fails = draw(20) == 0;
        shape.spread = draw(10) == 0;
        shape.needs.items->units = draw(6) ? UNITS : UNITS / 2;
        if (!shape.spread && draw(6) == 0)
            memcpy(shape.node, world.nodes[world.node_count - 1].name, NAME_SIZE);
        plan->call.timeout = draw(20) ? 0 : (float)draw_ns(2 * plan->duration) / NS_PER_SECOND;
        plan->abandons = !plan->call.flags && draw(40) == 0;
        plan->may_fail = plan->fails || plan->abandons || plan->call.timeout > 0 ||
                         (world.weather != CALM && (shape.node[0] || !plan->call.retries));
    }
    submit_plan(plan, &shape);
}

/* A deep queue is what leads to wide leases, long pipelines and requests for nodes. */
static void submit_many(void)
{
    for (uint64_t count = draw(200); count && program.count < MOST_FUTURES / 4; count--) {
        struct plan *plan = plan_new(CALL_TASK, SHORT);

        plan->call.priority = count % 2 ? (int32_t)draw(50) : 0;
        plan->duration *= 100;
        submit((struct request){plan->call, &default_shape, .arg = plan_argument(plan)},
               (struct source){plan, 0});
    }
}

static void put(void)
{
    struct plan *plan = plan_new(CALL_PUT, LONG);

    submit((struct request){plan->call,
                            .arg = token_blob(token_of(record_run(plan, NULL), 0), plan->sizes[0])},
           (struct source){plan, 0});
}

/* It needs no CPU, or it could leave none for the tasks. */
static void use_actor(void)
{
    static const struct shape shape;
    bool exists = program.actor != 0;
    struct plan *plan = plan_new(exists ? CALL_METHOD : CALL_CREATE, exists ? METHOD : CONSTRUCTOR);

    program.actor = plan->call.actor = MAX_FUNCTIONS + CONSTRUCTOR;
    plan->call.restarts = 20;
    plan->call.retries = draw(2) ? plan->call.retries : 0;
    plan->may_fail = world.weather != CALM && !plan->call.retries;
    if (exists) {
        plan->may_fail |= program.actor_may_die;
        submit_plan(plan, &shape);
        return;
    }

    const struct held *input = pick();
    if (input)
        plan->inputs[plan->input_count++] = input->source;
    plan->call.restarts = draw(3) ? plan->call.restarts : 0;
    program.actor_may_die = input || !plan->call.restarts;
    submit((struct request){plan->call, &shape, NULL, plan_argument(plan), NULL,
                            input ? &input->future : NULL, plan->input_count},
           (struct source){0});
}

static void release(struct held *held)
{
    cluster_future_t *future = held->future;

    held->future = NULL;
    if (future && future->fetched)
        (void)raise_event(&(struct event){EVENT_RELEASE, .future = future->fetched});
    if (future)
        (void)raise_event(&(struct event){EVENT_RELEASE, .future = future});
}

static void fetch(cluster_future_t *future)
{
    struct request request = {
        .call = {.kind = CALL_FETCH, .outputs = 1}, .inputs = &future, .input_count = 1};
    struct event event = {EVENT_SUBMIT, .request = &request};

    if (raise_event(&event) == 0)
        future->fetched = event.future;
}

/* Goes as far as it can toward reading the future, and returns whether it has. */
static bool try_to_read(struct held *held)
{
    cluster_future_t *future = held->future;

    if (!future || held->is_read)
        return true;
    if (future->finished && future->is_stored && !future->fetched && !program.is_finalizing)
        fetch(future);

    const cluster_future_t *part = future->fetched ? future->fetched : future;
    if (!part->finished || (part->is_stored && !program.is_finalizing))
        return false;
    if (part->code)
        note("a future fails: %s", future_message(part));
    require(held->is_announced, "a future has finished, and nobody was told");
    require(!future->code || may_fail(held) ||
                (program.is_finalizing && future->code == CLUSTER_ECANCELED) ||
                (program.is_finalizing && future->code == CLUSTER_EINPUT),
            "a task has failed for no reason");
    require(future->code || world.weather == HARSH ||
                (!part->code && (!part->is_stored || held->source.plan->call.kind == CALL_PUT)),
            "a result has been lost");
    if (!part->code && !part->is_stored && held->source.plan)
        see(held->source, token_in(part->value));
    return held->is_read = true;
}

static void await_close(void *unused)
{
    if (!sched_is_closed(world.sched)) {
        after(NS_PER_SECOND, await_close, unused);
        return;
    }
    for (size_t i = 0; i < program.count; i++) {
        require(try_to_read(&program.futures[i]),
                "a future is unfinished after cluster_finalize()");
        release(&program.futures[i]);
    }
    require(!world.unfinished, "progress never counts a task as finished");
    program.is_done = true;
}

static void finalize(void *unused)
{
    note("the program finalizes");
    program.is_finalizing = true;
    (void)raise_event(&(struct event){.kind = EVENT_FINALIZE});
    after(NS_PER_MS, await_close, unused);
}

/* Tasks that were released may still be running, so it looks again until nothing changes. */
static void check_nothing_is_left(void *unused)
{
    static size_t last_work;
    bool is_busy = last_work != world.plan_count + world.last_run;

    last_work = world.plan_count + world.last_run;
    if (is_busy) {
        after(QUIET_NS, check_nothing_is_left, unused);
        return;
    }
    last_work = 0;
    require(!world.activity[ACTIVITY_QUEUED] && !world.activity[ACTIVITY_PARKED],
            "a deadlock: a released task never ran");
    require(!segments_held() && !python_objects_held(),
            "nothing is needed, and a store still holds something");
    require(!world.on_ray || !world.workers || world.orphans_made,
            "an idle driver still holds a lease");
    for (size_t i = 1; i < world.node_count; i++)
        require(!stores_running_on(&world.nodes[i]) || world.orphans_made ||
                    (!world.can_shrink && !world.nodes[i].is_draining),
                "an empty store keeps its node from leaving");
    finalize(NULL);
}

static void read_all(void *unused)
{
    struct call end = {.kind = draw(2) ? CALL_DESTROY : CALL_KILL,
                       .function = CONSTRUCTOR,
                       .outputs = 1,
                       .actor = MAX_FUNCTIONS + CONSTRUCTOR};
    bool has_all = true;

    for (size_t i = 0; i < program.count; i++)
        has_all &= try_to_read(&program.futures[i]);
    if (has_all && program.actor) {
        world.allocation_odds = 0; /* or the actor might never be destroyed */

        struct held *held = submit((struct request){.call = end}, (struct source){0});

        program.actor = 0;
        if (held)
            held->may_fail = world.weather != CALM || program.actor_may_die;
        has_all = false;
    }
    if (!has_all) {
        after(draw_ns(20 * NS_PER_SECOND), read_all, unused);
        return;
    }
    for (size_t i = 0; i < program.count; i++)
        release(&program.futures[i]);
    check_nothing_is_left(NULL);
}

static void use_future(struct held *held)
{
    uint64_t choice = draw(20);

    if (choice == 0 && draw(program.variety) == 0) {
        held->source.plan->may_fail = true;
        for (size_t i = 0; i < world.plan_count; i++)
            world.plans[i]->is_checked = false;
        (void)raise_event(&(struct event){EVENT_CANCEL, .future = held->future});
    } else if (choice < program.reads_in_20) {
        held->future->is_wanted = true;
        (void)try_to_read(held);
    } else {
        release(held);
    }
}

static void step(void *unused)
{
    struct held *held = pick();
    uint64_t choice = draw(UINT64_C(8) * program.variety);

    if (choice == 0)
        put();
    else if (choice <= 2)
        use_actor();
    else if (choice == 3 && world.on_ray)
        submit_plan(plan_new(CALL_PYTHON, LONG), &default_shape);
    else if (held && draw(3) == 0)
        use_future(held);
    else
        submit_task();
    if (draw(400) == 0)
        submit_many();

    if (--program.steps_left)
        after(draw(30) ? draw_ns(100 * NS_PER_US) : draw_ns(8 * NS_PER_SECOND), step, unused);
    else
        after(draw_ns(60 * NS_PER_SECOND), draw(3) ? read_all : finalize, unused);
}

void program_start(void)
{
    program.count = program.actor = 0;
    program.is_finalizing = program.is_done = false;
    program.steps_left = 1 + draw(300);
    program.pure_odds = 1 + (unsigned)draw(3) * (unsigned)draw(10);
    program.variety = 2 << draw(5);
    program.reads_in_20 = draw(3) ? 4 : 20; /* one that reads everything is read ahead of */
    after(0, step, NULL);
}

/* Tasks' plans, and the tokens that stand for their results. */
#include "world.h"

#include <stdlib.h>

static uint64_t draw_size(enum sim_function function)
{
    if (function == TINY || function == SHORT)
        return draw(40) ? sizeof(uint64_t) : LARGE_VALUE;
    if (function == SHORT_LARGE)
        return draw(40) ? 1 << 18 : sizeof(uint64_t);
    return draw(2) ? sizeof(uint64_t) : (16 << 10) + draw(1 << 20);
}

struct plan *plan_new(enum call_kind kind, enum sim_function function)
{
    static const int64_t longest[FUNCTIONS] = {
        [TINY] = 2 * NS_PER_US,     [SHORT] = 400 * NS_PER_US, [SHORT_LARGE] = 400 * NS_PER_US,
        [LONG] = 5 * NS_PER_SECOND, [PARENT] = NS_PER_MS,      [CONSTRUCTOR] = NS_PER_MS,
        [METHOD] = 4 * NS_PER_MS};
    struct plan *plan = keep(sizeof *plan);

    if (world.plan_count == MOST_PLANS)
        abort();
    plan->index = world.plan_count;
    world.plans[world.plan_count++] = plan;
    plan->call = (struct call){.kind = kind, .function = function, .retries = 20, .outputs = 1};
    plan->duration = draw_ns(draw(100) ? longest[function] : 20 * NS_PER_MS);
    for (size_t i = 0; i < MOST_OUTPUTS; i++)
        plan->sizes[i] = draw_size(function);
    return plan;
}

struct blob *plan_argument(const struct plan *plan)
{
    return token_blob(plan->index, sizeof(uint64_t));
}

struct plan *plan_of(const struct blob *argument)
{
    return world.plans[token_in(argument)];
}

struct run_record *record_run(struct plan *plan, const uint64_t *inputs)
{
    struct run_record *run = plan->call.flags & CALL_PURE ? plan->runs : NULL;

    while (run && memcmp(run->inputs, inputs, plan->input_count * sizeof *inputs) != 0)
        run = run->next;
    if (run)
        return run;
    run = keep(sizeof *run);
    *run = (struct run_record){plan->runs, ++world.last_run, {0}, NULL};
    if (plan->input_count)
        memcpy(run->inputs, inputs, plan->input_count * sizeof *inputs);
    return plan->runs = run;
}

uint64_t token_of(const struct run_record *run, size_t output)
{
    return run->number * MOST_OUTPUTS + output;
}

struct blob *token_blob(uint64_t token, uint64_t size)
{
    struct blob *blob = blob_new(size);

    if (!blob)
        abort();
    memcpy(blob->bytes, &token, sizeof token);
    return blob;
}

uint64_t token_in(const struct blob *blob)
{
    uint64_t token = 0;

    if (blob_size(blob) >= sizeof token)
        memcpy(&token, blob->bytes, sizeof token);
    return token;
}

static struct run_record *run_behind(struct source source, uint64_t token)
{
    struct run_record *run = source.plan->runs;

    while (run && (run->result_of && source.output == 0
                       ? !run_behind((struct source){run->result_of, 0}, token)
                       : token_of(run, source.output) != token))
        run = run->next;
    return run;
}

void check_input(struct source source, uint64_t token)
{
    if (!run_behind(source, token))
        note("output %zu of plan %zu is %llu", source.output, source.plan->index,
             (unsigned long long)token);
    require(run_behind(source, token), "a value is not one that its task has made");
}

void see(struct source source, uint64_t token)
{
    struct plan *plan = source.plan;
    struct run_record *run = run_behind(source, token);

    check_input(source, token);
    require(!plan->seen || plan->seen == run, "two runs of one task have both been seen");
    if (!run || plan->seen)
        return;
    plan->seen = run;
    for (size_t i = 0; i < plan->input_count; i++)
        see(plan->inputs[i], run->inputs[i]);
}

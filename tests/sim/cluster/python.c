/* Python calls, which Ray runs by itself, and the large results that it keeps for a while. */
#include "world.h"

struct python_input {
    uint64_t object, token;
    struct place place;
};

struct python_call {
    struct python_call *next;
    uint64_t id, token;
    struct plan *plan;
    struct python_input inputs[MOST_INPUTS];
    struct sim_node *node; /* that has its large result */
    bool is_cancelled;
};

struct python_state {
    struct python_call *calls;
    struct python_input inputs[MOST_INPUTS];
    size_t input_count;
};

/* An order about a result, which holds on to that as a Ray task would. */
struct errand {
    struct order order;
    struct sim_node *node;
    uint64_t token, size;
};

static struct python_call *find_call(uint64_t id)
{
    struct python_call *call = world.python ? world.python->calls : NULL;

    while (call && call->id != id)
        call = call->next;
    return call;
}

size_t python_objects_held(void)
{
    size_t count = 0;

    for (const struct python_call *call = world.python ? world.python->calls : NULL; call;
         call = call->next)
        count += call->node != NULL;
    return count;
}

bool python_uses(const struct sim_node *node)
{
    for (const struct python_call *call = world.python ? world.python->calls : NULL; call;
         call = call->next) {
        if (call->node == node)
            return true;
    }
    return false;
}

static void finish(void *subject)
{
    struct python_call *call = subject;
    struct plan *plan = call->plan;
    struct sim_node *node = &world.nodes[draw(world.node_count)];
    struct event event = {EVENT_PYTHON_DONE, .id = call->id};
    uint64_t tokens[MOST_INPUTS];

    if (call->is_cancelled || sched_is_closed(world.sched))
        return;
    for (size_t i = 0; i < plan->input_count; i++) {
        tokens[i] = call->inputs[i].token;
        if (call->inputs[i].place.size && !memory_read(&call->inputs[i].place, &tokens[i]))
            event.code = PYTHON_LACKS_INPUT;
        else
            check_input(plan->inputs[i], tokens[i]);
    }
    if (!event.code) {
        call->token = token_of(record_run(plan, tokens), 0);
        event.size = plan->sizes[0] >= LARGE_VALUE ? plan->sizes[0] : 0;
        event.blob = event.size ? NULL : token_blob(call->token, plan->sizes[0]);
        call->node = !event.size ? NULL : node->is_dead ? world.nodes : node;
        event.text = call->node ? call->node->name : NULL;
    }
    (void)raise_event(&event);
    blob_drop(event.blob);
}

static void run_errand(void *subject)
{
    const struct errand *errand = subject;
    int code = errand->node->is_dead ? CLUSTER_ECLUSTER : 0;

    if (errand->order.kind == ORDER_PYTHON_STORE) {
        (void)memory_write(&errand->order.place, code ? 0 : errand->token);
        store_say_copied(errand->order.id, errand->order.object, code);
        return;
    }

    struct blob *bytes = token_blob(errand->token, errand->size);
    (void)raise_event(
        &(struct event){EVENT_PYTHON_READ, code, .id = errand->order.object, .blob = bytes});
    blob_drop(bytes);
}

static void start(struct python_state *state, const struct order *order)
{
    struct python_call *call = keep(sizeof *call);

    *call =
        (struct python_call){.next = state->calls, .id = order->id, .plan = plan_of(order->blob)};
    memcpy(call->inputs, state->inputs, sizeof call->inputs);
    state->input_count = 0;
    state->calls = call;
    after(draw_ns(NS_PER_SECOND), finish, call);
}

void python_order(const struct order *order)
{
    struct python_state *state = world.python = world.python ? world.python : keep(sizeof *state);
    struct python_call *maker = find_call(order->object);
    bool needs_maker = order->kind == ORDER_PYTHON_STORE || order->kind == ORDER_PYTHON_READ ||
                       (order->kind == ORDER_PYTHON_INPUT && order->object && !order->id);

    require(!needs_maker || (maker && maker->node),
            "an order names a result that Ray was told to forget");
    if (world.broken)
        return;
    if (order->kind == ORDER_PYTHON_INPUT) {
        state->inputs[state->input_count++] = (struct python_input){
            order->object, needs_maker && maker ? maker->token : token_in(order->blob),
            order->place};
    } else if (order->kind == ORDER_PYTHON_CALL) {
        start(state, order);
    } else if (order->kind == ORDER_PYTHON_CANCEL) {
        find_call(order->id)->is_cancelled = true;
    } else if (maker && order->kind == ORDER_PYTHON_FORGET) {
        maker->node = NULL;
    } else if (maker) {
        struct errand *errand = keep(sizeof *errand);

        *errand = (struct errand){*order, maker->node, maker->token, maker->plan->sizes[0]};
        after(draw_ns(50 * NS_PER_MS), run_errand, errand);
    }
}

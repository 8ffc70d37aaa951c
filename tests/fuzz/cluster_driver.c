/*
 * The scheduler, whose workers say anything in any order. The input is a script: each step picks a
 * worker and a frame, or ends that worker. Whatever they said, every future must finish once no
 * more workers can be had.
 */
#include "cluster_fuzz.h"

#include "cluster/registry.h"
#include "cluster/sched/sched.h"

enum {
    WORKERS = 4,
    TASKS = 6,
    MOST_ORDERS = 64,
    ROUNDS = 32 /* far more than a pool tries before it fails its queue */
};

struct script {
    const uint8_t *data;
    size_t left;
};

struct worker {
    struct peer *peer;
    bool is_hung_up;
};

static struct world {
    struct sched *sched;
    int64_t now;
    struct worker workers[WORKERS], store;
    struct order orders[MOST_ORDERS];
    size_t order_count;
    struct place granted; /* the last room that any worker was given */
} world;

static int tell(struct event *event)
{
    event->now = world.now;
    return sched_step(world.sched, event);
}

static void send_frame(void *connection, enum frame_kind kind, const void *body, size_t size,
                       struct blob *payload)
{
    (void)connection, (void)payload;
    if (kind == FRAME_REPLY && size == sizeof(struct answer))
        world.granted = ((const struct answer *)body)->place;
}

static void hang_up(void *worker, const char *reason)
{
    (void)reason;
    ((struct worker *)worker)->is_hung_up = true;
}

static void take_order(void *context, const struct order *order)
{
    (void)context;
    require(world.order_count < MOST_ORDERS);
    if (order->kind == ORDER_ACQUIRE || order->kind == ORDER_ADD_WORKER ||
        order->kind == ORDER_START_STORE || order->kind == ORDER_ADD_SEGMENT)
        world.orders[world.order_count++] = *order;
}

static void finished(const cluster_future_t *future)
{
    (void)future;
}

static void count(uint32_t function, enum activity_count which, int64_t change)
{
    (void)function, (void)which, (void)change;
}

static void end_worker(struct worker *worker)
{
    struct peer *peer = worker->peer;

    *worker = (struct worker){0};
    if (peer)
        require(tell(&(struct event){EVENT_WORKER_GONE, .peer = peer}) == 0);
}

/* What has been given up since is refused, which is no matter. */
static void carry_out(const struct order *order, bool gives_workers)
{
    struct worker *worker = world.workers;
    struct ready ready = {0};
    struct event came = {EVENT_WORKER_CAME, .id = order->id, .text = "n1"};

    while (worker < world.workers + WORKERS && worker->peer)
        worker++;
    came.connection = worker;
    if (order->kind == ORDER_START_STORE) {
        (void)tell(&(struct event){EVENT_STORE_CAME, .id = order->id, .connection = &world.store});
        (void)tell(&(struct event){
            EVENT_STORE_SAID, .id = order->id,
            .frame = &(struct frame){FRAME_READY, sizeof ready, (char *)&ready, 0, NULL}});
    } else if (order->kind == ORDER_ADD_SEGMENT) {
        (void)tell(
            &(struct event){EVENT_SEGMENT, .id = order->id, .segment = &order->place.segment});
    } else if (!gives_workers || worker == world.workers + WORKERS) {
        (void)tell(&(struct event){EVENT_LEASE_ENDED, .id = order->id, .text = "refused"});
    } else if (tell(&came) == 0) {
        worker->peer = came.peer;
    }
}

static void advance(int64_t ns, bool gives_workers)
{
    world.now += ns;
    sched_flush(world.sched);
    if (sched_deadline(world.sched) <= world.now)
        require(tell(&(struct event){.kind = EVENT_TICK}) == 0);
    while (world.order_count) {
        struct order order = world.orders[--world.order_count];

        carry_out(&order, gives_workers);
    }
    for (size_t i = 0; i < WORKERS; i++) {
        if (world.workers[i].is_hung_up || !gives_workers)
            end_worker(&world.workers[i]);
    }
    sched_flush(world.sched);
    require(!sched_check(world.sched));
}

static uint8_t next(struct script *script)
{
    if (script->left == 0)
        return 0;
    script->left--;
    return *script->data++;
}

union body {
    uint64_t handle;
    struct ready ready;
    struct outcome outcome;
    struct death death;
    struct reservation reservation;
    struct input output;
    struct {
        struct nested_call nested;
        struct shape shape;
    };
};

/* Bodies are well formed, with small numbers in them. Returns the size. */
static size_t compose(uint32_t kind, struct script *script, union body *body)
{
    uint64_t number = next(script);
    uint8_t call = next(script), rest = next(script);
    struct place place = {world.granted.segment, world.granted.offset + footprint(1) * (rest / 64),
                          call % 2 * 100UL};

    switch (kind) {
    case FRAME_READY:
        body->ready = (struct ready){.fingerprint = registry_fingerprint()};
        return sizeof body->ready;
    case FRAME_RESULT:
        body->outcome = (struct outcome){number, 0, -(call % 2), 0, rest};
        return sizeof body->outcome;
    case FRAME_DIED:
        body->death = (struct death){number, rest, call, rest % 4, rest / 4 % 4, 0, 0};
        return sizeof body->death;
    case FRAME_RESERVE:
        body->reservation =
            (struct reservation){number, footprint(call), footprint(call + rest * 8UL)};
        return sizeof body->reservation;
    case FRAME_OUTPUT:
        body->output = (struct input){number, place};
        return sizeof body->output;
    case FRAME_REQUEST:
        body->nested = (struct nested_call){number,
                                            {call % 16,
                                             rest / 32 % 2,
                                             call / 16,
                                             rest % 2,
                                             rest / 2 % 2,
                                             0,
                                             1 + rest / 128,
                                             {rest / 4 % 4 * MAX_FUNCTIONS + 1},
                                             0,
                                             0,
                                             0},
                                            .place = place};
        body->shape = default_shape;
        body->shape.spread = rest / 16 % 2;
        return sizeof body->nested + shape_size(&body->shape);
    default:
        body->handle = number;
        return sizeof number;
    }
}

static void say(struct worker *worker, uint32_t kind, struct script *script)
{
    static union body body;
    struct frame frame = {kind, compose(kind, script, &body), (const char *)&body, 0, NULL};
    size_t spoiled = (size_t)next(script) * 3;

    if (spoiled && spoiled < frame.body_size)
        ((uint8_t *)&body)[spoiled - next(script) % 3] = next(script);
    if (worker->peer &&
        (tell(&(struct event){EVENT_WORKER_SAID, .frame = &frame, .peer = worker->peer}) ||
         kind == FRAME_DIED))
        end_worker(worker);
}

static void observe(void *context, const struct observation *seen)
{
    (void)context;
    require(seen->start <= seen->end);
}

static void start(cluster_future_t **futures)
{
    static const struct effects effects = {send_frame, hang_up, take_order, finished, count};
    static const struct node node = {"n1",
                                     {2, {{"CPU", 2L * UNITS}, {STORE_RESOURCE, 4096L * UNITS}}}};
    struct event nodes = {EVENT_NODES, .text = "n1", .outlook = &(struct outlook){0}};

    register_functions();
    world = (struct world){.now = 1};
    require(sched_new(&(struct sched_config){.effects = &effects, .observe = observe},
                      &world.sched) == 0);
    require(blob_from_user(&node, sizeof node, &nodes.blob) == 0 && tell(&nodes) == 0);
    blob_drop(nodes.blob);
    for (size_t i = 0; i < TASKS; i++) {
        struct request request = {
            {.flags = i % 2, .retries = 1, .outputs = i % 4 ? 2 : 1, .items = i % 4 ? 0 : 3},
            &default_shape,
            .inputs = &futures[i / 2],
            .input_count = i > 2};
        struct event event = {EVENT_SUBMIT, .request = &request};

        require(tell(&event) == 0);
        futures[i] = event.future;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct script script = {data, size};
    cluster_future_t *futures[TASKS];

    start(futures);
    while (script.left) {
        uint8_t step = next(&script), kind = step / WORKERS;

        advance(NS_PER_MS, true);
        if (kind == 0)
            end_worker(&world.workers[step % WORKERS]);
        else if (kind >= 32)
            require(tell(&(struct event){EVENT_CANCEL, .future = futures[kind % TASKS]}) == 0);
        else
            say(&world.workers[step % WORKERS], kind, &script);
    }

    /* Before closing, which cancels whatever is left and so would hide a task that is stuck. */
    for (int round = 0; round < ROUNDS; round++)
        advance(NS_PER_SECOND, false);
    for (size_t i = 0; i < TASKS; i++) {
        require(futures[i]->finished);
        require(tell(&(struct event){EVENT_RELEASE, .future = futures[i]}) == 0);
    }
    require(tell(&(struct event){.kind = EVENT_FINALIZE}) == 0);
    for (int round = 0; round < ROUNDS && !sched_is_closed(world.sched); round++)
        advance(100 * NS_PER_SECOND, false);
    require(sched_is_closed(world.sched));
    sched_free(world.sched);
    return 0;
}

/* One seed's run: time, chance, memory, and the checks after each step and at the end. */
#include "world.h"

#include <stdarg.h>
#include <stdlib.h>

#define LONGEST_RUN_NS (7200 * NS_PER_SECOND)

enum {
    MOST_STEPS = 2000000
};

struct happening {
    int64_t time;
    uint64_t order;
    void (*happen)(void *subject);
    void *subject;
};

struct kept {
    struct kept *next;
    max_align_t bytes[];
};

struct sim_world world;
static struct {
    struct happening *heap;
    size_t count, capacity;
    uint64_t last_order;
} agenda;
static struct kept *kept;
static long allocations; /* that the library has made and not freed */

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size), *__wrap_realloc(void *memory, size_t size);
void __real_free(void *memory), __wrap_free(void *memory);

static bool is_refused(bool is_new)
{
    bool refused = world.is_in_core && world.allocation_odds && draw(world.allocation_odds) == 0;

    allocations += is_new && !refused;
    return refused;
}

void *__wrap_malloc(size_t size)
{
    return is_refused(true) ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return is_refused(true) ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size)
{
    return is_refused(!memory) ? NULL : __real_realloc(memory, size);
}

void __wrap_free(void *memory)
{
    allocations -= memory != NULL;
    __real_free(memory);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

void *keep(size_t size)
{
    struct kept *block = __real_calloc(1, sizeof *block + size);

    if (!block)
        abort();
    block->next = kept;
    kept = block;
    return block->bytes;
}

/* SplitMix64. */
uint64_t draw(uint64_t below)
{
    uint64_t bits = world.random += UINT64_C(0x9e3779b97f4a7c15);

    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return (bits ^ bits >> 31) % below;
}

/* Each order of magnitude below `most` is about as likely, down to a thousandth. */
int64_t draw_ns(int64_t most)
{
    int64_t limit = most >> draw(10);

    return 1 + (int64_t)draw((uint64_t)limit + 1);
}

static void observe(void *context, const struct observation *seen)
{
    (void)context;
    world.unfinished += (seen->kind == OBSERVED_ADMITTED) - (seen->kind == OBSERVED_FINISHED);
    require(world.unfinished >= 0, "progress counts a task twice");
    require(seen->kind < OBSERVED_RUN || (seen->name && seen->start <= seen->end),
            "the trace has an event that ends before it starts");
}

void note(const char *format, ...)
{
    va_list arguments;

    if (!world.trace)
        return;
    va_start(arguments, format);
    if (fprintf(world.trace, "%12.6f ", (double)world.now / 1e9) < 0 ||
        vfprintf(world.trace, format, arguments) < 0 || fputc('\n', world.trace) == EOF)
        abort();
    va_end(arguments);
}

void report(const char *broken)
{
    note("BROKEN: %s", broken);
    world.broken = world.broken ? world.broken : broken;
}

static bool is_sooner(const struct happening *a, const struct happening *b)
{
    return a->time != b->time ? a->time < b->time : a->order < b->order;
}

void after(int64_t delay, void (*happen)(void *subject), void *subject)
{
    struct happening added = {world.now + delay, ++agenda.last_order, happen, subject};
    size_t at = agenda.count++;

    if (at == agenda.capacity) {
        agenda.capacity = 2 * at + 64;
        if (!(agenda.heap = __real_realloc(agenda.heap, agenda.capacity * sizeof added)))
            abort();
    }
    for (; at && is_sooner(&added, &agenda.heap[(at - 1) / 2]); at = (at - 1) / 2)
        agenda.heap[at] = agenda.heap[(at - 1) / 2];
    agenda.heap[at] = added;
}

static struct happening take_next(void)
{
    struct happening *heap = agenda.heap, first = heap[0], last = heap[--agenda.count];
    size_t at = 0;

    for (size_t child; (child = 2 * at + 1) < agenda.count; at = child) {
        child += child + 1 < agenda.count && is_sooner(&heap[child + 1], &heap[child]);
        if (!is_sooner(&heap[child], &last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

int raise_event(struct event *event)
{
    event->now = world.now;
    world.is_in_core = true;

    int error = sched_step(world.sched, event);
    world.is_in_core = false;
    return error;
}

static void tick(void *unused)
{
    (void)unused;
    if (world.now < world.tick_at || sched_is_closed(world.sched))
        return;
    world.tick_at = NEVER;
    note("tick");
    require(raise_event(&(struct event){.kind = EVENT_TICK}) == 0, "a tick failed");
}

static void flush(void)
{
    world.is_in_core = true;
    sched_flush(world.sched);
    world.is_in_core = false;

    const char *broken = sched_check(world.sched);
    int64_t deadline = sched_deadline(world.sched);
    require(!broken, broken);
    if (deadline == NEVER)
        return;
    deadline = (deadline > world.now ? deadline : world.now) + 1000;
    if (deadline < world.tick_at) {
        world.tick_at = deadline;
        after(deadline - world.now, tick, NULL);
    }
}

static void build_cluster(void)
{
    world.weather = (enum weather)draw(3);
    world.on_ray = draw(4) != 0;
    world.can_shrink = world.on_ray && draw(3) == 0;
    world.node_count = world.on_ray ? 2 + draw(MOST_NODES - 1) : 1;
    for (size_t i = 0; i < world.node_count; i++) {
        struct sim_node *node = &world.nodes[i];

        (void)snprintf(node->name, sizeof node->name, "n%zu", i);
        node->cpus = i == 0 && world.node_count > 3 && draw(2) ? 0 : draw(8) ? 2 + (int)draw(2) : 8;
        node->free_units = (int64_t)node->cpus * UNITS;
        node->store_size = (UINT64_C(1) << 20) << draw(8);
        node->disk_left = world.weather == HARSH && draw(4) == 0 ? draw(8 << 20) : UINT64_MAX / 2;
        node->is_listed = true;
        node->is_firewalled = world.on_ray && world.weather != CALM && draw(8) == 0;
    }
}

/* As in the driver's loop, several events may come before a flush. */
static void run(void)
{
    while (agenda.count && !world.broken) {
        struct happening next = take_next();

        world.now = next.time;
        next.happen(next.subject);
        faults_step();
        if (!agenda.count || agenda.heap[0].time > world.now + 100 * NS_PER_US || draw(2))
            flush();
        require(++world.steps < MOST_STEPS && world.now < LONGEST_RUN_NS, "it never comes to rest");
    }
    require(program_is_done(), "a deadlock: nothing more will happen, and the program still waits");
    require(sched_is_closed(world.sched), "it has not closed");
    for (size_t i = 0; i < ACTIVITY_COUNTS; i++)
        require(world.activity[i] == 0, "`sray top` would still show tasks that wait");
}

void run_seed(uint64_t seed, FILE *trace)
{
    world =
        (struct sim_world){.random = seed, .now = NS_PER_SECOND, .tick_at = NEVER, .trace = trace};
    agenda.count = 0;
    allocations = 0;
    build_cluster();
    note("weather %d, %zu nodes, Ray %d", world.weather, world.node_count, world.on_ray);
    if (sched_new(&(struct sched_config){&effects, NULL, NULL, world.on_ray, observe},
                  &world.sched))
        abort();
    ray_announce_nodes(NULL);
    program_start();
    faults_start();
    run();
    if (!world.broken)
        sched_free(world.sched);
    blob_free_spare();
    require(allocations == 0, "memory has leaked");
    for (struct kept *block; (block = kept); __real_free(block))
        kept = block->next;
}

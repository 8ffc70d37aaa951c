/* Chance, and the heap of what happens next. */
#include <stdlib.h>

#include "world.h"

struct entry {
    int64_t time;
    uint64_t serial; /* breaks ties */
    struct process *process;
    unsigned kills;
    callback *call;
    void *context;
};

static struct schedule {
    struct entry *heap;
    size_t count, capacity;
    uint64_t serial;
} schedule;

/* SplitMix64, so that a seed means the same with any libc. */
int64_t draw(int64_t low, int64_t high)
{
    uint64_t bits = world.random += UINT64_C(0x9e3779b97f4a7c15);

    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return low + (int64_t)((bits ^ bits >> 31) % (uint64_t)(high - low + 1));
}

/* Short ones are the most likely, because races need them. */
int64_t draw_delay(int64_t longest)
{
    return draw(0, longest >> draw(0, 8));
}

bool one_in(int64_t count)
{
    return draw(1, count) == 1;
}

static bool is_before(const struct entry *first, const struct entry *second)
{
    return first->time != second->time ? first->time < second->time
                                       : first->serial < second->serial;
}

static void push(struct entry entry)
{
    size_t place = schedule.count++;

    if (place == schedule.capacity) {
        schedule.capacity = 2 * place + 64;
        schedule.heap = reallocate(schedule.heap, schedule.capacity, sizeof(entry));
    }
    for (; place > 0 && is_before(&entry, &schedule.heap[(place - 1) / 2]); place = (place - 1) / 2)
        schedule.heap[place] = schedule.heap[(place - 1) / 2];
    schedule.heap[place] = entry;
}

static struct entry pop(void)
{
    struct entry *heap = schedule.heap, first = heap[0], last = heap[--schedule.count];
    size_t place = 0;

    for (size_t child; (child = 2 * place + 1) < schedule.count; place = child) {
        child += child + 1 < schedule.count && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &last))
            break;
        heap[place] = heap[child];
    }
    heap[place] = last;
    return first;
}

void after(int64_t delay, struct process *process, callback *call, void *context)
{
    if (!process || !process->is_dead) {
        push((struct entry){world.now + delay, schedule.serial++, process,
                            process ? process->kills : 0, call, context});
    }
}

/* False once an invariant is broken, or nothing more happens by `latest`. */
bool run_next(int64_t latest)
{
    if (world.broken)
        return false;
    if (schedule.count == 0 || schedule.heap[0].time > latest) {
        world.now = latest;
        return false;
    }
    struct entry entry = pop();

    world.now = entry.time;
    if (entry.process && entry.process->kills != entry.kills)
        return true;
    if (entry.process && entry.process->frozen_until > world.now) {
        entry.time = entry.process->frozen_until;
        push(entry);
    } else {
        entry.call(entry.context);
    }
    return true;
}

void schedule_clear(void)
{
    free(schedule.heap);
    schedule = (struct schedule){0};
}

void process_kill(struct process *process)
{
    process->kills++;
    process->is_dead = true;
}

void process_freeze(struct process *process, int64_t duration)
{
    if (process->frozen_until < world.now + duration)
        process->frozen_until = world.now + duration;
}

bool process_runs(const struct process *process)
{
    return !process->is_dead && process->frozen_until <= world.now;
}

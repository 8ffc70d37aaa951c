/* The time during which the job has run. A core asks for a tick every second, so a longer gap
 * between two events means that Slurm had suspended the job, and no deadline counts it. */
#ifndef SRAY_CORE_RUN_TIME_H
#define SRAY_CORE_RUN_TIME_H

#include <stdbool.h>
#include <stdint.h>

enum {
    TICK_MS = 1000,
    SUSPENDED_AFTER_MS = 3000
};

struct run_time {
    int64_t now;        /* above 0 once an event has come, so that a deadline of 0 is none */
    int64_t last_event; /* on the events' clock */
};

static inline void run_time_advance(struct run_time *time, int64_t event_time)
{
    int64_t gap = event_time - time->last_event;

    time->now += time->now == 0 || gap > SUSPENDED_AFTER_MS ? TICK_MS : gap;
    time->last_event = event_time;
}

static inline bool is_due(const struct run_time *time, int64_t deadline)
{
    return deadline != 0 && deadline <= time->now;
}

static inline int64_t sooner(int64_t deadline, int64_t other)
{
    return deadline == 0 || (other != 0 && other < deadline) ? other : deadline;
}

/* When to tick for a deadline, on the events' clock. */
static inline int64_t run_time_next_tick(const struct run_time *time, int64_t deadline)
{
    return time->last_event + sooner(deadline, time->now + TICK_MS) - time->now;
}

#endif

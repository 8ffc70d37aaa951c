/* What the C programs here share. Each prints lines of a system, a measure and a figure. */
#ifndef BENCH_WORK_H
#define BENCH_WORK_H

#include <math.h>
#include <stddef.h>
#include <time.h>

enum {
    MILLION = 1000000,
    LARGE = 100 * MILLION,
    LARGE_TRIPS = 5,
    TRIPS = 10000
};

static inline double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static inline void spin_for(double seconds)
{
    double end = now() + seconds;

    while (now() < end)
        continue;
}

/*
 * Task Bench's METG: the shortest task that keeps the CPUs half busy, in steps of 1.41.
 * `graph` runs that many tasks on each CPU, and returns the time that it took.
 */
static inline double shortest_efficient_us(double (*graph)(double seconds, size_t steps))
{
    for (int half_doublings = -4; half_doublings < 30; half_doublings++) {
        double us = pow(2, half_doublings / 2.0);
        size_t steps = (size_t)(2e5 / (us + 20)) + 10;

        if (graph(us / 1e6, steps) <= 2 * us / 1e6 * (double)steps)
            return us;
    }
    return INFINITY;
}

#endif

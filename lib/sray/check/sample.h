/* What the measurements send, how long they run, and how they are summed up. */
#ifndef SRAY_CHECK_SAMPLE_H
#define SRAY_CHECK_SAMPLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    STREAM_NS = 250 * 1000 * 1000
};

/* The median time of a burst of calls in nanoseconds, or -1 as soon as one fails. */
int64_t sample_round_trip(bool (*trip)(void *context), void *context);

/* The rate of a transfer that began at clock_ns() `start` and has just ended. At least 1. */
int64_t sample_mbps(int64_t bytes, int64_t start);

/* A pattern in which no two words are equal, and how many words differ from it. */
void sample_fill(uint64_t *words, size_t count, int64_t seed);
size_t sample_count_wrong(const uint64_t *words, size_t count, int64_t seed);

/* The upper median, or 0 of none. It sorts `values`. */
int64_t sample_median(int64_t *values, size_t count);

#endif

#include "check/sample.h"

#include <stdlib.h>

#include "util/clock.h"

enum {
    MIN_TRIPS = 5,
    MAX_TRIPS = 500,
    TRIPS_NS = 50 * 1000 * 1000,
};

int64_t sample_round_trip(bool (*trip)(void *context), void *context)
{
    int64_t times[MAX_TRIPS], deadline = clock_ns() + TRIPS_NS;
    size_t count = 0;

    while (count < MIN_TRIPS || (count < MAX_TRIPS && clock_ns() < deadline)) {
        int64_t start = clock_ns();

        if (!trip(context))
            return -1;
        times[count++] = clock_ns() - start;
    }
    return sample_median(times, count);
}

int64_t sample_mbps(int64_t bytes, int64_t start)
{
    int64_t mbps = bytes * 8 * 1000 / (clock_ns() - start + 1);

    return mbps > 0 ? mbps : 1;
}

static uint64_t pattern(int64_t seed, size_t word)
{
    return ((uint64_t)seed + word) * 0x9e3779b97f4a7c15; /* odd, so it maps no two to one */
}

void sample_fill(uint64_t *words, size_t count, int64_t seed)
{
    for (size_t i = 0; i < count; i++)
        words[i] = pattern(seed, i);
}

size_t sample_count_wrong(const uint64_t *words, size_t count, int64_t seed)
{
    size_t wrong = 0;

    for (size_t i = 0; i < count; i++)
        wrong += words[i] != pattern(seed, i);
    return wrong;
}

static int compare(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;

    return (a > b) - (a < b);
}

int64_t sample_median(int64_t *values, size_t count)
{
    qsort(values, count, sizeof(*values), compare);
    return count > 0 ? values[count / 2] : 0;
}

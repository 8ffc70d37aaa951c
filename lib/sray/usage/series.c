#include "usage/series.h"

#include "util/memory.h"

enum {
    FIRST_WIDTH_MS = 5000
};

struct series series_new(size_t size)
{
    return (struct series){size, FIRST_WIDTH_MS, allocate(size * sizeof(double))};
}

size_t series_reach(struct series *series, int64_t end)
{
    for (; end > series->width_ms * (int64_t)series->size; series->width_ms *= 2) {
        for (size_t i = 0; i < series->size; i++)
            series->sums[i] =
                2 * i < series->size ? series->sums[2 * i] + series->sums[2 * i + 1] : 0;
    }
    return (size_t)((end + series->width_ms - 1) / series->width_ms);
}

void series_add(struct series *series, int64_t from, int64_t to, double value)
{
    (void)series_reach(series, to);
    for (int64_t next; from < to; from = next) {
        int64_t bin = from / series->width_ms;

        next = (bin + 1) * series->width_ms < to ? (bin + 1) * series->width_ms : to;
        series->sums[bin] += value * (double)(next - from);
    }
}

double series_total(const struct series *series)
{
    double total = 0;

    for (size_t i = 0; i < series->size; i++)
        total += series->sums[i];
    return total;
}

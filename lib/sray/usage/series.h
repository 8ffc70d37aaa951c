/* A quantity over time, in a fixed number of bins that widen as time goes on. So a week takes no
 * more memory than an hour. */
#ifndef SRAY_USAGE_SERIES_H
#define SRAY_USAGE_SERIES_H

#include <stddef.h>
#include <stdint.h>

struct series {
    size_t size;
    int64_t width_ms;
    double *sums; /* of the value times its milliseconds; for the owner to free */
};

/* `size` must be even. Those of one size have the same bins once they have reached the same time.
 */
struct series series_new(size_t size);

/* The quantity had this value from one time to the other. */
void series_add(struct series *series, int64_t from, int64_t to, double value);

/* Makes room up to that time, and returns how many bins that takes. */
size_t series_reach(struct series *series, int64_t end);

double series_total(const struct series *series);

#endif

/* How much of a program's work is done. Maps count their items here, without the lock. */
#ifndef CLUSTER_PROGRESS_H
#define CLUSTER_PROGRESS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

struct progress {
    atomic_size_t total, finished;
    atomic_size_t failed, resumed; /* both are among the finished */
};

static inline void progress_add(struct progress *progress, size_t count, size_t resumed)
{
    progress->total += count;
    progress->finished += resumed;
    progress->resumed += resumed;
}

static inline void progress_finish(struct progress *progress, size_t count, bool failed)
{
    progress->finished += count;
    if (failed)
        progress->failed += count;
}

/* They will never run. */
static inline void progress_abandon(struct progress *progress, size_t count)
{
    progress->total -= count;
}

#endif

/* Runs work that can stall, such as writing to a shared file system, in a thread beside the loop.
 * Each queue runs one piece of work at a time, in order. */
#ifndef UTIL_BACKGROUND_H
#define UTIL_BACKGROUND_H

#include <pthread.h>

#include "util/loop.h"

/* It starts zeroed. */
struct background {
    STAILQ_HEAD(, background_work) queue; /* the first is running */
    struct watch finished;
    pthread_t thread;
};

/* `work` must not use the loop. `on_done` then runs in the loop. */
void background_add(struct background *background, loop_fn *work, loop_fn *on_done, void *context);

bool background_is_busy(const struct background *background);

#endif

/* build.mk compiles this file with no unwind tables. */
#include "cluster/worker/runtimes.h"

int call_guarded(cluster_fn function, cluster_task_t *task, const void *arg, size_t size)
{
    volatile int returned = function(task, arg, size); /* a tail call would leave no frame */

    return returned;
}

/* libcluster's scheduler, as tests/sim/runner.h wants it. */
#include "../runner.h"
#include "cluster/registry.h"
#include "world.h"

#include <stdlib.h>

static int never_runs(cluster_task_t *task, const void *arg, size_t size)
{
    (void)task, (void)arg, (void)size;
    abort();
}

static const char *run(uint64_t seed, FILE *trace, uint64_t *steps)
{
    run_seed(seed, trace);
    *steps += world.steps;
    return world.broken;
}

int main(int argc, char **argv)
{
    static const char *const tasks[] = {"0 tiny", "1 short", "2 short and large", "3 long",
                                        "4 parent"};

    for (size_t i = 0; i < CONSTRUCTOR; i++) {
        if (cluster_register(tasks[i], never_runs, NULL))
            return EXIT_FAILURE;
    }
    if (cluster_register_actor("5 actor", never_runs, NULL, NULL) ||
        cluster_register_method("5 actor", "6 method", never_runs))
        return EXIT_FAILURE;
    registry_freeze();
    return run_seeds(argc, argv, "cluster-sim", run);
}

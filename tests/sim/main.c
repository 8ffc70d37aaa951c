/* sray's core, as runner.h wants it. */
#include "runner.h"
#include "world.h"

static const char *run(uint64_t seed, FILE *trace_file, uint64_t *steps)
{
    static char broken[1024];

    run_seed(seed, trace_file);

    bool has_passed = !world.broken;
    (void)snprintf(broken, sizeof(broken), "%s",
                   has_passed ? "" : world.broken); /* it may be cut */
    *steps += world.steps;
    world_clear();
    return has_passed ? NULL : broken;
}

int main(int argc, char **argv)
{
    return run_seeds(argc, argv, "sim", run);
}

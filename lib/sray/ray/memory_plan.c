#include "ray/memory_plan.h"

#include "options.h"
#include "util/memory.h"
#include "util/units.h"
#include "values.h"

enum {
    LARGEST_PERCENT = 90,
    SHM_PERCENT = 95
};

struct memory_plan memory_plan(const char *wanted, int64_t memory, int64_t free_shm)
{
    struct memory_plan plan = {0};
    double percent;
    int64_t room = free_shm / 100 * SHM_PERCENT;

    if (parse_percent(wanted, &percent))
        plan.object_store = (int64_t)((double)memory * percent / 100);
    else if (!parse_size(wanted, &plan.object_store))
        plan.object_store = 0;
    if (plan.object_store < OBJECT_STORE_MIN)
        plan.object_store = OBJECT_STORE_MIN;

    if (plan.object_store > memory * LARGEST_PERCENT / 100) {
        plan.error = format("an object store of %s does not fit in the job's %s on this node; "
                            "raise --mem, or lower --ray-object-store",
                            size_text(plan.object_store).text, size_text(memory).text);
    } else if (plan.object_store > room) {
        plan.warning = format("/dev/shm has only %s free, so the object store is smaller than %s",
                              size_text(free_shm).text, size_text(plan.object_store).text);
        /* Below its minimum, Ray keeps the store in the temp folder. */
        plan.object_store = room > OBJECT_STORE_MIN ? room : OBJECT_STORE_MIN;
    }
    return plan;
}

int64_t memory_by_cpus(const json_t *hardware, int64_t all_memory, int64_t all_threads)
{
    const json_t *topology = json_object_get(hardware, "topology");
    int64_t cpus = get_number(hardware, "cpus");
    bool counts_cores = cpus == get_number(topology, "cores");
    int64_t threads = counts_cores ? get_number(topology, "threads") : cpus;

    return threads < all_threads ? all_memory / all_threads * threads : all_memory;
}

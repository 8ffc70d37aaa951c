/* Any list of CPUs or cores from Slurm becomes exactly those threads of the machine. */
#include "tables.h"

#include "hardware/topology.h"

/* Numbered as Linux does on x86: core c has the threads c and c + CORES. */
#define MACHINE "pack:2 core:24 pu:2(indexes=2*48:1*2)"
enum {
    CORES = 48
};

/* Returns a list such as "0-3,8", and marks the kernel's numbers for it in `threads`. */
static char *draw_list(bool by_core, hwloc_cpuset_t threads)
{
    int last = by_core ? CORES - 1 : 2 * CORES - 1;
    AUTO_STRV struct strv ranges = {0};

    for (int low = (int)draw(0, last), high; low <= last; low = high + (int)draw(2, 20)) {
        high = draw(0, 1) ? low : (int)draw(low, last);
        if (high == low)
            strv_addf(&ranges, "%d", low);
        else
            strv_addf(&ranges, "%d-%d", low, high);
        for (int i = by_core ? 2 * low : low; i <= (by_core ? 2 * high + 1 : high); i++)
            assert_int_equal(hwloc_bitmap_set(threads, (unsigned)(i / 2 + i % 2 * CORES)), 0);
    }
    return strv_join(&ranges, ",");
}

static void test_any_list(void **state)
{
    hwloc_bitmap_t expected = hwloc_bitmap_alloc(), cpus = hwloc_bitmap_alloc();
    hwloc_topology_t topology;

    (void)state;
    assert_int_equal(hwloc_topology_init(&topology), 0);
    assert_int_equal(hwloc_topology_set_synthetic(topology, MACHINE), 0);
    assert_int_equal(hwloc_topology_load(topology), 0);
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        bool by_core = draw(0, 1);

        hwloc_bitmap_zero(expected);
        AUTO_FREE char *list = draw_list(by_core, expected);
        struct share share = {.cpus = hwloc_bitmap_weight(expected),
                              .cpu_ids = by_core ? NULL : list,
                              .core_ids = by_core ? list : NULL};

        assert_int_equal(hwloc_bitmap_copy(cpus, hwloc_topology_get_topology_cpuset(topology)), 0);
        const char *reason = topology_choose_cpus(topology, &share, cpus);
        if (!hwloc_bitmap_isequal(cpus, expected))
            fail_msg("%s %s: %s", by_core ? "cores" : "CPUs", list, reason);
    }
    hwloc_topology_destroy(topology);
    hwloc_bitmap_free(expected);
    hwloc_bitmap_free(cpus);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_list),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

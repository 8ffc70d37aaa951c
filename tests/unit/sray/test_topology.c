/* Slurm's CPU ids become the right hardware threads, and cards are told from other PCI devices. */
#include "hardware_tables.h"

#include "hardware/labels.h"
#include "hardware/topology.h"

/* Numbered as Linux does on x86: core c has the threads c and c + 8. */
#define TWO_SOCKETS "pack:2 [numa] core:4 pu:2(indexes=2*8:1*2)"

static hwloc_topology_t synthetic(const char *description, const char *cgroup)
{
    hwloc_bitmap_t allowed = hwloc_bitmap_alloc();
    hwloc_topology_t topology;

    assert_int_equal(hwloc_topology_init(&topology), 0);
    assert_int_equal(hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED), 0);
    assert_int_equal(hwloc_topology_set_synthetic(topology, description), 0);
    assert_int_equal(hwloc_topology_load(topology), 0);
    assert_int_equal(hwloc_bitmap_list_sscanf(allowed, cgroup), 0);
    assert_int_equal(hwloc_topology_allow(topology, allowed, NULL, HWLOC_ALLOW_FLAG_CUSTOM), 0);
    hwloc_bitmap_free(allowed);
    return topology;
}

static void test_cpus(void **state)
{
    static const struct {
        const char *cgroup, *affinity;
        struct share share;
        const char *cpuset, *numa_nodes, *reason;
        int cores;
    } cases[] = {
        /* Slurm confines nothing. Its CPUs are threads, then cores. */
        {"0-15", "0-15", {.cpus = 4, .cpu_ids = "0-3"}, "0-1,8-9", "0", "by sray", 2},
        {"0-15", "0-15", {.cpus = 4, .cpu_ids = "6-9"}, "3-4,11-12", "0-1", "by sray", 2},
        {"0-15", "0-15", {.cpus = 4, .core_ids = "4,7"}, "4,7,12,15", "1", "by sray", 2},
        {"0-15", "0-15", {.cpus = 2, .core_ids = "4,7"}, "4,7,12,15", "1", "by sray", 2},
        {"0-15", "0-15", {.cpus = 16, .cpu_ids = "0-15"}, "0-15", "0-1", "by sray", 8},
        /* The step's cores beat the job's CPUs. */
        {"0-15", "0-15", {.cpus = 2, .cpu_ids = "0-7", .core_ids = "1"}, "1,9", "0", "by sray", 1},
        /* What Slurm did stands, even where its ids would read otherwise. */
        {"2-3,10-11", "2", {.cpus = 2, .cpu_ids = "2-3"}, "2-3,10-11", "0", "cgroup", 2},
        {"0-15", "2-3,10-11", {.cpus = 4, .cpu_ids = "0-3"}, "2-3,10-11", "0", "by Slurm", 2},
        /* One task's binding widens to the share. */
        {"0-15", "0,8", {.cpus = 8, .core_ids = "0-3"}, "0-3,8-11", "0", "by sray", 4},
        {"0-15", "0,8", {.cpus = 8}, "0-15", "0-1", "not confined", 8},
        /* A core kept for the system is no confinement of the job. */
        {"0-6,8-14", "0-6,8-14", {.cpus = 2, .core_ids = "5"}, "5,13", "1", "by sray", 1},
        /* Ids that cannot be right. */
        {"0-15", "0-15", {.cpus = 4, .cpu_ids = "14-17"}, "0-15", "0-1", "not confined", 8},
        {"0-15", "0-15", {.cpus = 4, .cpu_ids = "0"}, "0-15", "0-1", "not confined", 8},
        {"0-15", "0-15", {.cpus = 4, .cpu_ids = "2-"}, "0-15", "0-1", "not confined", 8},
        {"0-15", "0-15", {.cpus = 1, .cpu_ids = "(null)"}, "0-15", "0-1", "not confined", 8},
        {"0-3", "0-3", {.cpus = 2, .core_ids = "7"}, "0-3", "0", "not confined", 4},
        /* Outside Slurm. */
        {"0-15", "5-6", {0}, "5-6", "1", "affinity", 2},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        hwloc_topology_t topology = synthetic(TWO_SOCKETS, cases[i].cgroup);
        hwloc_cpuset_t cpus = hwloc_bitmap_alloc();

        assert_int_equal(hwloc_bitmap_list_sscanf(cpus, cases[i].affinity), 0);
        assert_mentions(topology_choose_cpus(topology, &cases[i].share, cpus), cases[i].reason);
        json_auto_t *record = topology_describe(topology, cpus);
        assert_string_equal(get_text(record, "cpuset"), cases[i].cpuset);
        assert_string_equal(get_text(record, "numa_nodes"), cases[i].numa_nodes);
        assert_int_equal(get_number(record, "cores"), cases[i].cores);
        hwloc_bitmap_free(cpus);
        hwloc_topology_destroy(topology);
    }
}

static void test_cards(void **state)
{
    static const struct {
        const char *machine;
        enum gpu_vendor vendor;
        int count;
        const char *first;
    } cases[] = {
        {"nvidia", GPU_NVIDIA, 4, "0000:17:00.0"},
        {"amd", GPU_AMD, 4, "0000:1b:00.0"},
        {"intel", GPU_INTEL, 2, "0000:29:00.0"},
        {"laptop", GPU_INTEL, 0, ""},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct cards cards = cards_of(cases[i].machine);

        for (enum gpu_vendor vendor = 0; vendor < GPU_VENDORS; vendor++)
            assert_int_equal(cards.count[vendor], vendor == cases[i].vendor ? cases[i].count : 0);
        assert_string_equal(cards.first[cases[i].vendor], cases[i].first);
    }
}

static void test_labels_are_valid_for_ray(void **state)
{
    static const char *const cases[][2] = {
        {"{}", "{'sray/fabric':'tcp'}"},
        {"{'topology':{'numa_count':2}, 'gpu_vendor':'nvidia', 'gpu_model':'a100_3g.20gb',"
         " 'rdma':[{'kind':'infiniband','active':true}]}",
         "{'sray/numa-nodes':'2', 'sray/gpu-vendor':'nvidia', 'sray/gpu-model':'a100_3g.20gb',"
         " 'sray/fabric':'infiniband'}"},
        {"{'gpu_model':' Intel(R) Max, 1550 (rev_) ', 'rdma':[{'kind':'efa','active':false}]}",
         "{'sray/gpu-model':'Intel-R-Max-1550-rev', 'sray/fabric':'tcp'}"},
        {"{'gpu_model':'(-)'}", "{'sray/fabric':'tcp'}"},
        {"{'gpu_model':'12345678901234567890123456789012345678901234567890123456789012 45'}",
         "{'sray/gpu-model':'12345678901234567890123456789012345678901234567890123456789012',"
         " 'sray/fabric':'tcp'}"},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        json_auto_t *report = parse(cases[i][0]), *expected = parse(cases[i][1]);
        json_auto_t *labels = labels_for(report);
        AUTO_FREE char *got = record_encode(labels), *wanted = record_encode(expected);

        assert_string_equal(got, wanted);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cpus),
        cmocka_unit_test(test_cards),
        cmocka_unit_test(test_labels_are_valid_for_ray),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

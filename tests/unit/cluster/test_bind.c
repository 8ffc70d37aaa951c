/* Which CPUs a worker is bound to, on a machine of 2 packages, each with 2 cores of 2 threads. */
#include "suite.h"

#include "cluster/worker/bind.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Linux's numbering: CPUs n and n + 4 share a core. */
#define MACHINE "package:2 [numa] core:2 pu:2(indexes=0,4,1,5,2,6,3,7)"
#define DEVICE(bus, class, vendor)                                                                 \
    "<object type=\"PCIDev\" gp_index=\"1" bus "\" pci_busid=\"0000:" bus ":00.0\" "               \
    "pci_type=\"" class " [" vendor ":0001] [0000:0000] a1\" pci_link_speed=\"0\"/>"

/* A server's own VGA chip comes first, and then its only GPU, on the second package. */
static hwloc_topology_t load_machine(void)
{
    hwloc_topology_t topology;
    char *xml, *amended;
    int size;

    assert_int_equal(hwloc_topology_init(&topology), 0);
    assert_int_equal(hwloc_topology_set_synthetic(topology, MACHINE), 0);
    assert_int_equal(hwloc_topology_load(topology), 0);
    assert_int_equal(hwloc_topology_export_xmlbuffer(topology, &xml, &size, 0), 0);

    const char *first = strstr(xml, "\n    </object>"),
               *second = strstr(first + 1, "\n    </object>");
    size =
        asprintf(&amended, "%.*s%s%.*s%s%s", (int)(first - xml), xml, DEVICE("03", "0300", "1a03"),
                 (int)(second - first), first, DEVICE("81", "0302", "10de"), second);
    hwloc_free_xmlbuffer(topology, xml);
    hwloc_topology_destroy(topology);

    assert_int_equal(hwloc_topology_init(&topology), 0);
    assert_int_equal(hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_ALL), 0);
    assert_int_equal(hwloc_topology_set_xmlbuffer(topology, amended, size + 1), 0);
    assert_int_equal(hwloc_topology_load(topology), 0);
    free(amended);
    return topology;
}

static bool claim(unsigned cpu, void *taken)
{
    return !hwloc_bitmap_isset(taken, cpu);
}

static void cpus_are_chosen(void **state)
{
    static const struct {
        const char *allowed, *taken;
        unsigned count;
        const char *gpus, *chosen; /* NULL if there are too few */
    } cases[] = {
        {"0-7", "", 1, "", "0"},          {"0-7", "0", 1, "", "1"},
        {"0-7", "0-3", 1, "", "4"},       {"0-7", "", 2, "", "0,4"},
        {"0-7", "0,4", 4, "", "1-2,5-6"}, {"3,7", "", 1, "", "3"},
        {"3,7", "3", 2, "", NULL},        {"0-7", "", 1, "0", "2"},
        {"0-7", "2-3", 1, "0", "6"},      {"0-7", "", 5, "0", "0,2-3,6-7"},
        {"0-1", "", 1, "0", "0"},         {"0-7", "", 1, "1", "0"},
        {"0-7", "", 1, "MIG-4b5c", "0"},
    };
    hwloc_topology_t topology = load_machine();
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc(), taken = hwloc_bitmap_alloc();
    hwloc_cpuset_t chosen = hwloc_bitmap_alloc();

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        char text[64];

        hwloc_bitmap_list_sscanf(allowed, cases[i].allowed);
        hwloc_bitmap_list_sscanf(taken, cases[i].taken);
        hwloc_bitmap_zero(chosen);

        bool found =
            binding_choose(topology, allowed, cases[i].count, cases[i].gpus, claim, taken, chosen);
        hwloc_bitmap_list_snprintf(text, sizeof text, chosen);
        assert_int_equal(found, cases[i].chosen != NULL);
        if (found)
            assert_string_equal(text, cases[i].chosen);
    }
    hwloc_bitmap_free(allowed);
    hwloc_bitmap_free(taken);
    hwloc_bitmap_free(chosen);
    hwloc_topology_destroy(topology);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(cpus_are_chosen)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}

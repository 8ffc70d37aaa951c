/* What the table tests of the hardware code share. */
#ifndef TESTS_SRAY_HARDWARE_TABLES_H
#define TESTS_SRAY_HARDWARE_TABLES_H

#include "tables.h"

#include "hardware/topology.h"

/* The GPUs of a topology in machines/. */
static inline struct cards cards_of(const char *machine)
{
    AUTO_FREE char *path = format("tests/unit/sray/machines/%s.xml", machine);
    hwloc_topology_t topology = topology_load(path, true);

    assert_non_null(topology);
    struct cards cards = topology_cards(topology);
    hwloc_topology_destroy(topology);
    return cards;
}

#endif

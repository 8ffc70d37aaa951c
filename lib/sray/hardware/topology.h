/* The machine's CPUs, NUMA nodes and GPU cards, and which CPUs are the job's. */
#ifndef SRAY_HARDWARE_TOPOLOGY_H
#define SRAY_HARDWARE_TOPOLOGY_H

#include <hwloc.h>

#include "hardware/gpus.h"
#include "hardware/hardware.h"

/* The whole machine, as slurmd sees it; or the one in the file `xml`. Its PCI devices are read
 * only if `cards`. Returns NULL, with errno set, on failure. */
hwloc_topology_t topology_load(const char *xml, bool cards);

/* Narrows or widens `cpus` from a process's affinity to the share, and returns why, for people. */
const char *topology_choose_cpus(hwloc_topology_t topology, const struct share *share,
                                 hwloc_cpuset_t cpus);

/* A record of "cpuset" and "numa_nodes" (lists such as "0-3,8") and the counts "threads", "cores"
 * and "numa_count". */
json_t *topology_describe(hwloc_topology_t topology, hwloc_const_cpuset_t cpus);

struct cards topology_cards(hwloc_topology_t topology);

#endif

#include "hardware/topology.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/message.h"
#include "util/record.h"

#define AUTO_BITMAP __attribute__((cleanup(bitmap_free_indirect)))

static void bitmap_free_indirect(hwloc_bitmap_t *bitmap)
{
    hwloc_bitmap_free(*bitmap);
}

/* hwloc's bitmaps fail only for want of memory. */
static void must(bool succeeded)
{
    if (!succeeded)
        die("out of memory");
}

static hwloc_bitmap_t bitmap_new(void)
{
    hwloc_bitmap_t bitmap = hwloc_bitmap_alloc();

    must(bitmap != NULL);
    return bitmap;
}

hwloc_topology_t topology_load(const char *xml, bool cards)
{
    /* These visit every CPU or wake a GPU driver, for seconds; sysfs tells all that we need. */
    static const char *const slow[] = {"x86",  "pci", "cuda",      "nvml",
                                       "rsmi", "gl",  "levelzero", "opencl"};
    enum hwloc_type_filter_e pci = cards ? HWLOC_TYPE_FILTER_KEEP_ALL : HWLOC_TYPE_FILTER_KEEP_NONE;
    hwloc_topology_t topology;

    if (hwloc_topology_init(&topology) < 0)
        return NULL;
    for (size_t i = 0; i < LENGTH(slow); i++) /* fails for one that is not installed */
        (void)hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                            slow[i]);
    if (hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED) < 0 ||
        hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PCI_DEVICE, pci) < 0 ||
        (xml && hwloc_topology_set_xml(topology, xml) < 0) || hwloc_topology_load(topology) < 0) {
        int cause = errno;

        hwloc_topology_destroy(topology);
        errno = cause;
        return NULL;
    }
    return topology;
}

static int count_cores(hwloc_topology_t topology, hwloc_const_cpuset_t cpus)
{
    int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
    hwloc_obj_t core = NULL;
    int count = 0;

    while ((core = hwloc_get_next_obj_covering_cpuset_by_depth(topology, cpus, depth, core)))
        count++;
    return count;
}

/* A site's "CPU" is a thread or a core, so a set is the share if the count lies between the two. */
static bool is_share(hwloc_topology_t topology, hwloc_const_cpuset_t cpus, int count)
{
    return count_cores(topology, cpus) <= count && count <= hwloc_bitmap_weight(cpus) &&
           !hwloc_bitmap_isequal(cpus, hwloc_topology_get_topology_cpuset(topology));
}

/* Slurm numbers cores and threads socket by socket, as hwloc's logical indices do, while the
 * kernel usually puts a core's threads far apart. False if the machine lacks one of the ids. */
static bool translate_ids(hwloc_topology_t topology, const struct share *share, hwloc_cpuset_t cpus)
{
    bool by_core = share->core_ids && *share->core_ids;
    const char *list = by_core ? share->core_ids : share->cpu_ids;
    int depth = hwloc_get_type_or_below_depth(topology, by_core ? HWLOC_OBJ_CORE : HWLOC_OBJ_PU);
    AUTO_BITMAP hwloc_bitmap_t ids = bitmap_new();

    if (!list || list[strspn(list, "0123456789,-")] || hwloc_bitmap_list_sscanf(ids, list) < 0)
        return false;
    for (int id = hwloc_bitmap_first(ids); id >= 0; id = hwloc_bitmap_next(ids, id)) {
        hwloc_obj_t object = hwloc_get_obj_by_depth(topology, depth, (unsigned)id);

        if (!object)
            return false;
        must(hwloc_bitmap_or(cpus, cpus, object->cpuset) == 0);
    }
    return hwloc_bitmap_weight(cpus) >= share->cpus;
}

const char *topology_choose_cpus(hwloc_topology_t topology, const struct share *share,
                                 hwloc_cpuset_t cpus)
{
    hwloc_const_cpuset_t allowed = hwloc_topology_get_allowed_cpuset(topology);
    AUTO_BITMAP hwloc_bitmap_t listed = bitmap_new();

    if (share->cpus <= 0)
        return "this process's affinity";
    if (is_share(topology, allowed, share->cpus)) {
        must(hwloc_bitmap_copy(cpus, allowed) == 0);
        return "confined by Slurm's cgroup";
    }
    if (is_share(topology, cpus, share->cpus))
        return "bound by Slurm";
    if (translate_ids(topology, share, listed) && hwloc_bitmap_isincluded(listed, allowed)) {
        must(hwloc_bitmap_copy(cpus, listed) == 0);
        return "bound by sray to the job's CPUs";
    }
    if (hwloc_bitmap_weight(cpus) < share->cpus) /* one task's binding, where Ray serves them all */
        must(hwloc_bitmap_copy(cpus, allowed) == 0);
    return "not confined: Slurm's CPU ids are unknown or do not fit this machine";
}

static void put_bitmap(json_t *record, const char *key, hwloc_const_bitmap_t bitmap)
{
    AUTO_FREE char *text = NULL;

    must(hwloc_bitmap_list_asprintf(&text, bitmap) >= 0);
    put_text(record, key, text);
}

json_t *topology_describe(hwloc_topology_t topology, hwloc_const_cpuset_t cpus)
{
    AUTO_BITMAP hwloc_bitmap_t nodes = bitmap_new();
    json_t *record = record_new();

    must(hwloc_cpuset_to_nodeset(topology, cpus, nodes) == 0);
    put_bitmap(record, "cpuset", cpus);
    put_number(record, "threads", hwloc_bitmap_weight(cpus));
    put_number(record, "cores", count_cores(topology, cpus));
    put_bitmap(record, "numa_nodes", nodes);
    put_number(record, "numa_count", hwloc_bitmap_weight(nodes));
    return record;
}

static enum gpu_vendor card_vendor(const struct hwloc_pcidev_attr_s *device)
{
    bool display = device->class_id >> 8 == 0x03;
    bool accelerator = device->class_id == 0x1200; /* as AMD's MI300 calls itself */

    if (device->vendor_id == 0x10de && display)
        return GPU_NVIDIA;
    if (device->vendor_id == 0x1002 && (display || accelerator))
        return GPU_AMD;
    if (device->vendor_id == 0x8086 && display && device->bus != 0) /* bus 0 is the CPU's own */
        return GPU_INTEL;
    return GPU_VENDORS;
}

struct cards topology_cards(hwloc_topology_t topology)
{
    struct cards cards = {0};
    hwloc_obj_t object = NULL;

    while ((object = hwloc_get_next_pcidev(topology, object))) {
        const struct hwloc_pcidev_attr_s *device = &object->attr->pcidev;
        enum gpu_vendor vendor = card_vendor(device);

        if (vendor != GPU_VENDORS && cards.count[vendor]++ == 0)
            (void)snprintf(cards.first[vendor], sizeof(cards.first[vendor]), "%04x:%02x:%02x.%x",
                           device->domain, device->bus, device->dev, device->func);
    }
    return cards;
}

#include "cluster/worker/bind.h"

#include "util/io.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>

enum {
    VENDOR_NVIDIA = 0x10de,
    VENDOR_AMD = 0x1002,
    CLASS_DISPLAY = 0x03,
    CLASS_ACCELERATOR = 0x12
};

struct search {
    hwloc_topology_t topology;
    hwloc_const_cpuset_t allowed;
    unsigned lacking;
    bool (*claim)(unsigned cpu, void *context);
    void *context;
    hwloc_cpuset_t chosen;
};

static bool is_gpu(hwloc_obj_t device)
{
    unsigned vendor = device->attr->pcidev.vendor_id, class = device->attr->pcidev.class_id >> 8;

    return (vendor == VENDOR_NVIDIA || vendor == VENDOR_AMD) &&
           (class == CLASS_DISPLAY || class == CLASS_ACCELERATOR);
}

/* GPUs are taken to be numbered in bus order. NULL if the GPU has no number, or is not found. */
static hwloc_const_cpuset_t cpus_near(hwloc_topology_t topology, const char *gpus)
{
    char *end;
    unsigned long number = strtoul(gpus, &end, 10);

    if (end == gpus)
        return NULL;
    for (hwloc_obj_t device = NULL; (device = hwloc_get_next_pcidev(topology, device));) {
        if (is_gpu(device) && number-- == 0)
            return hwloc_get_non_io_ancestor_obj(topology, device)->cpuset;
    }
    return NULL;
}

static void search_in(struct search *search, hwloc_const_cpuset_t region, bool first_threads_only)
{
    hwloc_obj_t thread = NULL;

    while (search->lacking && (thread = hwloc_get_next_obj_inside_cpuset_by_type(
                                   search->topology, region, HWLOC_OBJ_PU, thread))) {
        unsigned cpu = thread->os_index;
        bool is_first = thread->parent->type != HWLOC_OBJ_CORE || thread->sibling_rank == 0;

        if ((is_first || !first_threads_only) && hwloc_bitmap_isset(search->allowed, cpu) &&
            !hwloc_bitmap_isset(search->chosen, cpu) && search->claim(cpu, search->context) &&
            hwloc_bitmap_set(search->chosen, cpu) == 0)
            search->lacking--;
    }
}

bool binding_choose(hwloc_topology_t topology, hwloc_const_cpuset_t allowed, unsigned count,
                    const char *gpus, bool (*claim)(unsigned cpu, void *context), void *context,
                    hwloc_cpuset_t chosen)
{
    struct search search = {topology, allowed, count, claim, context, chosen};
    hwloc_const_cpuset_t regions[] = {cpus_near(topology, gpus), allowed};

    for (size_t i = regions[0] ? 0 : 1; i < 2; i++) {
        if (count == 1)
            search_in(&search, regions[i], true);
        search_in(&search, regions[i], false);
    }
    return search.lacking == 0;
}

static bool claim_by_socket(unsigned cpu, void *context)
{
    struct binding *binding = context;
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    int length = snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "libcluster/cpu%u", cpu);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || bind(fd, (struct sockaddr *)&name, size) < 0) {
        close_fd(&fd);
        return false;
    }
    binding->claims[binding->count++] = fd;
    return true;
}

static bool load_topology(hwloc_topology_t topology, bool with_devices)
{
    enum hwloc_type_filter_e devices =
        with_devices ? HWLOC_TYPE_FILTER_KEEP_IMPORTANT : HWLOC_TYPE_FILTER_KEEP_NONE;

    /* That one visits every CPU in turn, which is slow on a busy node. */
    (void)hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    return hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE) == 0 &&
           hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PCI_DEVICE, devices) == 0 &&
           hwloc_topology_load(topology) == 0;
}

/* Binding only helps, so whatever goes wrong leaves the worker unbound. */
struct binding binding_claim(unsigned cpus, unsigned offered, const char *gpus)
{
    struct binding binding = {0};
    hwloc_topology_t topology;

    if (cpus == 0 || hwloc_topology_init(&topology) < 0)
        return binding;

    hwloc_cpuset_t allowed = hwloc_bitmap_alloc(), chosen = hwloc_bitmap_alloc();
    bool is_bound =
        allowed && chosen && load_topology(topology, *gpus) &&
        hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_THREAD) == 0 &&
        hwloc_bitmap_weight(allowed) >= (int)cpus &&
        hwloc_get_nbobjs_inside_cpuset_by_type(topology, allowed, HWLOC_OBJ_CORE) <= (int)offered &&
        (binding.claims = calloc((size_t)hwloc_bitmap_weight(allowed), sizeof(int))) &&
        binding_choose(topology, allowed, cpus, gpus, claim_by_socket, &binding, chosen) &&
        hwloc_set_cpubind(topology, chosen, HWLOC_CPUBIND_THREAD) == 0;

    if (!is_bound)
        binding_release(&binding);
    hwloc_bitmap_free(chosen);
    hwloc_bitmap_free(allowed);
    hwloc_topology_destroy(topology);
    return binding;
}

void binding_release(struct binding *binding)
{
    while (binding->count)
        close_fd(&binding->claims[--binding->count]);
    free(binding->claims);
    binding->claims = NULL;
}

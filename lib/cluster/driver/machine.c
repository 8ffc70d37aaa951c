#include "cluster/driver/machine.h"

#include "cluster/error.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STORE_SHARE 0.4 /* of the memory, as the size of the object store */

enum {
    MAX_CPUS = 1 << 14
};

static int count_cpus(double *cpus)
{
    cpu_set_t allowed[MAX_CPUS / CPU_SETSIZE];
    const char *share = getenv("SLURM_CPUS_ON_NODE");

    if (sched_getaffinity(0, sizeof allowed, allowed) < 0)
        return fail_system("read the CPU affinity");

    /* Not every site confines a job to its CPUs. */
    long allocated = share ? strtol(share, NULL, 10) : 0;
    long count = CPU_COUNT_S(sizeof allowed, allowed);
    *cpus = (double)(allocated > 0 && allocated < count ? allocated : count);
    return 0;
}

static void add_gpu(struct machine *machine, const char *id, size_t length)
{
    if (length && length < GPU_ID_SIZE && machine->gpu_count < MAX_GPUS)
        memcpy(machine->gpu_ids[machine->gpu_count++], id, length);
}

static void add_numbered_gpu(struct machine *machine)
{
    char id[32];

    add_gpu(machine, id, (size_t)snprintf(id, sizeof id, "%zu", machine->gpu_count));
}

static void find_gpus(struct machine *machine)
{
    bool is_amd = access("/dev/kfd", F_OK) == 0 && access("/dev/nvidiactl", F_OK) != 0;
    const char *mask;

    machine->gpu_variable = is_amd ? "ROCR_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES";
    if ((mask = getenv(machine->gpu_variable))) {
        if (strcmp(mask, "-1") == 0 || strcmp(mask, "NoDevFiles") == 0)
            return;
        for (size_t length; *mask; mask += length + (mask[length] == ',')) {
            length = strcspn(mask, ",");
            add_gpu(machine, mask, length);
        }
        return;
    }
    if (getenv("SLURM_JOB_ID"))
        return; /* a job with GPUs has a mask */
    for (int minor = 0; minor < MAX_GPUS; minor++) {
        char device[32];

        (void)snprintf(device, sizeof device, "/dev/nvidia%d", minor);
        if (access(device, R_OK | W_OK) == 0)
            add_numbered_gpu(machine);
    }
}

static int override(struct machine *machine, const cluster_config_t *config)
{
    int error = 0;

    for (size_t i = 0; !error && i < config->overridden.count; i++) {
        const char *name = config->overridden.items[i].name;

        error = resources_set(&machine->node.resources, name,
                              (double)resources_get(&config->resources, name) / UNITS);
    }

    size_t gpus = (size_t)(resources_get(&machine->node.resources, "GPU") / UNITS);
    if (!error && gpus > (machine->gpu_count ? machine->gpu_count : MAX_GPUS))
        error = fail(CLUSTER_ERESOURCES, "the config gives %zu GPUs, but %zu are visible", gpus,
                     machine->gpu_count);
    while (!error && machine->gpu_count < gpus)
        add_numbered_gpu(machine);
    machine->gpu_count = gpus;
    return error;
}

/* Not every site confines a job to its memory, either. */
static double usable_memory(const struct resources *resources)
{
    const char *share = getenv("SLURM_MEM_PER_NODE");
    double memory = (double)resources_get(resources, "memory") / UNITS;
    double allocated = share ? strtod(share, NULL) * (1 << 20) : 0;

    return allocated > 0 && allocated < memory ? allocated : memory;
}

int machine_detect(struct machine *machine, const cluster_config_t *config)
{
    struct resources *resources = &machine->node.resources;
    double cpus = 0, memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    int error;

    if (gethostname(machine->node.name, CLUSTER_MAX_NAME) < 0)
        return fail_system("read the host name");
    find_gpus(machine);
    if ((error = count_cpus(&cpus)) || (error = resources_set(resources, "CPU", cpus)) ||
        (error = resources_set(resources, "GPU", (double)machine->gpu_count)) ||
        (error = resources_set(resources, "memory", memory)))
        return error;
    if ((error = override(machine, config)) || resources_get(&config->overridden, STORE_RESOURCE))
        return error;
    return resources_set(resources, STORE_RESOURCE, floor(usable_memory(resources) * STORE_SHARE));
}

/* Its place in the node's resources, or their count if the node lacks it. */
static size_t index_of(const struct machine *machine, const char *name)
{
    const struct resources *resources = &machine->node.resources;
    size_t index = 0;

    while (index < resources->count && strcmp(resources->items[index].name, name) != 0)
        index++;
    return index;
}

static int64_t free_units(const struct machine *machine, const char *name)
{
    size_t index = index_of(machine, name);

    if (index == machine->node.resources.count)
        return 0;
    return machine->node.resources.items[index].units - machine->used[index];
}

static void use(struct machine *machine, const char *name, int64_t units)
{
    size_t index = index_of(machine, name);

    if (index < machine->node.resources.count)
        machine->used[index] += units;
}

static int64_t share_of_each_gpu(const struct resources *needs)
{
    int64_t units = resources_get(needs, "GPU");

    return units < UNITS ? units : UNITS;
}

bool machine_fits(const struct machine *machine, const struct resources *needs, uint64_t *gpus)
{
    int64_t lacking = resources_get(needs, "GPU"), share = share_of_each_gpu(needs);

    for (size_t i = 0; i < needs->count; i++) {
        const struct resource *need = &needs->items[i];

        if (strcmp(need->name, "CPU") != 0 && need->units > free_units(machine, need->name))
            return false;
    }
    *gpus = 0;
    for (size_t i = 0; lacking > 0 && i < machine->gpu_count; i++) {
        if (machine->gpu_used[i] + share <= UNITS) {
            *gpus |= UINT64_C(1) << i;
            lacking -= share;
        }
    }
    return lacking <= 0;
}

int64_t machine_free_cpus(const struct machine *machine)
{
    return free_units(machine, "CPU");
}

void machine_use(struct machine *machine, const struct resources *needs, uint64_t gpus, int sign)
{
    for (size_t i = 0; i < needs->count; i++)
        use(machine, needs->items[i].name, sign * needs->items[i].units);
    for (size_t i = 0; i < machine->gpu_count; i++) {
        if (gpus >> i & 1)
            machine->gpu_used[i] += sign * share_of_each_gpu(needs);
    }
}

void machine_use_cpus(struct machine *machine, int64_t units)
{
    use(machine, "CPU", units);
}

void machine_gpu_mask(const struct machine *machine, uint64_t gpus, char mask[GPU_MASK_SIZE])
{
    char *end = mask;

    *end = '\0';
    for (size_t i = 0; i < machine->gpu_count; i++) {
        if (gpus >> i & 1)
            end = stpcpy(stpcpy(end, end == mask ? "" : ","), machine->gpu_ids[i]);
    }
}

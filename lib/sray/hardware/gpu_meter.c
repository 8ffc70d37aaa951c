#include "hardware/gpu_meter.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "util/files.h"
#include "util/io.h"
#include "util/parse.h"

/* The part of NVML's interface that is used. Each call returns 0 on success. */
struct nvml {
    int (*init)(void);
    int (*by_index)(unsigned index, void **device);
    int (*by_uuid)(const char *uuid, void **device);
    int (*utilization)(void *device, unsigned percent[2]);    /* of the cores, and of the memory */
    int (*memory)(void *device, unsigned long long bytes[3]); /* total, free and used */
};

struct gpu_meter {
    struct nvml nvml;
    int count;
    struct card {
        void *device; /* NVIDIA's */
        char *folder; /* AMD's */
    } cards[];
};

static bool nvml_load(struct nvml *nvml)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);

    if (!library)
        return false;
    *(void **)&nvml->init = dlsym(library, "nvmlInit_v2");
    *(void **)&nvml->by_index = dlsym(library, "nvmlDeviceGetHandleByIndex_v2");
    *(void **)&nvml->by_uuid = dlsym(library, "nvmlDeviceGetHandleByUUID");
    *(void **)&nvml->utilization = dlsym(library, "nvmlDeviceGetUtilizationRates");
    *(void **)&nvml->memory = dlsym(library, "nvmlDeviceGetMemoryInfo");
    return nvml->init && nvml->by_index && nvml->by_uuid && nvml->utilization && nvml->memory &&
           nvml->init() == 0;
}

/* Slurm numbers cards as NVML does, among those that the job may open. */
static void *nvidia_card(const struct nvml *nvml, const char *entry)
{
    void *device = NULL;
    int64_t index;

    if (parse_count(entry, &index))
        return nvml->by_index((unsigned)index, &device) == 0 ? device : NULL;
    return nvml->by_uuid(entry, &device) == 0 ? device : NULL;
}

/* ROCm numbers cards in the order of the kernel's topology, among those that the job may open. */
static char *amd_card(const char *root, const char *entry)
{
    int64_t wanted = -1, index = 0;
    bool is_index = parse_count(entry, &wanted);

    for (int node = 0;; node++) {
        AUTO_FREE char *folder = format("%s/sys/class/kfd/kfd/topology/nodes/%d", root, node);
        AUTO_FREE char *properties = format("%s/properties", folder);

        if (!is_folder(folder))
            return NULL;

        long long minor = read_number_field(properties, "drm_render_minor");
        AUTO_FREE char *device = format("%s/dev/dri/renderD%lld", root, minor);
        AUTO_FREE char *id = read_field(properties, "unique_id");
        AUTO_FREE char *uuid = format("GPU-%016llx", id ? strtoull(id, NULL, 10) : 0);

        if (read_number_field(properties, "simd_count") == 0 || access(device, R_OK | W_OK) < 0)
            continue;
        if (is_index ? index++ == wanted : strcasecmp(uuid, entry) == 0)
            return format("%s/sys/class/drm/renderD%lld/device", root, minor);
    }
}

struct gpu_meter *gpu_meter_open(const struct gpus *gpus, const char *root)
{
    struct gpu_meter *meter = allocate(sizeof(*meter) + (size_t)gpus->count * sizeof(struct card));
    AUTO_STRV struct strv entries = gpus_entries(gpus);
    bool has_nvml = gpus->count > 0 && gpus->vendor == GPU_NVIDIA && nvml_load(&meter->nvml);

    meter->count = gpus->count;
    for (size_t i = 0; i < entries.count && i < (size_t)gpus->count; i++) {
        if (has_nvml)
            meter->cards[i].device = nvidia_card(&meter->nvml, entries.items[i]);
        else if (gpus->vendor == GPU_AMD)
            meter->cards[i].folder = amd_card(root, entries.items[i]);
    }
    return meter;
}

static int64_t amd_figure(const char *folder, const char *name)
{
    AUTO_FREE char *path = format("%s/%s", folder, name);
    AUTO_FREE char *text = read_field(path, "");
    int64_t number;

    return text && parse_count(text, &number) ? number : GPU_UNKNOWN;
}

struct gpu_reading gpu_meter_read(const struct gpu_meter *meter, int index)
{
    const struct card *card = &meter->cards[index];
    struct gpu_reading reading = {GPU_UNKNOWN, GPU_UNKNOWN, GPU_UNKNOWN};
    unsigned long long bytes[3];
    unsigned percent[2];

    if (card->folder) {
        return (struct gpu_reading){amd_figure(card->folder, "gpu_busy_percent"),
                                    amd_figure(card->folder, "mem_info_vram_used"),
                                    amd_figure(card->folder, "mem_info_vram_total")};
    }
    if (card->device && meter->nvml.utilization(card->device, percent) == 0) /* not for MIG */
        reading.percent = percent[0];
    if (card->device && meter->nvml.memory(card->device, bytes) == 0) {
        reading.memory = (int64_t)bytes[0];
        reading.memory_used = (int64_t)bytes[2];
    }
    return reading;
}

void gpu_meter_close(struct gpu_meter *meter)
{
    for (int i = 0; i < meter->count; i++)
        free(meter->cards[i].folder);
    free(meter);
}

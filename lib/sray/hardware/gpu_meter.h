/* How busy the job's GPUs are. NVIDIA's library is loaded if it is there; AMD's figures are files.
 */
#ifndef SRAY_HARDWARE_GPU_METER_H
#define SRAY_HARDWARE_GPU_METER_H

#include <stdint.h>

#include "hardware/gpus.h"

enum {
    GPU_UNKNOWN = -1
};

struct gpu_reading {
    int64_t percent, memory_used, memory;
};

struct gpu_meter;

/* `root` is "" except in tests. It can take seconds, and a broken card can stall either call. */
struct gpu_meter *gpu_meter_open(const struct gpus *gpus, const char *root) NEVER_NULL;

/* `index` counts within the job's GPUs, as tasks do. */
struct gpu_reading gpu_meter_read(const struct gpu_meter *meter, int index);

void gpu_meter_close(struct gpu_meter *meter);

#endif

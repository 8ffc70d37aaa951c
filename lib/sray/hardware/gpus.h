/* Which GPUs are the job's, and the masks under which Ray hands out exactly those. */
#ifndef SRAY_HARDWARE_GPUS_H
#define SRAY_HARDWARE_GPUS_H

#include "util/strv.h"

enum gpu_vendor {
    GPU_NVIDIA,
    GPU_AMD,
    GPU_INTEL,
    GPU_VENDORS,
};

/* What is on the PCI bus. */
struct cards {
    int count[GPU_VENDORS];
    char first[GPU_VENDORS][20]; /* a bus id */
};

struct gpus {
    enum gpu_vendor vendor;
    int count;
    struct strv masks; /* NAME=VALUE; the caller clears it */
};

/* How many Slurm allocated on this node. */
int gpus_allocated(const struct strv *env);

struct gpus gpus_choose(const struct cards *cards, const struct strv *env, bool in_slurm,
                        struct strv *warnings);

/* Replaces every vendor's masks in `env`. */
void gpus_set_masks(const struct gpus *gpus, struct strv *env);

/* The index or the UUID of each, among those that the node shows to the job. */
struct strv gpus_entries(const struct gpus *gpus);

const char *gpu_vendor_name(enum gpu_vendor vendor);

#endif

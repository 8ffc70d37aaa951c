/* What this machine offers to local workers, and what of it is free. */
#ifndef CLUSTER_MACHINE_H
#define CLUSTER_MACHINE_H

#include "cluster/api/options.h"

enum {
    MAX_GPUS = 64,
    GPU_ID_SIZE = 96, /* a MIG slice's long form fits */
    GPU_MASK_SIZE = MAX_GPUS * GPU_ID_SIZE
};

struct machine {
    struct node node;
    int64_t used[MAX_RESOURCES]; /* in the order of node.resources */
    const char *gpu_variable;    /* the mask that names its GPUs */
    size_t gpu_count;
    char gpu_ids[MAX_GPUS][GPU_ID_SIZE];
    int64_t gpu_used[MAX_GPUS];
};

/* `machine` must be zeroed. */
int machine_detect(struct machine *machine, const cluster_config_t *config);

/* Whether all that is needed, leaving CPUs aside, is free; `gpus` gets a bit for each GPU. */
bool machine_fits(const struct machine *machine, const struct resources *needs, uint64_t *gpus);
int64_t machine_free_cpus(const struct machine *machine);

/* A `sign` of 1 takes, and -1 gives back. */
void machine_use(struct machine *machine, const struct resources *needs, uint64_t gpus, int sign);
void machine_use_cpus(struct machine *machine, int64_t units);

void machine_gpu_mask(const struct machine *machine, uint64_t gpus, char mask[GPU_MASK_SIZE]);

#endif

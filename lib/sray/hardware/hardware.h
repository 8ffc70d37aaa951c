/* What this node has, and how much of it is the job's. sray-hardware(7) gives the rules. */
#ifndef SRAY_HARDWARE_HARDWARE_H
#define SRAY_HARDWARE_HARDWARE_H

#include <jansson.h>

#include "hardware/gpus.h"

struct hardware;

/* What Slurm gave this node. */
struct share {
    int cpus;               /* SLURM_CPUS_ON_NODE, or 0 outside Slurm */
    const char *cpu_ids;    /* CPU_IDs in `scontrol -d show job`, or NULL */
    const char *core_ids;   /* S_STEP_ALLOC_CORES, or NULL */
    const char *gpu_type;   /* the GRES type, such as "a40", or NULL */
    const struct strv *env; /* as Slurm set it */
};

/* Looks at this node, and confines this process, and so all that it starts, to the share's CPUs.
 * It never fails: problems become warnings. */
struct hardware *hardware_survey(const struct share *share) NEVER_NULL;

/* A borrowed record: "cpus" and "gpus" (numbers), "labels" (for Ray), "warnings" (texts), "host"
 * (equal only where two reports share a network stack), "topology" (topology.h), "interfaces"
 * (interfaces.h) and "rdma" (fabric.h). */
json_t *hardware_report(const struct hardware *hardware);

const struct gpus *hardware_gpus(const struct hardware *hardware);

/* Replaces every GPU mask in Ray's environment with this node's. */
void hardware_set_gpu_masks(const struct hardware *hardware, struct strv *env);

/* The NAME=VALUE defaults that steer Gloo, NCCL and libfabric once `interface` is chosen, without
 * those that `env` or an nccl.conf already sets. */
struct strv hardware_network_defaults(const struct hardware *hardware, const char *interface,
                                      const struct strv *env);

#endif

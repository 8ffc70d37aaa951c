/* What a job with a pool's flags will get. It is a guess, which the pool's first node corrects. */
#ifndef SRAY_SLURM_POOL_SIZE_H
#define SRAY_SLURM_POOL_SIZE_H

#include <stdint.h>

#include "util/strv.h"

struct pool_size {
    int64_t nodes;
    int64_t cpus, gpus, memory; /* on each */
};

/* What Slurm says: the answer of `sbatch --test-only`, and `scontrol show` of the first node and
 * the partition that it names, and of the configuration. */
struct pool_facts {
    const char *trial, *node, *partition, *config;
};

struct pool_size pool_size_from(const struct strv *flags, const struct pool_facts *facts);

/* Has Slurm try the flags, for a cluster with `seconds` left, and completes them. That submits
 * nothing. Dies if Slurm or the site would refuse the pool's jobs. */
struct pool_size pool_size_ask(struct strv *flags, int64_t seconds, const char *allowed_partitions);

#endif

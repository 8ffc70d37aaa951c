#include "hardware/gpus.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "util/env.h"

#define CUDA_MASK "CUDA_VISIBLE_DEVICES"
#define ROCR_MASK "ROCR_VISIBLE_DEVICES"
#define HIP_MASK "HIP_VISIBLE_DEVICES"
#define ZE_MASK "ZE_AFFINITY_MASK"

static const struct {
    const char *name;
    const char *mask; /* the one that Slurm sets */
} vendors[GPU_VENDORS] = {
    [GPU_NVIDIA] = {"nvidia", CUDA_MASK},
    [GPU_AMD] = {"amd", ROCR_MASK},
    [GPU_INTEL] = {"intel", ZE_MASK},
};

static const char *const all_masks[] = {
    CUDA_MASK, ROCR_MASK, HIP_MASK, ZE_MASK, "GPU_DEVICE_ORDINAL", "ONEAPI_DEVICE_SELECTOR", NULL,
};

const char *gpu_vendor_name(enum gpu_vendor vendor)
{
    return vendors[vendor].name;
}

/* Indices, UUIDs, MIG slices or tiles. As in CUDA, the list ends at an entry such as -1. */
static struct strv mask_entries(const char *mask)
{
    AUTO_STRV struct strv words = strv_split(mask, ", ");
    struct strv entries = {0};

    for (size_t i = 0; i < words.count; i++) {
        if (words.items[i][0] == '-' || strcmp(words.items[i], "NoDevFiles") == 0)
            break;
        strv_add(&entries, words.items[i]);
    }
    return entries;
}

static int mask_length(const char *mask)
{
    AUTO_STRV struct strv entries = mask_entries(mask);

    return (int)entries.count;
}

int gpus_allocated(const struct strv *env)
{
    const char *whole = env_get(env, "SLURM_GPUS_ON_NODE");
    long count = whole ? strtol(whole, NULL, 10) : 0;

    if (count > 0 && count <= INT_MAX)
        return (int)count;

    /* A job that has shards of a card has no whole GPU, and only its mask tells of it. */
    for (int i = 0; i < GPU_VENDORS && env_get(env, "SLURM_SHARDS_ON_NODE"); i++) {
        if (env_get(env, vendors[i].mask))
            return mask_length(env_get(env, vendors[i].mask));
    }
    return 0;
}

/* Unless gres.conf names the vendor, Slurm sets every vendor's mask, and the cards must decide. */
static enum gpu_vendor choose_vendor(const struct cards *cards, const struct strv *env)
{
    enum gpu_vendor best = GPU_NVIDIA;
    int best_evidence = 0;

    for (enum gpu_vendor vendor = 0; vendor < GPU_VENDORS; vendor++) {
        bool masked =
            env_get(env, vendors[vendor].mask) || (vendor == GPU_AMD && env_get(env, HIP_MASK));
        int evidence = 2 * (cards->count[vendor] > 0) + masked;

        if (evidence > best_evidence) {
            best = vendor;
            best_evidence = evidence;
        }
    }
    return best;
}

static void set_mask(struct gpus *gpus, const char *name, const char *mask)
{
    AUTO_STRV struct strv entries = mask_entries(mask);

    while (entries.count > (size_t)gpus->count)
        strv_remove(&entries, entries.count - 1);
    AUTO_FREE char *value = strv_join(&entries, ",");
    env_set(&gpus->masks, name, value);
    gpus->count = (int)entries.count;
}

/* Ray refuses ROCr's mask without HIP's, which counts within the cards that ROCr's leaves. */
static void set_hip_mask(struct gpus *gpus, const char *users_own)
{
    AUTO_FREE char *all = copy("");

    for (int i = 0; i < gpus->count; i++)
        append(&all, "%d,", i);
    set_mask(gpus, HIP_MASK, users_own ? users_own : all);
}

struct gpus gpus_choose(const struct cards *cards, const struct strv *env, bool in_slurm,
                        struct strv *warnings)
{
    struct gpus gpus = {.vendor = choose_vendor(cards, env)};
    const char *name = vendors[gpus.vendor].mask;
    const char *mask = env_get(env, name);
    const char *hip_mask = in_slurm ? NULL : env_get(env, HIP_MASK); /* Slurm never sets it */

    /* HIP also obeys CUDA's mask, which is all that Slurm sets under Flags=nvidia_gpu_env. */
    if (gpus.vendor == GPU_AMD && !mask && !hip_mask)
        hip_mask = env_get(env, CUDA_MASK);

    if (in_slurm)
        gpus.count = gpus_allocated(env);
    else if (mask || (gpus.vendor == GPU_AMD && hip_mask))
        gpus.count = mask_length(mask ? mask : hip_mask);
    else
        gpus.count = cards->count[gpus.vendor];
    if (in_slurm && gpus.count == 0)
        return gpus;

    int expected = gpus.count;
    if (mask)
        set_mask(&gpus, name, mask);
    if (gpus.vendor == GPU_AMD && (mask || hip_mask))
        set_hip_mask(&gpus, hip_mask);
    if (in_slurm && gpus.count < expected)
        strv_addf(warnings,
                  "Ray gets %d of the job's %d GPUs, because %s shows no more; ask for them with "
                  "--gpus-per-node, and without --gpu-bind",
                  gpus.count, expected, mask ? name : CUDA_MASK);
    return gpus;
}

void gpus_set_masks(const struct gpus *gpus, struct strv *env)
{
    env_unset_matching(env, all_masks);
    env_merge(env, &gpus->masks);
}

struct strv gpus_entries(const struct gpus *gpus)
{
    const char *outer = env_get(&gpus->masks, vendors[gpus->vendor].mask);
    const char *inner = env_get(&gpus->masks, HIP_MASK);
    AUTO_STRV struct strv cards = mask_entries(outer ? outer : ""),
                          chosen = mask_entries(inner ? inner : "");
    struct strv entries = {0};

    for (size_t i = 0; i < (size_t)gpus->count; i++) {
        size_t index = i < chosen.count ? strtoul(chosen.items[i], NULL, 10) : i;

        strv_addf(&entries, "%zu", index);
        if (outer)
            replace_text(&entries.items[i], index < cards.count ? cards.items[index] : "none");
    }
    return entries;
}

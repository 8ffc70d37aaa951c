/* Whatever masks Slurm or the user set, Ray gets the job's GPUs under one vendor's. */
#include "hardware_tables.h"

#include "hardware/gpus.h"

#define CUDA "CUDA_VISIBLE_DEVICES="
#define ROCR "ROCR_VISIBLE_DEVICES="
#define HIP "HIP_VISIBLE_DEVICES="
#define ZE "ZE_AFFINITY_MASK="
#define TWO "SLURM_GPUS_ON_NODE=2 "
#define ALL_FOUR CUDA "2,3 " ROCR "2,3 " ZE "2,3 GPU_DEVICE_ORDINAL=2,3"

struct gpu_case {
    const char *machine, *env;
    int count;
    const char *masks, *warning;
};

static void check(const struct gpu_case *example, bool in_slurm)
{
    struct cards cards = cards_of(example->machine);
    AUTO_STRV struct strv env = strv_split(example->env, " "), warnings = {0};
    AUTO_STRV struct strv rays = strv_split(CUDA "7 " HIP "7 ONEAPI_DEVICE_SELECTOR=x A=b", " ");
    AUTO_FREE char *expected = format("A=b%s%s", *example->masks ? " " : "", example->masks);
    struct gpus gpus = gpus_choose(&cards, &env, in_slurm, &warnings);

    gpus_set_masks(&gpus, &rays);
    strv_clear(&gpus.masks);
    assert_words(&rays, expected);
    assert_int_equal(gpus.count, example->count);
    assert_int_equal(warnings.count, example->warning != NULL);
    if (example->warning)
        assert_mentions(warnings.items[0], example->warning);
}

static void test_in_slurm(void **state)
{
    static const struct gpu_case cases[] = {
        {"nvidia", TWO ALL_FOUR, 2, CUDA "2,3", NULL},
        {"amd", TWO ALL_FOUR, 2, ROCR "2,3 " HIP "0,1", NULL},
        {"intel", TWO ALL_FOUR, 2, ZE "2,3", NULL},
        {"amd", TWO ROCR "2,3", 2, ROCR "2,3 " HIP "0,1", NULL},
        {"amd", TWO ROCR "GPU-4b2c,GPU-9f01", 2, ROCR "GPU-4b2c,GPU-9f01 " HIP "0,1", NULL},
        {"amd", TWO CUDA "2,3", 2, HIP "2,3", NULL},
        {"nvidia", TWO CUDA "MIG-7a1e,MIG-GPU-c0/1/0", 2, CUDA "MIG-7a1e,MIG-GPU-c0/1/0", NULL},
        {"intel", TWO ZE "0.0,0.1", 2, ZE "0.0,0.1", NULL},
        /* No card is in sight, so the masks decide. */
        {"laptop", TWO ALL_FOUR, 2, CUDA "2,3", NULL},
        {"laptop", TWO ROCR "2,3", 2, ROCR "2,3 " HIP "0,1", NULL},
        /* Masks that came from the submitting shell. */
        {"amd", TWO ROCR "2,3 " HIP "5 " CUDA "0", 2, ROCR "2,3 " HIP "0,1", NULL},
        {"nvidia", CUDA "0,1", 0, "", NULL},
        {"nvidia", TWO CUDA "0,1,2,3", 2, CUDA "0,1", NULL},
        {"nvidia", "", 0, "", NULL},
        {"nvidia", "SLURM_GPUS_ON_NODE=x " CUDA "0", 0, "", NULL},
        {"nvidia", TWO, 2, "", NULL},
        {"nvidia", "SLURM_SHARDS_ON_NODE=3 " CUDA "1", 1, CUDA "1", NULL},
        {"nvidia", TWO CUDA "3", 1, CUDA "3", "1 of the job's 2 GPUs"},
        {"nvidia", TWO CUDA "NoDevFiles", 0, CUDA, "0 of the job's 2 GPUs"},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++)
        check(&cases[i], true);
}

static void test_outside_slurm(void **state)
{
    static const struct gpu_case cases[] = {
        {"nvidia", "", 4, "", NULL},
        {"laptop", "", 0, "", NULL},
        {"nvidia", CUDA "1,3", 2, CUDA "1,3", NULL},
        {"nvidia", CUDA, 0, CUDA, NULL},
        {"nvidia", CUDA "0,-1,2", 1, CUDA "0", NULL},
        {"nvidia", HIP "0", 4, "", NULL},
        {"amd", HIP "1,2", 2, HIP "1,2", NULL},
        {"amd", ROCR "1,2,3 " HIP "2", 1, ROCR "1,2,3 " HIP "2", NULL},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++)
        check(&cases[i], false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_in_slurm),
        cmocka_unit_test(test_outside_slurm),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

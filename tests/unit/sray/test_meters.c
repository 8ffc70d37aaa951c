/* Counting the job's CPU time, and reading the kernel's files on cgroups and AMD's GPUs. */
#include "tables.h"

#include <sys/stat.h>

#include "hardware/gpu_meter.h"
#include "inspect/processes.h"
#include "slurm/cgroup.h"
#include "util/env.h"
#include "util/files.h"
#include "util/io.h"

static int make_root(void **state)
{
    *state = copy("/tmp/sray-meters.XXXXXX");
    return mkdtemp(*state) ? 0 : -1;
}

static int remove_root(void **state)
{
    AUTO_FREE char *root = *state;

    return remove_tree(root);
}

static void put_file(const char *root, const char *name, const char *text)
{
    AUTO_FREE char *path = format("%s/%s", root, name), *folder = path_parent(path);

    assert_int_equal(make_folders(folder, S_IRWXU), 0);
    assert_int_equal(write_file(path, S_IRWXU, text, strlen(text)), 0);
}

#define PROCESS(id, own, of_children, kin)                                                         \
    {                                                                                              \
        .stat = {.pid = (id), .started = (id), .cpu_ms = (own), .children_cpu_ms = (of_children)}, \
        .kinship = (kin)                                                                           \
    }

static void test_cpu_time_is_counted_once(void **state)
{
    struct process before[] = {PROCESS(1, 100, 0, KIN_JOB), PROCESS(2, 500, 0, KIN_RAY),
                               PROCESS(3, 0, 0, KIN_NEAR)};
    struct {
        struct process now[3];
        size_t count;
        int64_t used;
    } cases[] = {
        {{PROCESS(1, 150, 0, KIN_JOB), PROCESS(2, 900, 0, KIN_RAY), PROCESS(3, 999, 0, KIN_NEAR)},
         3,
         450},
        {{PROCESS(1, 100, 0, KIN_JOB), PROCESS(2, 500, 0, KIN_RAY), PROCESS(4, 70, 0, KIN_RAY)},
         3,
         70},
        {{PROCESS(1, 100, 800, KIN_JOB)}, 1, 300}, /* it waited for the second */
        {{PROCESS(1, 120, 0, KIN_JOB)}, 1, 20},    /* nobody did */
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct processes now = {.items = cases[i].now, .count = cases[i].count, .scanned_at = 2000};

        assert_int_equal(
            processes_account(&(struct processes){.items = before, .count = 3, .scanned_at = 1000},
                              &now),
            cases[i].used);
    }
}

static void test_the_cgroup_of_the_job_or_the_step(void **state)
{
    const struct {
        const char *membership;
        bool of_step;
        int64_t ms; /* or -1 */
    } cases[] = {
        {"0::/slurmstepd.scope/job_7/step_0/user/task_0\n", false, 9000},
        {"0::/slurmstepd.scope/job_7/step_0/user/task_0\n", true, 4000},
        {"5:memory:/slurm/job_7/step_0\n4:cpu,cpuacct:/slurm/job_7/step_0/task_0\n", false, 3000},
        {"5:memory:/slurm/job_7/step_0\n4:cpu,cpuacct:/system.slice/slurmd.service\n", false, -1},
        {"0::/system.slice/slurmd.service\n", false, -1},
    };

    put_file(*state, "slurmstepd.scope/job_7/cpu.stat", "usage_usec 9000000\nuser_usec 1\n");
    put_file(*state, "slurmstepd.scope/job_7/step_0/cpu.stat", "usage_usec 4000000\n");
    put_file(*state, "system.slice/slurmd.service/cpu.stat", "usage_usec 1000\n");
    put_file(*state, "cpuacct/slurm/job_7/cpuacct.usage", "3000000000\n");
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_FREE char *file = cpu_group_find(cases[i].membership, *state, cases[i].of_step);

        assert_int_equal(file ? cpu_group_ms(file) : -1, cases[i].ms);
    }
}

/* A CPU and three cards, of which the job may not open the first, and the last gives no figures. */
static void test_amds_figures(void **state)
{
    const struct {
        const char *mask;
        int64_t percent, memory;
    } cases[] = {{"0", 37, 2048},
                 {"GPU-00000000000000FF", 37, 2048},
                 {"1", GPU_UNKNOWN, GPU_UNKNOWN},
                 {"5", GPU_UNKNOWN, GPU_UNKNOWN}};

    for (int node = 0; node < 4; node++) {
        AUTO_FREE char *name = format("sys/class/kfd/kfd/topology/nodes/%d/properties", node);
        AUTO_FREE char *text = format("simd_count %d\ndrm_render_minor %d\nunique_id %d\n",
                                      node ? 440 : 0, 127 + node, 253 + node);

        put_file(*state, name, text);
    }
    put_file(*state, "dev/dri/renderD129", "");
    put_file(*state, "dev/dri/renderD130", "");
    put_file(*state, "sys/class/drm/renderD128/device/gpu_busy_percent", "99\n");
    put_file(*state, "sys/class/drm/renderD129/device/gpu_busy_percent", "37\n");
    put_file(*state, "sys/class/drm/renderD129/device/mem_info_vram_total", "2048\n");
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct gpus gpus = {.count = 1, .vendor = GPU_AMD};

        env_set(&gpus.masks, "ROCR_VISIBLE_DEVICES", cases[i].mask);

        struct gpu_meter *meter = gpu_meter_open(&gpus, *state);
        struct gpu_reading reading = gpu_meter_read(meter, 0);
        assert_int_equal(reading.percent, cases[i].percent);
        assert_int_equal(reading.memory, cases[i].memory);
        assert_int_equal(reading.memory_used, GPU_UNKNOWN);
        gpu_meter_close(meter);
        strv_clear(&gpus.masks);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cpu_time_is_counted_once),
        cmocka_unit_test_setup_teardown(test_the_cgroup_of_the_job_or_the_step, make_root,
                                        remove_root),
        cmocka_unit_test_setup_teardown(test_amds_figures, make_root, remove_root),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

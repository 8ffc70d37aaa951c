/* What a site's slurm.conf and cgroups mean for sray. */
#include "tables.h"

#include "cli/doctor/slurm_conf.h"
#include "cli/doctor/verdicts.h"
#include "slurm/cgroup.h"
#include "slurm/config.h"
#include "slurm/job_variables.h"
#include "util/files.h"
#include "util/io.h"

static void test_munge(void **state)
{
    static const char *const cases[][2] = {
        {"\nAuthInfo = (null)", NULL},
        {"\nAuthInfo = ttl=300,socket=/run/m,cred_expire=9", "/run/m"},
        {"\nAuthInfo = /run/old", "/run/old"},
        {"\nAuthInfo = use_client_ids", NULL},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_FREE char *socket = config_munge_socket(cases[i][0]);

        assert_string_equal(socket ? socket : "none", cases[i][1] ? cases[i][1] : "none");
    }
    assert_true(config_has_munge("\nAuthAltTypes = auth/jwt\nAuthType    = auth/munge"));
    assert_false(config_has_munge("\nAuthAltTypes = auth/munge\nAuthType    = auth/slurm"));
}

static void test_the_doctor_names_the_setting(void **state)
{
    static const char *const cases[][2] = {
        {"\nCommunicationParameters = EnableIPv6,disableipv4", "PROBLEM"},
        {"\nJobAcctGatherParams = OverMemoryKill", "once for each worker"},
        {"\nVSizeFactor = 110 percent", "VSizeFactor"},
        {"\nMaxStepCount = 4", "MaxStepCount"},
        {"\nWaitTime = 30 sec", "--wait=0"},
        {"\nProctrackType = proctrack/pgid", "proctrack/pgid"},
    };
    json_auto_t *healthy = list_new();

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        json_auto_t *verdicts = list_new();

        check_slurm_conf(verdicts, cases[i][0]);

        AUTO_FREE char *report = verdicts_describe(verdicts);
        assert_mentions(report, cases[i][1]);
    }
    check_slurm_conf(healthy, "\nVSizeFactor = 0 percent\nMaxStepCount = 40000");
    assert_int_equal(json_array_size(healthy), 0);
}

static void test_cpus_are_the_threads_that_the_job_uses(void **state)
{
    static const struct {
        const char *env;
        int cpus;
    } cases[] = {
        {"SLURM_CPUS_ON_NODE=6 SLURM_JOB_NODELIST=n2 SLURM_JOB_CPUS_PER_NODE=3", 6},
        {"SLURM_CPUS_ON_NODE=8 SLURM_THREADS_PER_CORE=1 SLURM_JOB_NODELIST=n[0-3] "
         "SLURM_JOB_CPUS_PER_NODE=3(x2),4,5",
         4},
        {"SLURM_CPUS_ON_NODE=12 SLURM_THREADS_PER_CORE=2 _SRAY_CORES=0-1,4", 6},
        {"SLURM_CPUS_ON_NODE=8 SLURM_THREADS_PER_CORE=1 SLURM_JOB_NODELIST=other "
         "SLURM_JOB_CPUS_PER_NODE=1",
         8},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_STRV struct strv env = strv_split(cases[i].env, " ");

        assert_int_equal(job_variables_cpus(&env, "n2"), cases[i].cpus);
    }
}

static void put_file(const char *root, const char *name, const char *text)
{
    AUTO_FREE char *path = format("%s/%s", root, name), *folder = path_parent(path);

    assert_int_equal(make_folders(folder, 0700), 0);
    assert_int_equal(write_file(path, 0600, text, strlen(text)), 0);
}

static void assert_group(const char *root, const char *membership, int64_t node, const char *leaf)
{
    struct memory_group group = memory_group_find(membership, root, node);

    assert_string_equal(group.path ? path_leaf(group.path) : "none", leaf);
    free(group.path);
}

static void test_the_limit_is_the_jobs_unless_the_steps_is_lower(void **state)
{
    char root[] = "/tmp/sray-cgroup.XXXXXX";

    (void)state;
    assert_non_null(mkdtemp(root));
    put_file(root, "scope/memory.max", "10\n"); /* which other jobs share */
    put_file(root, "scope/job_1/memory.max", "900\n");
    put_file(root, "scope/job_1/memory.current", "800\n");
    put_file(root, "scope/job_1/memory.stat", "anon 1\ninactive_file 200\nactive_file 100\n");
    put_file(root, "scope/job_1/step_0/user/memory.max", "900\n");
    put_file(root, "scope/job_1/step_0/user/task_0/memory.max", "max\n");
    put_file(root, "scope/job_1/step_1/user/memory.max", "500\n");
    assert_group(root, "0::/scope/job_1/step_0/user/task_0\n", 1000, "job_1");
    assert_group(root, "0::/scope/job_1/step_1/user/task_0\n", 1000, "user");
    assert_group(root, "0::/scope/job_1/step_0/user/task_0\n", 900, "none");
    assert_group(root, "0::/scope\n", 1000, "none");

    struct memory_group job = memory_group_find("0::/scope/job_1/step_0\n", root, 1000);
    assert_int_equal(memory_group_used(&job), 500);
    free(job.path);
    assert_int_equal(remove_tree(root), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_munge),
        cmocka_unit_test(test_the_doctor_names_the_setting),
        cmocka_unit_test(test_cpus_are_the_threads_that_the_job_uses),
        cmocka_unit_test(test_the_limit_is_the_jobs_unless_the_steps_is_lower),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

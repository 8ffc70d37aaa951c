/* Which of a later driver's variables reach its tasks. */
#include "tables.h"

#include "added.h"
#include "ray/driver_env.h"
#include "ray/variables.h"
#include "slurm/job_variables.h"

static json_t *report_of(const char *entries, const char *changed_names)
{
    AUTO_STRV struct strv env = strv_split(entries, " "), changed = strv_split(changed_names, " ");
    json_t *report = record_new();

    put_strv(report, "env", &env);
    put_strv(report, "changed", &changed);
    return report;
}

static void test_how_much_is_handed_over(void **state)
{
    static const struct {
        const char *driver, *rays;
        bool is_fixed, is_same_python;
        enum handover handover;
    } cases[] = {
        {"A=1", "", false, true, HAND_OVER_ALL},
        {"A=1", "", false, false, HAND_OVER_SETTINGS},
        {"A=1", "", true, true, HAND_OVER_CHANGES},
        {"RAY_JOB_ID=01", "", false, true, HAND_OVER_CHANGES},
        {"RAY_JOB_CONFIG_JSON_ENV_VAR={}", "", false, true, HAND_OVER_CHANGES},
        {"APPTAINER_CONTAINER=/a", "APPTAINER_CONTAINER=/a", false, true, HAND_OVER_ALL},
        {"APPTAINER_CONTAINER=/a", "APPTAINER_CONTAINER=/b", false, true, HAND_OVER_SETTINGS},
        {"", "APPTAINER_CONTAINER=/b", false, true, HAND_OVER_SETTINGS},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        json_auto_t *report = report_of(cases[i].driver, "");
        AUTO_STRV struct strv rays = strv_split(cases[i].rays, " ");

        assert_int_equal(
            driver_env_choose(report, &rays, cases[i].is_fixed, cases[i].is_same_python),
            cases[i].handover);
    }
}

static void test_what_tasks_get(void **state)
{
    static const struct {
        enum handover handover;
        const char *changed, *expected;
    } cases[] = {
        {HAND_OVER_ALL, "", "APPTAINER_BIND=/r A=2 PATH=/d CONDA_PREFIX=/d NEW=1"},
        {HAND_OVER_SETTINGS, "", "PATH=/r CONDA_PREFIX=/r APPTAINER_BIND=/r A=2 NEW=1"},
        {HAND_OVER_SETTINGS, "PATH", "CONDA_PREFIX=/r APPTAINER_BIND=/r A=2 NEW=1 PATH=/d:/r"},
        {HAND_OVER_CHANGES, "", "A=1 OLD=1 PATH=/r CONDA_PREFIX=/r APPTAINER_BIND=/r"},
        {HAND_OVER_CHANGES, "NEW OLD RANK", "A=1 PATH=/r CONDA_PREFIX=/r APPTAINER_BIND=/r NEW=1"},
    };
    AUTO_STRV struct strv rays =
        strv_split("A=1 OLD=1 PATH=/r CONDA_PREFIX=/r APPTAINER_BIND=/r SLURM_JOB_ID=7", " ");

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        json_auto_t *report = report_of(
            "A=2 PATH=/d CONDA_PREFIX=/d APPTAINER_BIND=/d NEW=1 RANK=3", cases[i].changed);
        AUTO_STRV struct strv env = driver_env_for_tasks(report, &rays, cases[i].handover);

        assert_words(&env, cases[i].expected);
    }
}

static void test_single_variables(void **state)
{
    static const struct {
        enum handover handover;
        const char *rays, *before, *now, *changed, *expected;
    } cases[] = {
        {HAND_OVER_CHANGES, "PATH=/r", "PATH=/a:/b", "PATH=/x:/a:/b:/y", "PATH", "PATH=/x:/r:/y"},
        {HAND_OVER_CHANGES, "PATH=/r", "PATH=/a", "PATH=/x", "PATH", "PATH=/x"},
        {HAND_OVER_CHANGES, "", "PYTHONPATH=/a", "PYTHONPATH=/a:/y", "PYTHONPATH", "PYTHONPATH=/y"},
        {HAND_OVER_ALL, "PATH=/r", "PATH=/a", "PATH=/a:/y", "PATH", "PATH=/a:/y"},
        {HAND_OVER_SETTINGS, "", "", "MODEL_PATH=/m PYTHONPATH=/p", "", "MODEL_PATH=/m"},
        {HAND_OVER_ALL, "", "", "ENVIRONMENT=BATCH HOST=n1", "", ""},
        {HAND_OVER_CHANGES, "", "", "ENVIRONMENT=test RANK=1", "ENVIRONMENT RANK",
         "ENVIRONMENT=test"},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        json_auto_t *report = report_of(cases[i].now, cases[i].changed);
        AUTO_STRV struct strv rays = strv_split(cases[i].rays, " ");
        AUTO_STRV struct strv before = strv_split(cases[i].before, " ");

        put_strv(report, "before", &before);
        AUTO_STRV struct strv env = driver_env_for_tasks(report, &rays, cases[i].handover);
        assert_words(&env, cases[i].expected);
    }
}

static void test_only_a_chosen_tmpdir_is_handed_over(void **state)
{
    static const char *const cases[][3] = {
        {"TMPDIR=/mine SRAY_NODE_TMPDIR=/tmp", "", "/mine"},
        {"TMPDIR=/mine SRAY_NODE_TMPDIR=", "", "/mine"},
        {"TMPDIR=/tmp SRAY_NODE_TMPDIR=/tmp", "", "-"},
        {"TMPDIR= SRAY_NODE_TMPDIR=/tmp", "", "-"},
        {"TMPDIR=/of/a/login/node", "", "-"},
        {"TMPDIR=/mine SRAY_NODE_TMPDIR=/tmp RAY_JOB_ID=01", "", "-"},
        {"TMPDIR=/mine SRAY_NODE_TMPDIR=/tmp RAY_JOB_ID=01", "TMPDIR", "/mine"},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        json_auto_t *report = report_of(cases[i][0], cases[i][1]);
        AUTO_FREE char *tmpdir = driver_env_tmpdir(report);

        assert_string_equal(tmpdir ? tmpdir : "-", cases[i][2]);
    }
}

static void test_the_difference(void **state)
{
    AUTO_STRV struct strv had = strv_split("SAME=1 CHANGED=1 GONE=1", " ");
    AUTO_STRV struct strv wanted = strv_split("EMPTY= CHANGED=2 SAME=1", " ");
    AUTO_STRV struct strv set = {0}, unset = {0};

    (void)state;
    driver_env_difference(&had, &wanted, &set, &unset);
    assert_words(&set, "EMPTY= CHANGED=2");
    assert_words(&unset, "GONE");
}

static void test_what_suits_the_drivers_node_alone(void **state)
{
    AUTO_STRV struct strv env = strv_split("A=1 VLLM_PORT=24 SRAY_VLLM_PORT=24", " ");
    AUTO_STRV struct strv heads = strv_split("NCCL_SOCKET_IFNAME=ib0 NCCL_IB_HCA=mlx5_0", " ");
    json_auto_t *report = record_new();

    (void)state;
    variables_apply(&env, ADDED_FOR_NODE, &heads, NULL);
    env_set(&env, "NCCL_IB_HCA", "mine");
    put_strv(report, "env", &env);

    AUTO_STRV struct strv entries = driver_env_of_its_node(report);
    assert_words(&entries, "VLLM_PORT=24 NCCL_SOCKET_IFNAME=ib0");
}

static void test_an_agent_has_its_jobs_variables_and_not_its_steps(void **state)
{
    static const char *const expected[] = {
        "SLURM_JOB_NAME=a SLURM_NNODES=1 SLURM_JOB_NUM_NODES=1 SLURM_CPUS_PER_TASK=8",
        "SLURM_JOB_NAME=a SLURM_NNODES=4 SLURM_JOB_NUM_NODES=4",
    };
    AUTO_STRV struct strv job = strv_split(
        "SLURM_JOB_NAME=a SLURM_NTASKS=9 SLURM_NNODES=1 SLURM_JOB_NUM_NODES_HET_GROUP_0=1 "
        "SLURM_JOB_NUM_NODES_HET_GROUP_1=4 SLURM_CPUS_PER_TASK=8 "
        "SLURM_CPUS_PER_TASK_HET_GROUP_0=8",
        " ");

    (void)state;
    for (size_t component = 0; component < LENGTH(expected); component++) {
        AUTO_STRV struct strv env = strv_split("SLURM_JOB_NAME=ray SLURM_MEM_PER_NODE=0", " ");

        job_variables_hand_over(&job, (int64_t)component, &env);
        job_variables_restore(&env);
        env_unset_matching(&env, (const char *[]){"_SRAY_*", NULL});
        assert_words(&env, expected[component]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_how_much_is_handed_over),
        cmocka_unit_test(test_what_tasks_get),
        cmocka_unit_test(test_single_variables),
        cmocka_unit_test(test_only_a_chosen_tmpdir_is_handed_over),
        cmocka_unit_test(test_the_difference),
        cmocka_unit_test(test_what_suits_the_drivers_node_alone),
        cmocka_unit_test(test_an_agent_has_its_jobs_variables_and_not_its_steps),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

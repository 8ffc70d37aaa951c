/* Which of a client's variables and mounts reach the workers, and which a later client is warned
 * of. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "added.h"
#include "ray/environment.h"
#include "ray/variables.h"
#include "util/mounts.h"

static void assert_list(const struct strv *list, const char *expected)
{
    AUTO_FREE char *joined = strv_join(list, " ");

    assert_string_equal(joined, expected);
}

static void test_what_belongs_to_a_node_or_a_step_stays_behind(void **state)
{
    AUTO_STRV struct strv env =
        strv_split("HF_HOME=/h SLURM_PROCID=3 PMIX_RANK=3 RANK=3 RANKING=up CUDA_VISIBLE_DEVICES=1 "
                   "CUDA_HOME=/c TMPDIR=/t OMP_NUM_THREADS=8 OMPI_MCA_btl=tcp RAY_AUTH_TOKEN=s "
                   "RAY_DEDUP_LOGS=0 VLLM_HOST_IP=10.0.0.1",
                   " ");
    AUTO_STRV struct strv node = strv_split("SLURM_JOB_ID=7 SLURM_PROCID=1 TMPDIR=/n A=b", " ");

    (void)state;
    environment_make_portable(&env);
    environment_add_node(&env, &node);
    assert_list(&env, "HF_HOME=/h RANKING=up CUDA_HOME=/c OMPI_MCA_btl=tcp RAY_DEDUP_LOGS=0 "
                      "SLURM_JOB_ID=7 TMPDIR=/n");
}

static void test_a_nodes_default_travels_only_if_the_user_changed_it(void **state)
{
    AUTO_STRV struct strv env = {0};
    AUTO_STRV struct strv heads = strv_split("NCCL_SOCKET_IFNAME=ib0 GLOO_SOCKET_IFNAME=ib0", " ");

    (void)state;
    variables_apply(&env, ADDED_FOR_NODE, &heads, NULL);
    env_set(&env, "NCCL_SOCKET_IFNAME", "eth");
    environment_make_portable(&env);
    assert_list(&env, "NCCL_SOCKET_IFNAME=eth");
}

static void test_what_a_later_client_is_warned_of(void **state)
{
    static const struct {
        const char *client, *workers, *names;
    } cases[] = {
        {"A=1 B=2", "B=2 A=1 C=3", ""},
        {"A=1 B=2 C=", "A=2", "A B C"},
        {"PATH=/a:/b", "PATH=/venv:/a:/b", ""},
        {"PYTHONPATH=/new:/a", "PYTHONPATH=/a", "PYTHONPATH"},
        {"LIST=a", "LIST=a:b", "LIST"},
        {"VIRTUAL_ENV=/v PS1=v CONDA_SHLVL=2 LOADEDMODULES=x A=1", "", "A"},
        {"not-an-assignment", "", ""},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_STRV struct strv client = strv_split(cases[i].client, " ");
        AUTO_STRV struct strv workers = strv_split(cases[i].workers, " ");
        AUTO_STRV struct strv names = environment_lacking(&client, &workers);

        assert_list(&names, cases[i].names);
    }
}

static void test_a_containers_mounts_are_traced_to_their_sources(void **state)
{
    static const char ours[] = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n"
                               "2 1 0:40 / /lustre rw - lustre mds:/fs rw\n"
                               "3 1 0:40 /users/al /home/al rw - lustre mds:/fs rw\n"
                               "short\n";
    static const char theirs[] = "7 6 8:1 /opt/hidden /data rw\n"
                                 "8 7 0:40 /users/al/my\\040data /data ro\n"
                                 "9 6 0:40 /users/alice /other rw\n"
                                 "10 6 0:40 / /all rw\n"
                                 "11 6 8:1 /opt/x /local rw\n"
                                 "12 6 0:77 / /squashed ro\n";
    static const char *const cases[][2] = {
        {"/data", "/lustre/users/al/my data /home/al/my data"},
        {"/other", "/lustre/users/alice"},
        {"/all", "/lustre"},
        {"/local", "/opt/x"},
        {"/squashed", ""},
        {"/nothing", ""},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_STRV struct strv paths = mount_candidates(theirs, ours, cases[i][0]);

        assert_list(&paths, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_what_belongs_to_a_node_or_a_step_stays_behind),
        cmocka_unit_test(test_a_nodes_default_travels_only_if_the_user_changed_it),
        cmocka_unit_test(test_what_a_later_client_is_warned_of),
        cmocka_unit_test(test_a_containers_mounts_are_traced_to_their_sources),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

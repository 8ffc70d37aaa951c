/* Each audience gets the variables that lead it to the cluster, and they can be taken back. */
#include "tables.h"

#include "added.h"
#include "ray/variables.h"

#define STATUS                                                                                     \
    "{'job': 7, 'head_address': '10.0.0.1', 'folder': '/tmp/f', 'auth': 'token', 'node_count': 2," \
    " 'cpus': 32, 'start_timeout': 300, 'ports': {'gate': 1, 'gcs': 2, 'first_free': 16}}"

static void test_audiences(void **state)
{
    static const struct {
        const char *name, *values[3]; /* for an outsider, the command and Ray */
    } cases[] = {
        {"RAY_ADDRESS", {"10.0.0.1:1", "10.0.0.1:1", "10.0.0.1:2"}},
        {"RAY_AUTH_MODE", {"token", "token", "token"}},
        {"RAY_AUTH_TOKEN_PATH", {"-", "/tmp/f/token", "/tmp/f/token"}},
        {"SRAY_CPUS", {"32", "32", "32"}},
        {"SRAY_FREE_PORT", {"16", "16", "16"}},
        {"SRAY_JOB", {"-", "7", "7"}},
        {"SRAY_ADDRESS", {"10.0.0.1:1", "10.0.0.1:1", "10.0.0.1:1"}},
        {"SRAY_HOOK", {"-", "-", "-"}},
        {"VLLM_PORT", {"-", "24", "24"}},
        {"RAY_gcs_rpc_server_connect_timeout_s", {"300", "300", "-"}},
        {"RAY_USAGE_STATS_ENABLED", {"-", "-", "0"}},
    };
    json_auto_t *status = parse(STATUS);

    (void)state;
    for (enum audience audience = FOR_OUTSIDER; audience <= FOR_RAY; audience++) {
        AUTO_STRV struct strv env = cluster_variables(status, "n1", audience);
        AUTO_STRV struct strv defaults = cluster_defaults(status, audience);

        env_merge(&env, &defaults);
        for (size_t i = 0; i < LENGTH(cases); i++) {
            const char *value = env_get(&env, cases[i].name);

            assert_string_equal(value ? value : "-", cases[i].values[audience]);
        }
    }
}

static void test_a_site_without_tokens(void **state)
{
    json_auto_t *status = parse("{'auth': 'none'}");
    AUTO_STRV struct strv env = cluster_variables(status, "n1", FOR_COMMAND);

    (void)state;
    assert_string_equal(env_get(&env, "RAY_AUTH_MODE"), "disabled");
    assert_null(env_get(&env, "RAY_AUTH_TOKEN_PATH"));
}

static const char *get(void *env, const char *name)
{
    return env_get(env, name);
}

static void unset(void *env, const char *name)
{
    env_unset(env, name);
}

static const struct environment_access in_list = {get, unset};

static void test_only_what_is_still_ours_is_forgotten(void **state)
{
    AUTO_STRV struct strv env = strv_split("STALE=old MINE=user", " ");
    AUTO_STRV struct strv variables = strv_split("STALE=new CHANGED=1 GONE=1 ODD=a:b,c", " ");
    AUTO_STRV struct strv defaults = strv_split("MINE=default EMPTY=", " ");

    (void)state;
    variables_apply(&env, ADDED_FOR_CLUSTER, &variables, &defaults);
    assert_string_equal(env_get(&env, "STALE"), "new");
    assert_string_equal(env_get(&env, "EMPTY"), "");
    env_set(&env, "CHANGED", "2");
    env_unset(&env, "GONE");
    added_forget(ADDED_FOR_CLUSTER, &in_list, &env);
    assert_words(&env, "MINE=user CHANGED=2");
}

static void test_lists_are_added_to(void **state)
{
    static const struct {
        const char *before, *name, *after, *forgotten;
    } cases[] = {
        {"", "PYTHONPATH", "/hook", "-"},
        {"PYTHONPATH=/a::b", "PYTHONPATH", "/hook:/a::b", "/hook:/a::b"},
        {"PYTHONPATH=/a:/hook", "PYTHONPATH", "/a:/hook", "/a:/hook"},
        {"", "NO_PROXY", "n1,n2", "-"},
        {"", "no_proxy", "-", "-"},
        {"no_proxy=n2,.edu", "no_proxy", "n1,n2,.edu", "n1,n2,.edu"},
        {"no_proxy=.edu", "NO_PROXY", "-", "-"},
        {"no_proxy=.edu NO_PROXY=*", "NO_PROXY", "*", "*"},
    };
    AUTO_STRV struct strv variables = strv_split("SRAY_HOOK=/hook SRAY_HOSTS=n1,n2,n1", " ");

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_STRV struct strv env = strv_split(cases[i].before, " ");
        const char *name = cases[i].name;

        variables_apply(&env, ADDED_FOR_CLUSTER, &variables, NULL);
        assert_string_equal(env_get(&env, name) ? env_get(&env, name) : "-", cases[i].after);
        added_forget(ADDED_FOR_CLUSTER, &in_list, &env);
        assert_string_equal(env_get(&env, name) ? env_get(&env, name) : "-", cases[i].forgotten);
    }
}

static void test_a_large_clusters_hosts_are_its_subnet(void **state)
{
    json_auto_t *status = parse("{'network': '10.0.0.0/16', 'nodes': ["
                                " {'name': 'n1', 'address': '10.0.0.1', 'head': true},"
                                " {'name': 'n2', 'address': '10.0.0.2'}, {'name': 'late'}]}");
    json_t *nodes = json_object_get(status, "nodes");
    AUTO_FREE char *few = cluster_hosts(status);

    (void)state;
    assert_string_equal(few, "localhost,127.0.0.1,n1,10.0.0.1,n2,10.0.0.2");
    while (json_array_size(nodes) < 10000)
        list_add(nodes, json_incref(json_array_get(nodes, 1)));

    AUTO_FREE char *many = cluster_hosts(status);
    assert_string_equal(many, "localhost,127.0.0.1,n1,10.0.0.1,10.0.0.0/16");
}

static void test_a_damaged_list_takes_nothing_else(void **state)
{
    static const char *const lists[] = {"", ",", ":", "PATH", "PATH:", "PATH:zz,=:1,,:"};

    (void)state;
    assert_int_equal(setenv("PATH", "/bin", 1), 0);
    for (size_t i = 0; i < LENGTH(lists); i++) {
        assert_int_equal(setenv(ADDED_FOR_NODE, lists[i], 1), 0);
        added_forget_own(ADDED_FOR_NODE);
        assert_null(getenv(ADDED_FOR_NODE));
        assert_string_equal(getenv_or("PATH", ""), "/bin");
    }
}

static void test_the_hostfile(void **state)
{
    json_auto_t *status = parse("{'nodes': [{'name': 'n2', 'allocated_cpus': 4, 'cpus': 0},"
                                " {'name': 'n1', 'allocated_cpus': 8, 'allocated_gpus': 2},"
                                " {'name': 'n3', 'allocated_cpus': 8, 'state': 'gone'},"
                                " {'name': 'n2', 'allocated_cpus': 1}]}");
    AUTO_FREE char *text = cluster_hostfile(status);

    (void)state;
    assert_string_equal(text, "n2 slots=5\nn1 slots=2\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_audiences),
        cmocka_unit_test(test_a_site_without_tokens),
        cmocka_unit_test(test_only_what_is_still_ours_is_forgotten),
        cmocka_unit_test(test_lists_are_added_to),
        cmocka_unit_test(test_a_large_clusters_hosts_are_its_subnet),
        cmocka_unit_test(test_a_damaged_list_takes_nothing_else),
        cmocka_unit_test(test_the_hostfile),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

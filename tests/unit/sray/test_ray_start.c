/* A node's share and the user's options become its object store and its `ray start` line. */
#include "tables.h"

#include "ray/flags.h"
#include "ray/memory_plan.h"
#include "ray/start_line.h"

static void test_the_object_store(void **state)
{
    static const struct {
        const char *wanted;
        int64_t memory, free_shm, store; /* in MiB */
        const char *warning, *error;
    } cases[] = {
        {"30%", 1000, 5000, 300, NULL, NULL},
        {"90%", 1000, 5000, 900, NULL, NULL},
        {"4GiB", 8000, 5000, 4096, NULL, NULL},
        {"30%", 100, 5000, 80, NULL, NULL},
        {"30%", 30000000, 30000000, 9000000, NULL, NULL},
        {"4G", 8000, 1000, 950, "only 1000 MiB free", NULL},
        {"30%", 8000, 64, 80, "only 64 MiB free", NULL},
        {"4G", 4096, 9000, 4096, NULL, "4.0 GiB does not fit in the job's 4.0 GiB"},
        {"30%", 50, 5000, 80, NULL, "raise --mem"},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct memory_plan plan =
            memory_plan(cases[i].wanted, cases[i].memory << 20, cases[i].free_shm << 20);
        AUTO_FREE char *warning = plan.warning, *error = plan.error;

        assert_int_equal(plan.object_store, cases[i].store << 20);
        assert_int_equal(warning != NULL, cases[i].warning != NULL);
        assert_int_equal(error != NULL, cases[i].error != NULL);
        if (cases[i].warning)
            assert_mentions(warning, cases[i].warning);
        if (cases[i].error)
            assert_mentions(error, cases[i].error);
    }
}

static void test_memory_that_slurm_does_not_allocate(void **state)
{
    static const struct {
        const char *hardware;
        int64_t memory; /* of 1280, on 64 cores of 2 threads */
    } cases[] = {
        {"{'cpus': 64, 'topology': {'cores': 64, 'threads': 128}}", 1280},
        {"{'cpus': 4, 'topology': {'cores': 4, 'threads': 8}}", 80},
        {"{'cpus': 8, 'topology': {'cores': 4, 'threads': 8}}", 80},
        {"{'cpus': 8, 'topology': {'cores': 64, 'threads': 128}}", 80},
        {"{'cpus': 999}", 1280},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        json_auto_t *hardware = parse(cases[i].hardware);

        assert_int_equal(memory_by_cpus(hardware, 1280, 128), cases[i].memory);
    }
}

static char *line_of(bool is_head, const char *options)
{
    json_auto_t *status = parse("{'head_address': '10.0.0.1', 'folder': '/tmp/f',"
                                " 'ports': {'gcs': 2, 'dashboard': 3, 'client': 4}}");
    json_auto_t *node = parse("{'name': 'n2', 'address': '10.0.0.2', 'cpus': 8, 'gpus': 1,"
                              " 'memory': 1000, 'object_store': 300, 'spill': '/a b',"
                              " 'labels': {'rack': 'r1'}}");
    json_auto_t *settings = parse(options);

    put_flag(node, "head", is_head);
    AUTO_STRV struct strv line = ray_start_line(status, node, settings, NULL);
    return shell_line(&line);
}

static void test_a_worker_and_a_head(void **state)
{
    AUTO_FREE char *worker = line_of(false, "{}"), *head = line_of(true, "{}");

    (void)state;
    assert_mentions(worker, "start --address=10.0.0.1:2 ");
    assert_mentions(worker, " --node-ip-address=10.0.0.2 --node-name=n2 --num-cpus=8 --num-gpus=1 "
                            "--memory=700 --object-store-memory=300 "
                            "'--object-spilling-directory=/a b' ");
    assert_mentions(head, "start --head --port=2 --ray-client-server-port=4 "
                          "--include-dashboard=false ");
    assert_null(strstr(head, "--address"));
}

static void test_the_users_flags_come_last(void **state)
{
    static const struct {
        bool is_head;
        const char *options, *ending;
    } cases[] = {
        {false, "{'args': '--a', 'head-args': '--b'}", "=0 --a --labels=rack=r1"},
        {true, "{'args': '--a', 'head-args': '--b'}", "=0 --a --b --labels=rack=r1"},
        {false, "{'args': '--block --num-cpus 2'}", "=0 --num-cpus 2 --labels=rack=r1"},
        {true, "{'args': '--labels=a=1', 'head-args': '--labels b=2'}",
         "=0 --labels=rack=r1,a=1,b=2"},
        {false, "{'args': '--labels='}", "=0 --labels=rack=r1"},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_FREE char *line = line_of(cases[i].is_head, cases[i].options);

        assert_string_equal(line + strlen(line) - strlen(cases[i].ending), cases[i].ending);
    }
}

static void test_resources_however_they_were_quoted(void **state)
{
    static const char *const given[] = {
        "--resources='{\"a b\": 2, \"c:d\": 0.5}'",
        "--resources={\"a b\": 2, \"c:d\": 0.5}",
        "--resources {\"a b\":2,\"c:d\":0.5} --other",
        "--resources='{a b: 2, c:d: 0.5}'",
        "--other='it {' --resources={'a b' : 2, c:d:0.5}",
        "--resources={\\\"a\\ b\\\":2,\\\"c:d\\\":0.5}",
    };
    static const char *const senseless[] = {"", "{", "{a}", "{a: b}", "{: 1}", "[1]", "{\xff: 1}"};

    (void)state;
    for (size_t i = 0; i < LENGTH(given); i++) {
        AUTO_STRV struct strv flags = flags_split(given[i]);
        AUTO_STRV struct strv values = flags_take(&flags, "--resources");

        assert_int_equal(values.count, 1);
        json_auto_t *resources = flags_parse_resources(values.items[0]);
        assert_json(resources, "{'a b': 2, 'c:d': 0.5}");
    }
    for (size_t i = 0; i < LENGTH(senseless); i++)
        assert_null(flags_parse_resources(senseless[i]));
}

static void test_a_programs_flags_go_to_the_head_below_the_users(void **state)
{
    json_auto_t *node = parse("{'head': true}");
    json_auto_t *settings =
        parse("{'args': '--resources={x:1}', 'head-args': '--resources={a:2}'}");
    json_auto_t *client_env = parse("{'head_flags': ['--resources={a: 9, b: 3}', '--labels=k=v']}");
    AUTO_STRV struct strv heads = ray_start_line(NULL, node, settings, client_env);

    (void)state;
    assert_true(strv_contains(&heads, "--resources={\"a\": 2, \"b\": 3}"));
    assert_true(strv_contains(&heads, "--labels=k=v"));

    put_flag(node, "head", false);
    AUTO_STRV struct strv workers = ray_start_line(NULL, node, settings, client_env);
    assert_true(strv_contains(&workers, "--resources={\"x\": 1}"));
    assert_true(strv_contains(&workers, "--labels="));
}

static void test_counts_follow_the_users_flags(void **state)
{
    static const char *const cases[][2] = {
        {"{}", "{'cpus': 8, 'gpus': 2, 'memory': 1000, 'object_store': 300}"},
        {"{'args': '--num-gpus=0 --num-cpus 4 --num-cpus=3', 'head-args': '--num-gpus=1'}",
         "{'cpus': 3, 'gpus': 0, 'memory': 1000, 'object_store': 300}"},
        {"{'args': '--object-store-memory=100'}",
         "{'cpus': 8, 'gpus': 2, 'memory': 1000, 'object_store': 100}"},
        {"{'args': '--object-store-memory=2000'}",
         "{'cpus': 8, 'gpus': 2, 'memory': 2700, 'object_store': 2000}"},
        {"{'args': '--memory=50 --num-cpus=many'}",
         "{'cpus': 8, 'gpus': 2, 'memory': 350, 'object_store': 300}"},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        json_auto_t *node = parse(cases[0][1]), *settings = parse(cases[i][0]);

        ray_apply_counts(node, settings);
        assert_json(node, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_object_store),
        cmocka_unit_test(test_memory_that_slurm_does_not_allocate),
        cmocka_unit_test(test_a_worker_and_a_head),
        cmocka_unit_test(test_the_users_flags_come_last),
        cmocka_unit_test(test_resources_however_they_were_quoted),
        cmocka_unit_test(test_a_programs_flags_go_to_the_head_below_the_users),
        cmocka_unit_test(test_counts_follow_the_users_flags),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

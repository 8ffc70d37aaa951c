/* Objects are shared, not copied; and Python functions can be called where there is Ray. */
#include "suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    NUMBERS = 1 << 20
};

#define TOTAL ((long)NUMBERS * (NUMBERS - 1) / 2)

/* Where a task found its input, as /proc/self/maps tells it. */
struct sighting {
    char node[CLUSTER_MAX_NAME + 1], permissions[8], file[128];
    unsigned long inode, offset;
};

static long numbers[NUMBERS];

static cluster_future_t *put(size_t size)
{
    cluster_future_t *object;

    assert_ok(cluster_put(cluster, numbers, size, &object));
    return object;
}

static int look(cluster_task_t *task, const void *arg, size_t size)
{
    struct sighting seen = {0};
    FILE *maps = fopen("/proc/self/maps", "r");
    const void *input;
    char line[1024], *at;

    if (!maps || cluster_task_input(task, 0, &input, &size) || (uintptr_t)input % CLUSTER_ALIGNMENT)
        abort();
    while (fgets(line, sizeof line, maps)) {
        uintptr_t start = strtoul(line, &at, 16), end = strtoul(at + 1, &at, 16);

        if ((uintptr_t)input < start || (uintptr_t)input >= end)
            continue;
        memcpy(seen.permissions, at + 1, 4);
        seen.offset = strtoul(at + 6, &at, 16) + (uintptr_t)input - start;
        seen.inode = strtoul(at + strcspn(at + 1, " ") + 1, &at, 10);
        (void)snprintf(seen.file, sizeof seen.file, "%s", at);
    }
    (void)fclose(maps);
    (void)snprintf(seen.node, sizeof seen.node, "%s", cluster_task_node(task));
    mark_add(arg);
    mark_await(arg, CPUS);
    return cluster_set_result(task, &seen, sizeof seen);
}

static void a_node_s_workers_map_the_same_pages_read_only(void **state)
{
    struct mark together = mark_new();
    cluster_future_t *object = put(sizeof numbers), *futures[CPUS];
    struct sighting seen[CPUS];

    (void)state;
    for (size_t i = 0; i < CPUS; i++)
        futures[i] = submit("look", &together, sizeof together, with_input(object));
    cluster_release(object);
    for (size_t i = 0; i < CPUS; i++) {
        take(futures[i], &seen[i], sizeof *seen);
        assert_string_equal(seen[i].permissions, "r--s");
        assert_non_null(strstr(seen[i].file, on_ray() ? "plasma" : "libcluster-object"));
        for (size_t j = 0; j < i; j++) {
            if (strcmp(seen[i].node, seen[j].node) == 0)
                assert_true(seen[i].inode == seen[j].inode && seen[i].offset == seen[j].offset);
        }
    }
}

static void objects_of_any_size_are_inputs_and_can_be_read(void **state)
{
    static const long counts[] = {0, 3, 8191, 8192, NUMBERS};
    static long results[100], zeroes[LENGTH(results)];

    (void)state;
    for (size_t i = 0; i < LENGTH(counts); i++) {
        cluster_future_t *object = put((size_t)counts[i] * sizeof(long));
        const void *data;
        size_t size;

        assert_ok(cluster_map(cluster, "sum", zeroes, LENGTH(results), sizeof(long), results,
                              sizeof(long), with_input(object)));
        for (size_t n = 0; n < LENGTH(results); n++)
            assert_int_equal(results[n], counts[i] * (counts[i] - 1) / 2);
        assert_ok(cluster_get(object, &data, &size));
        assert_int_equal(size, (size_t)counts[i] * sizeof(long));
        assert_int_equal(memcmp(data, numbers, size), 0);
        assert_int_equal(take_long(submit_long("sum", 0, with_input(object))), results[0]);
        cluster_release(object);
    }
}

static int put_and_sum(cluster_task_t *task, const void *arg, size_t size)
{
    cluster_t *inner = cluster_task_cluster(task);
    cluster_opts_t *opts = cluster_opts_new();
    cluster_future_t *object = NULL, *total = NULL;
    const void *data;
    int error = cluster_put(inner, arg, size, &object) || cluster_opts_inputs(opts, &object, 1) ||
                cluster_submit(inner, "sum", NULL, 0, opts, &total) ||
                cluster_get(object, &data, NULL) || memcmp(data, arg, size) != 0 ||
                cluster_get(total, &data, &size) || cluster_set_result(task, data, size);

    cluster_release(object);
    cluster_release(total);
    cluster_opts_free(opts);
    return error;
}

static void a_task_can_put(void **state)
{
    (void)state;
    assert_int_equal(take_long(submit("put_and_sum", numbers, sizeof numbers, NULL)), TOTAL);
}

static cluster_future_t *python_json(const char *target, const char *json,
                                     const cluster_opts_t *opts)
{
    cluster_future_t *future;

    assert_ok(cluster_python_json(cluster, target, json, opts, &future));
    return future;
}

static void assert_text(cluster_future_t *future, const char *text)
{
    const void *data;

    assert_ok(cluster_get_timed(future, PATIENCE, &data, NULL));
    assert_string_equal(data, text);
    cluster_release(future);
}

static void python_needs_ray(void **state)
{
    cluster_future_t *future;

    (void)state;
    assert_code(cluster_python_json(cluster, "math:sqrt", "4", NULL, &future), CLUSTER_ECLUSTER,
                "--ray-cluster");
}

static void python_takes_bytes_json_and_inputs(void **state)
{
    cluster_future_t *future, *object = put(sizeof numbers), *three = submit("echo", "3", 1, NULL);

    (void)state;
    assert_text(python_json("builtins:sorted", "[3, 1, 2]", NULL), "[1, 2, 3]");
    assert_text(python_json("builtins:pow", "2", with_input(three)), "8");
    assert_ok(cluster_python(cluster, "binascii:hexlify", "\0\xff", 2, NULL, &future));
    assert_text(future, "00ff");

    /* An object goes to Python, and Python's result to C. */
    assert_ok(cluster_python(cluster, "operator:concat", NULL, 0, with_input(object), &future));
    assert_int_equal(take_long(submit_long("sum", 0, with_input(future))), TOTAL);
    cluster_release(future);
    cluster_release(object);
    cluster_release(three);
}

static void python_failures_come_back(void **state)
{
    cluster_future_t *future = python_json("statistics:mean", "[]", NULL);

    (void)state;
    assert_code(cluster_get(future, NULL, NULL), CLUSTER_ETASK, "Python call 'statistics:mean'");
    assert_non_null(strstr(cluster_error(future), "statistics.py\", line"));
    assert_fails(future, CLUSTER_ETASK, "StatisticsError: mean requires at least one data point");
    assert_fails(python_json("no_such_module:f", "0", NULL), CLUSTER_ETASK, "ModuleNotFoundError");
    assert_fails(python_json("math:sqrt", "{", NULL), CLUSTER_ETASK, "JSONDecodeError");

    cluster_opts_t *limited = fresh_opts();
    assert_ok(cluster_opts_timeout(limited, 0.5));
    assert_fails(python_json("time:sleep", "999", limited), CLUSTER_EEXPIRED, "time-out of 0.5 s");
    assert_ok(cluster_python(cluster, "builtins:len", "abc", 3, NULL, &future));
    assert_fails(future, CLUSTER_ETASK, "returned int; return bytes");

    cluster_opts_t *once = fresh_opts();
    assert_ok(cluster_opts_retries(once, 0));
    assert_fails(python_json("os:_exit", "1", once), CLUSTER_ECRASHED, "did not finish");

    future = python_json("time:sleep", "1000", NULL);
    assert_ok(cluster_cancel(future));
    assert_fails(future, CLUSTER_ECANCELED, "cancelled");
}

int main(void)
{
    const struct CMUnitTest objects[] = {
        cmocka_unit_test(a_node_s_workers_map_the_same_pages_read_only),
        cmocka_unit_test(objects_of_any_size_are_inputs_and_can_be_read),
        cmocka_unit_test(a_task_can_put),
    };
    const struct CMUnitTest with_ray[] = {
        cmocka_unit_test(python_takes_bytes_json_and_inputs),
        cmocka_unit_test(python_failures_come_back),
    };
    const struct CMUnitTest without_ray[] = {cmocka_unit_test(python_needs_ray)};

    if (cluster_register("look", look, NULL) || cluster_register("put_and_sum", put_and_sum, NULL))
        return 1;
    suite_register();
    cluster_serve();
    for (long i = 0; i < NUMBERS; i++)
        numbers[i] = i;
    return cmocka_run_group_tests(objects, suite_start, suite_stop) +
           (on_ray() ? cmocka_run_group_tests(with_ray, suite_start, suite_stop)
                     : cmocka_run_group_tests(without_ray, suite_start, suite_stop));
}

/*
 * Fails each of the library's allocations in turn, in the driver and then in workers, while a
 * program uses every kind of call. A call may fail, but never gives a wrong result, hangs or leaks.
 */
#include "suite.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORKER_SETTING "TEST_MEMORY_WORKERS"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size), *__wrap_realloc(void *memory, size_t size);

static atomic_long countdown; /* the allocation that brings it to zero fails */
static struct mark *failures_in_workers;

static bool must_fail(void)
{
    if (atomic_fetch_sub(&countdown, 1) != 1)
        return false;
    /* Only the first worker to get this far fails, so that retries can succeed. */
    return !failures_in_workers || mark_add(failures_in_workers) == 1;
}

void *__wrap_malloc(size_t size)
{
    return must_fail() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return must_fail() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size)
{
    return must_fail() ? NULL : __real_realloc(memory, size);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Returns whether the call gave the value. To give another is never allowed. */
static bool gives(int error, cluster_future_t **future, long expected)
{
    const void *data;

    if (!error)
        error = cluster_get_timed(*future, PATIENCE, &data, NULL);
    if (error == CLUSTER_ETIMEDOUT || (!error && *(const long *)data != expected) ||
        (error && !*cluster_last_error()))
        abort();
    cluster_release(*future);
    *future = NULL;
    return !error;
}

static bool use_objects(cluster_t *own)
{
    static long numbers[10000] = {1, 2, 3};
    cluster_opts_t *opts = cluster_opts_new();
    cluster_future_t *object = NULL, *total = NULL;
    bool worked = opts && !cluster_put(own, numbers, sizeof numbers, &object) &&
                  !cluster_opts_inputs(opts, &object, 1) &&
                  gives(cluster_submit(own, "sum", NULL, 0, opts, &total), &total, 6) &&
                  gives(0, &object, 1);

    cluster_release(object);
    cluster_opts_free(opts);
    return worked;
}

static int nest(cluster_task_t *task, const void *arg, size_t size)
{
    return use_objects(cluster_task_cluster(task)) ? cluster_set_result(task, arg, size) : 1;
}

static int same(cluster_task_t *task, const void *arg, size_t size)
{
    return cluster_set_result(task, arg, size);
}

static bool use_an_actor(cluster_t *own)
{
    cluster_future_t *future;
    cluster_actor_t actor;

    return !cluster_actor_create(own, "mirror", NULL, 0, NULL, &actor) &&
           gives(cluster_actor_call(own, actor, "same", &(long){4}, sizeof(long), NULL, &future),
                 &future, 4) &&
           !cluster_actor_destroy(own, actor);
}

static bool use_a_map(cluster_t *own)
{
    long items[] = {5, 6, 7}, results[LENGTH(items)];

    if (cluster_map(own, "echo", items, LENGTH(items), sizeof(long), results, sizeof(long), NULL))
        return false;
    assert_memory_equal(items, results, sizeof items);
    return true;
}

static bool use_everything(void)
{
    cluster_config_t *config = cluster_config_new();
    cluster_nodes_t *nodes = NULL;
    cluster_future_t *future;
    cluster_t *own = NULL;
    bool worked =
        config && !cluster_config_resource(config, "CPU", 1) && !cluster_config_bind(config, 0) &&
        !cluster_init(config, &own) && !cluster_nodes(own, &nodes) && use_a_map(own) &&
        use_objects(own) &&
        gives(cluster_submit(own, "nest", &(long){3}, sizeof(long), NULL, &future), &future, 3) &&
        use_an_actor(own);

    cluster_nodes_free(nodes);
    cluster_config_free(config);
    assert_ok(cluster_finalize(own));
    return worked;
}

static void each_allocation_of_the_driver_fails_in_turn(void **state)
{
    long turn = 0;
    bool worked;

    (void)state;
    do {
        countdown = ++turn;
        worked = use_everything();
    } while (countdown <= 0);
    countdown = 0;
    assert_true(worked);
    assert_true(turn > 50);
}

static void each_allocation_of_a_worker_fails_in_turn(void **state)
{
    struct mark failures;
    long turn = 0;
    bool worked;

    (void)state;
    do {
        char setting[sizeof failures.path + 32];

        failures = mark_new();
        (void)snprintf(setting, sizeof setting, "%ld %s", ++turn, failures.path);
        assert_int_equal(setenv(WORKER_SETTING, setting, 1), 0);
        worked = use_everything();
    } while (mark_count(&failures));
    assert_true(worked);
    assert_true(turn > 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_allocation_of_the_driver_fails_in_turn),
        cmocka_unit_test(each_allocation_of_a_worker_fails_in_turn),
    };
    static struct mark failures;
    char *setting = getenv(WORKER_SETTING);

    countdown = 1;
    if (cluster_register("nest", nest, NULL) != CLUSTER_ENOMEM ||
        cluster_register("nest", nest, NULL) ||
        cluster_register_actor("mirror", same, NULL, NULL) ||
        cluster_register_method("mirror", "same", same))
        return 1;
    suite_register();
    if (setting) {
        countdown = strtol(setting, &setting, 10);
        (void)snprintf(failures.path, sizeof failures.path, "%s", setting + 1);
        failures_in_workers = &failures;
    }
    cluster_serve();
    return cmocka_run_group_tests(tests, suite_start, suite_stop);
}

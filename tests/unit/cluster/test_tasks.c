/* Tasks and futures: results, waiting, cancelling, inputs, nesting, maps and threads. */
#include "suite.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static void results_of_every_size_come_back_aligned(void **state)
{
    static const size_t sizes[] = {0, 1, 15, 8192, 8193, 16385, 65536, 70001, 20 << 20};
    char *bytes = malloc(sizes[LENGTH(sizes) - 1]);

    (void)state;
    for (size_t i = 0; i < sizes[LENGTH(sizes) - 1]; i++)
        bytes[i] = (char)(i * 2654435761U >> 13);
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        cluster_future_t *future = submit("echo", bytes, sizes[i], NULL);
        const void *data;
        size_t size;

        assert_ok(cluster_get(future, &data, &size));
        assert_int_equal(size, sizes[i]);
        assert_int_equal(memcmp(data, bytes, size), 0);
        assert_int_equal((uintptr_t)data % CLUSTER_ALIGNMENT, 0);
        assert_int_equal(((const char *)data)[size], '\0');
        assert_string_equal(cluster_error(future), "");
        cluster_release(future);
    }
    free(bytes);
}

static void each_of_many_tasks_gets_its_own_result(void **state)
{
    static cluster_future_t *futures[50000];

    (void)state;
    for (size_t i = 0; i < LENGTH(futures); i++)
        futures[i] = submit_long("echo", (long)i, NULL);
    for (size_t i = 0; i < LENGTH(futures); i++)
        assert_int_equal(take_long(futures[i]), i);
}

static void a_time_out_leaves_the_task_running(void **state)
{
    struct mark latch = mark_new();
    cluster_future_t *future = submit("hold", &latch, sizeof latch, NULL);

    (void)state;
    assert_code(cluster_get_timed(future, 0, NULL, NULL), CLUSTER_ETIMEDOUT, "timed out");
    assert_code(cluster_get_timed(future, 0.05, NULL, NULL), CLUSTER_ETIMEDOUT, "timed out");
    mark_open(&latch);
    assert_int_equal(take_long(future), 1);
}

static void wait_brings_the_finished_to_the_front(void **state)
{
    struct mark latch = mark_new();
    cluster_future_t *slow = submit("hold", &latch, sizeof latch, NULL);
    cluster_future_t *quick = submit_long("echo", 1, NULL), *bad = submit("refuse", NULL, 0, NULL);
    cluster_future_t *futures[] = {slow, quick, bad};
    size_t finished;

    (void)state;
    assert_ok(cluster_wait(futures, 3, 2, PATIENCE, &finished));
    assert_int_equal(finished, 2);
    assert_true(futures[0] == quick && futures[1] == bad && futures[2] == slow);
    assert_code(cluster_wait(futures, 3, 3, 0.01, &finished), CLUSTER_ETIMEDOUT, "2 of 3");
    assert_int_equal(finished, 2);
    mark_open(&latch);
    assert_ok(cluster_wait(futures, 3, 3, CLUSTER_FOREVER, NULL));
    for (size_t i = 0; i < 3; i++)
        cluster_release(futures[i]);
}

static void cancel_stops_queued_and_running_tasks(void **state)
{
    struct mark latch = mark_new(), never = mark_new(), next = mark_new();
    cluster_future_t *running[CPUS];

    (void)state;
    for (size_t i = 0; i < CPUS; i++)
        running[i] = submit("hold", &latch, sizeof latch, NULL);
    mark_await(&latch, CPUS);

    cluster_future_t *queued = submit("mark", &never, sizeof never, NULL);
    assert_ok(cluster_cancel(queued));
    assert_fails(queued, CLUSTER_ECANCELED, "task 'mark' was cancelled");
    for (size_t i = 0; i < CPUS; i++) {
        assert_ok(cluster_cancel(running[i]));
        assert_fails(running[i], CLUSTER_ECANCELED, "cancelled");
    }

    /* The latch never opens, so these can all run only if those workers were killed. */
    for (size_t i = 0; i < CPUS; i++)
        running[i] = submit("hold", &next, sizeof next, NULL);
    mark_await(&next, CPUS);
    mark_open(&next);
    for (size_t i = 0; i < CPUS; i++) {
        assert_ok(cluster_get(running[i], NULL, NULL));
        assert_ok(cluster_cancel(running[i]));
        assert_in_range(take_long(running[i]), 1, CPUS);
    }
    assert_int_equal(mark_count(&latch), CPUS);
    assert_int_equal(mark_count(&never), 0);
}

/* After thousands of tiny tasks, those behind the slow one are sent to its worker too. */
static void a_slow_task_holds_up_no_others(void **state)
{
    static cluster_future_t *futures[10000];
    struct mark latch = mark_new();
    cluster_future_t *slow = NULL;

    (void)state;
    for (size_t i = 0; i < LENGTH(futures); i++) {
        futures[i] = submit_long("echo", (long)i, NULL);
        if (i == LENGTH(futures) / 2)
            slow = submit("hold", &latch, sizeof latch, NULL);
    }
    for (size_t i = 0; i < LENGTH(futures); i++)
        assert_int_equal(take_long(futures[i]), i);
    mark_open(&latch);
    assert_int_equal(take_long(slow), 1);
}

static void a_released_task_still_runs(void **state)
{
    struct mark ran = mark_new();

    (void)state;
    cluster_release(submit("mark", &ran, sizeof ran, NULL));
    mark_await(&ran, 1);
    assert_int_equal(mark_count(&ran), 1);
}

static void futures_are_inputs(void **state)
{
    cluster_future_t *top = submit_long("sum", 1, NULL);
    cluster_future_t *sides[] = {submit_long("sum", 10, with_input(top)),
                                 submit_long("sum", 100, with_input(top)), top};
    cluster_opts_t *opts = fresh_opts();

    (void)state;
    assert_ok(cluster_opts_inputs(opts, sides, LENGTH(sides)));

    cluster_future_t *bottom = submit_long("sum", 1000, opts);
    for (size_t i = 0; i < LENGTH(sides); i++)
        cluster_release(sides[i]);
    assert_int_equal(take_long(bottom), 1000 + 11 + 101 + 1);
}

static cluster_future_t *chain_from(cluster_future_t *last, size_t length)
{
    cluster_opts_t *opts = fresh_opts();

    while (length--) {
        cluster_future_t *previous = last;

        assert_ok(cluster_opts_inputs(opts, &previous, 1));
        last = submit_long("sum", 1, opts);
        cluster_release(previous);
    }
    return last;
}

static void a_failure_runs_down_a_long_chain(void **state)
{
    struct mark latch = mark_new();
    cluster_future_t *held = submit("hold", &latch, sizeof latch, NULL);
    cluster_future_t *last = chain_from(submit("refuse", NULL, 0, with_input(held)), 100000);

    (void)state;
    mark_open(&latch);
    assert_fails(last, CLUSTER_EINPUT, "task 'refuse' failed");
    assert_int_equal(take_long(chain_from(held, 1000)), 1001);
}

static int fibonacci(cluster_task_t *task, const void *arg, size_t size)
{
    long n = *(const long *)arg, total = n < 2 ? n : 0;
    cluster_future_t *children[2] = {NULL, NULL};
    int error = 0;

    for (long i = 0; n >= 2 && !error && i < 2; i++)
        error = cluster_submit(cluster_task_cluster(task), "fibonacci", &(long){n - 1 - i}, size,
                               NULL, &children[i]);
    for (long i = 0; n >= 2 && i < 2; i++) {
        const void *data;

        if (!error && !(error = cluster_get(children[i], &data, NULL)))
            total += *(const long *)data;
        cluster_release(children[i]);
    }
    return error ? cluster_fail(task, error, cluster_last_error()) : return_long(task, total);
}

static void more_tasks_than_cpus_can_wait_for_children(void **state)
{
    (void)state;
    assert_int_equal(take_long(submit_long("fibonacci", 6, NULL)), 8);
}

/* Returns the line of the first thing that is wrong, or 0. */
static int use_the_cluster(cluster_task_t *task, const void *arg, size_t size)
{
    cluster_t *inner = cluster_task_cluster(task), *another;
    cluster_opts_t *opts = cluster_opts_new();
    cluster_future_t *first, *second, *bad, *held;
    long items[100], results[100];
    const void *data;

    for (long i = 0; i < 100; i++)
        items[i] = i;
    if (cluster_submit(inner, "sum", &items[5], sizeof(long), NULL, &first) ||
        cluster_opts_inputs(opts, &first, 1) ||
        cluster_submit(inner, "sum", &items[7], sizeof(long), opts, &second))
        return __LINE__;
    cluster_release(first);
    if (cluster_get(second, &data, NULL) || *(const long *)data != 12)
        return __LINE__;
    if (cluster_submit(inner, "refuse", NULL, 0, NULL, &bad) ||
        cluster_get(bad, NULL, NULL) != CLUSTER_ETASK || cluster_error_code(bad) != 42)
        return __LINE__;
    if (cluster_submit(inner, "hold", arg, size, NULL, &held) || cluster_cancel(held) ||
        cluster_get(held, NULL, NULL) != CLUSTER_ECANCELED)
        return __LINE__;
    if (cluster_map(inner, "sum", items, 100, sizeof(long), results, sizeof(long), NULL) ||
        memcmp(items, results, sizeof items) != 0)
        return __LINE__;
    if (cluster_finalize(inner) != CLUSTER_ESTATE || cluster_init(NULL, &another) != CLUSTER_ESTATE)
        return __LINE__;
    cluster_release(second);
    cluster_release(bad);
    cluster_release(held);
    cluster_opts_free(opts);
    return return_long(task, *(long *)cluster_task_user(task));
}

static void a_task_has_the_whole_interface(void **state)
{
    struct mark latch = mark_new();

    (void)state;
    assert_int_equal(take_long(submit("use_the_cluster", &latch, sizeof latch, NULL)), 77);
}

static int square(cluster_task_t *task, const void *arg, size_t size)
{
    int n = *(const int *)arg;

    if (size != sizeof n || n < 0)
        return cluster_fail(task, n, "a negative item");
    return return_long(task, (long)n * n);
}

static void map_puts_each_result_in_its_place(void **state)
{
    static int items[300000];
    static long results[LENGTH(items)];
    size_t count = LENGTH(items);

    (void)state;
    for (size_t i = 0; i < count; i++)
        items[i] = (int)i;
    assert_ok(
        cluster_map(cluster, "square", items, count, sizeof(int), results, sizeof(long), NULL));
    for (size_t i = 0; i < count; i++)
        assert_int_equal(results[i], i * i);

    assert_ok(cluster_map(cluster, "square", NULL, 0, sizeof(int), NULL, sizeof(long), NULL));
    assert_code(cluster_map(cluster, "square", items, 9, sizeof(int), results, 2, NULL),
                CLUSTER_EINVAL, "has 8 bytes, but cluster_map() expects 2");
    items[count / 2] = -1;
    assert_code(
        cluster_map(cluster, "square", items, count, sizeof(int), results, sizeof(long), NULL),
        CLUSTER_ETASK, "a negative item");
}

/* Returns non-NULL on failure; cmocka's assertions are for the main thread. */
static void *submit_and_check(void *base)
{
    for (long round = 0; round < 200; round++) {
        cluster_future_t *futures[8];
        const void *data;

        for (long i = 0; i < 8; i++) {
            if (cluster_submit(cluster, "echo", &(long){*(long *)base + i}, sizeof i, NULL,
                               &futures[i]))
                return base;
        }
        if (cluster_cancel(futures[7]))
            return base;
        for (long i = 0; i < 8; i++) {
            int error = cluster_get(futures[i], &data, NULL);

            if (error ? i != 7 : *(const long *)data != *(long *)base + i)
                return base;
            cluster_release(futures[i]);
        }
    }
    return NULL;
}

static void threads_share_a_cluster(void **state)
{
    long bases[] = {100, 200, 300, 400};
    pthread_t threads[LENGTH(bases)];

    (void)state;
    for (size_t i = 0; i < LENGTH(bases); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, submit_and_check, &bases[i]), 0);
    for (size_t i = 0; i < LENGTH(bases); i++) {
        void *failed;

        assert_int_equal(pthread_join(threads[i], &failed), 0);
        assert_null(failed);
    }
}

int main(void)
{
    static long user = 77;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_of_every_size_come_back_aligned),
        cmocka_unit_test(each_of_many_tasks_gets_its_own_result),
        cmocka_unit_test(a_time_out_leaves_the_task_running),
        cmocka_unit_test(wait_brings_the_finished_to_the_front),
        cmocka_unit_test(cancel_stops_queued_and_running_tasks),
        cmocka_unit_test(a_slow_task_holds_up_no_others),
        cmocka_unit_test(a_released_task_still_runs),
        cmocka_unit_test(futures_are_inputs),
        cmocka_unit_test(a_failure_runs_down_a_long_chain),
        cmocka_unit_test(more_tasks_than_cpus_can_wait_for_children),
        cmocka_unit_test(a_task_has_the_whole_interface),
        cmocka_unit_test(map_puts_each_result_in_its_place),
        cmocka_unit_test(threads_share_a_cluster),
    };

    if (cluster_register("fibonacci", fibonacci, NULL) ||
        cluster_register("square", square, NULL) ||
        cluster_register("use_the_cluster", use_the_cluster, &user))
        return 1;
    suite_register();
    cluster_serve();
    return cmocka_run_group_tests(tests, suite_start, suite_stop);
}

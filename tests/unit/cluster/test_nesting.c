/* Tasks that give another's result, inline tasks, and large values between parents and children. */
#include "suite.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    NUMBERS = 1 << 15
};

/* A task cannot use cmocka, so it returns the line of the first thing that is wrong. */
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return __LINE__;                                                                       \
    } while (0)

struct relay {
    long hops;
    char last[32]; /* the task at the end, which gets `mark` as its argument */
    struct mark mark;
    bool is_inline;
};

/* NULL on failure. */
static cluster_future_t *child(cluster_task_t *task, const char *name, const void *arg, size_t size,
                               bool is_inline, cluster_future_t *input)
{
    cluster_opts_t *opts = cluster_opts_new();
    cluster_future_t *future = NULL;

    if (!cluster_opts_inline(opts, is_inline) && !cluster_opts_inputs(opts, &input, input != NULL))
        (void)cluster_submit(cluster_task_cluster(task), name, arg, size, opts, &future);
    cluster_opts_free(opts);
    return future;
}

/* Releases it. Returns -1 on failure. */
static long value_of(cluster_future_t *future)
{
    const void *data;
    long value = cluster_get(future, &data, NULL) ? -1 : *(const long *)data;

    cluster_release(future);
    return value;
}

static int relay(cluster_task_t *task, const void *arg, size_t size)
{
    struct relay next = *(const struct relay *)arg;
    cluster_future_t *future =
        next.hops-- ? child(task, "relay", &next, size, next.is_inline, NULL)
                    : child(task, next.last, &next.mark, sizeof next.mark, next.is_inline, NULL);
    int error = cluster_set_result_future(task, future);

    cluster_release(future);
    return error;
}

static int ones(cluster_task_t *task, const void *arg, size_t size)
{
    long *numbers = cluster_result_buffer(task, NUMBERS * sizeof *numbers);

    (void)arg, (void)size;
    for (size_t i = 0; numbers && i < NUMBERS; i++)
        numbers[i] = 1;
    return 0;
}

static cluster_future_t *start_relay(struct relay how)
{
    return submit("relay", &how, sizeof how, NULL);
}

static void a_task_can_give_another_s_outcome_as_its_own(void **state)
{
    cluster_future_t *large = start_relay((struct relay){3, "ones", mark_new(), false});
    cluster_future_t *failed = start_relay((struct relay){3, "refuse", mark_new(), false});
    struct relay items[] = {{2, "mark", mark_new(), false}, {0, "mark", mark_new(), true}};
    long results[LENGTH(items)];

    (void)state;
    assert_int_equal(take_long(submit_long("sum", 0, with_input(large))), NUMBERS);
    cluster_release(large);
    assert_code(cluster_get(failed, NULL, NULL), CLUSTER_ETASK, "task 'refuse' failed on ");
    assert_int_equal(cluster_error_code(failed), 42);
    cluster_release(failed);
    assert_ok(cluster_map(cluster, "relay", items, LENGTH(items), sizeof *items, results,
                          sizeof *results, NULL));
    assert_true(results[0] == 1 && results[1] == 1);

    /* Far more than there could be processes, if each waited for the next. */
    assert_int_equal(take_long(start_relay((struct relay){5000, "mark", mark_new(), false})), 1);
    assert_int_equal(take_long(start_relay((struct relay){50, "mark", mark_new(), true})), 1);
}

static void cancelling_it_cancels_the_task_that_it_stands_for(void **state)
{
    struct mark latch = mark_new(), next = mark_new();
    cluster_future_t *futures[CPUS];

    (void)state;
    for (size_t i = 0; i < CPUS; i++)
        futures[i] = start_relay((struct relay){2, "hold", latch, false});
    mark_await(&latch, CPUS);
    for (size_t i = 0; i < CPUS; i++) {
        assert_ok(cluster_cancel(futures[i]));
        assert_fails(futures[i], CLUSTER_ECANCELED, "was cancelled");
    }

    /* The latch never opens, so these can all run only if those have been ended. */
    for (size_t i = 0; i < CPUS; i++)
        futures[i] = submit("hold", &next, sizeof next, NULL);
    mark_await(&next, CPUS);
    mark_open(&next);
    for (size_t i = 0; i < CPUS; i++)
        assert_in_range(take_long(futures[i]), 1, CPUS);
}

static int pid(cluster_task_t *task, const void *arg, size_t size)
{
    (void)arg, (void)size;
    return return_long(task, getpid());
}

static void *get_in_a_thread(void *future)
{
    return cluster_get(future, NULL, NULL) ? future : NULL;
}

/* Every other CPU is held, so only this process, or one that stands in for it, can run a child. */
static int use_inline_tasks(cluster_task_t *task, const void *arg, size_t size)
{
    cluster_future_t *future = child(task, "pid", NULL, 0, true, NULL);
    pthread_t thread;
    void *failed;

    sleep_ms(20); /* so that it goes to the driver, and has to be taken back */
    REQUIRE(value_of(future) == getpid());
    REQUIRE(value_of(child(task, "pid", NULL, 0, true, NULL)) == getpid());
    REQUIRE(value_of(child(task, "pid", NULL, 0, false, NULL)) != getpid());

    future = child(task, "ones", NULL, 0, true, NULL);
    REQUIRE(cluster_get(future, NULL, &size) == 0 && size == NUMBERS * sizeof(long));
    REQUIRE(value_of(child(task, "sum", NULL, 0, true, future)) == NUMBERS);
    cluster_release(future);

    future = child(task, "refuse", NULL, 0, true, NULL);
    REQUIRE(cluster_get(future, NULL, NULL) == CLUSTER_ETASK && cluster_error_code(future) == 42);
    REQUIRE(strstr(cluster_error(future), "task 'refuse' failed on "));
    REQUIRE(value_of(child(task, "sum", NULL, 0, true, future)) == -1 &&
            strstr(cluster_last_error(), "an input failed"));
    cluster_release(future);

    future = child(task, "hold", arg, sizeof(struct mark), true, NULL);
    REQUIRE(cluster_get_timed(future, 0.01, NULL, NULL) == CLUSTER_ETIMEDOUT);
    REQUIRE(cluster_cancel(future) == 0 && value_of(future) == -1);

    future = child(task, "pid", NULL, 0, true, NULL);
    REQUIRE(pthread_create(&thread, NULL, get_in_a_thread, future) == 0);
    REQUIRE(cluster_get(future, NULL, NULL) == 0 && pthread_join(thread, &failed) == 0 && !failed);
    cluster_release(future);

    cluster_release(
        child(task, "mark", (const struct mark *)arg + 1, sizeof(struct mark), true, NULL));
    return return_long(task, 0);
}

static void a_parent_runs_its_inline_children_and_nothing_else_shows_it(void **state)
{
    struct mark latch = mark_new(), marks[] = {mark_new(), mark_new()};
    cluster_future_t *others[CPUS - 1];

    (void)state;
    for (size_t i = 0; i < LENGTH(others); i++)
        others[i] = submit("hold", &latch, sizeof latch, NULL);
    mark_await(&latch, LENGTH(others));
    assert_int_equal(take_long(submit("use_inline_tasks", marks, sizeof marks, NULL)), 0);
    mark_await(&marks[1], 1); /* nobody waited for it, and it still runs */
    mark_open(&latch);
    for (size_t i = 0; i < LENGTH(others); i++)
        assert_in_range(take_long(others[i]), 1, LENGTH(others));
}

/* Each of them runs until all have started. */
static int meet(cluster_task_t *task, const void *arg, size_t size)
{
    (void)size;
    mark_add(arg);
    mark_await(arg, CPUS);
    return return_long(task, 1);
}

static int start_meeting(cluster_task_t *task, const void *arg, size_t size)
{
    cluster_future_t *futures[CPUS];
    long total = 0;

    for (size_t i = 0; i < CPUS; i++)
        futures[i] = child(task, "meet", arg, size, true, NULL);
    for (size_t i = 0; i < CPUS; i++)
        total += value_of(futures[i]);
    return return_long(task, total);
}

static void long_inline_children_still_run_side_by_side(void **state)
{
    struct mark meeting = mark_new();

    (void)state;
    assert_int_equal(take_long(submit("start_meeting", &meeting, sizeof meeting, NULL)), CPUS);
}

static int descend(cluster_task_t *task, const void *arg, size_t size)
{
    volatile char frame[100 << 10];
    long depth = *(const long *)arg;

    frame[0] = frame[sizeof frame - 1] = 1;
    return return_long(
        task,
        depth ? value_of(child(task, "descend", &(long){depth - 1}, size, true, NULL)) + frame[0]
              : 0);
}

static void a_deep_inline_recursion_does_not_overflow_the_stack(void **state)
{
    (void)state;
    assert_int_equal(take_long(submit_long("descend", 120, NULL)), 120);
}

static int double_in_place(cluster_task_t *task, const void *arg, size_t size)
{
    long *numbers = (long *)arg;

    for (size_t i = 0; i < size / sizeof(long); i++)
        numbers[i] *= 2;
    return cluster_task_inputs(task) == 1 ? cluster_set_result(task, arg, size) : 1;
}

static int pass_large_values(cluster_task_t *task, const void *arg, size_t size)
{
    static long results[NUMBERS];
    cluster_future_t *made = child(task, "ones", NULL, 0, false, NULL);
    const void *data, *doubled;

    (void)arg;
    REQUIRE(cluster_get(made, &data, &size) == 0 && size == sizeof results &&
            ((const char *)data)[size] == 0);

    cluster_future_t *future = child(task, "double_in_place", data, size, false, made);
    REQUIRE(cluster_get(future, &doubled, NULL) == 0);
    REQUIRE(((const long *)doubled)[NUMBERS - 1] == 2 && ((const long *)data)[NUMBERS - 1] == 1);
    REQUIRE(cluster_map(cluster_task_cluster(task), "echo", doubled, 2, size / 2, results, size / 2,
                        NULL) == 0);
    REQUIRE(memcmp(results, doubled, size) == 0);
    cluster_release(future);
    cluster_release(made);

    future = child(task, "echo", results, sizeof results, false, NULL);
    int error = cluster_set_result_future(task, future);
    cluster_release(future);
    return error;
}

static void large_arguments_and_results_pass_between_tasks(void **state)
{
    cluster_future_t *future = submit("pass_large_values", NULL, 0, NULL);

    (void)state;
    assert_int_equal(take_long(submit_long("sum", 0, with_input(future))), 2 * NUMBERS);
    cluster_release(future);
}

/* Each row needs all of the one above, so its tasks are sent ahead and wait for each other. */
static void a_failure_or_a_long_task_amid_short_ones_holds_up_only_what_needs_it(void **state)
{
    static cluster_future_t *rows[600][2];
    struct mark latch = mark_new();
    cluster_opts_t *opts = fresh_opts();

    (void)state;
    assert_ok(cluster_opts_pure(opts, 1));
    for (size_t row = 0; row < LENGTH(rows); row++) {
        assert_ok(cluster_opts_inputs(opts, rows[row - (row > 0)], row ? 2 : 0));
        rows[row][0] = submit_long("echo", (long)row, opts);
        rows[row][1] = row == 200   ? submit("hold", &latch, sizeof latch, opts)
                       : row == 400 ? submit("refuse", NULL, 0, opts)
                                    : submit_long("sum", 0, opts);
    }
    mark_await(&latch, 1);
    assert_int_equal(take_long(submit_long("echo", 7, NULL)), 7);
    mark_open(&latch);
    for (long row = 0, total = 0; row < (long)LENGTH(rows); row++) {
        total = row == 200 ? 1 : total + (row ? row - 1 : 0);
        if (row <= 400)
            assert_int_equal(take_long(rows[row][0]), row);
        else
            assert_fails(rows[row][0], CLUSTER_EINPUT, "task 'refuse' failed");
        if (row < 400)
            assert_int_equal(take_long(rows[row][1]), total);
        else
            assert_fails(rows[row][1], row == 400 ? CLUSTER_ETASK : CLUSTER_EINPUT,
                         "task 'refuse' failed");
    }
}

static void a_short_task_does_not_run_after_its_input_was_cancelled(void **state)
{
    (void)state;
    for (int round = 0; round < 100; round++) {
        cluster_future_t *chain[7];
        struct mark mark = mark_new();
        size_t last = LENGTH(chain) - 1;

        for (size_t i = 0; i < last; i++)
            chain[i] = submit_long("sum", 1, i ? with_input(chain[i - 1]) : NULL);
        chain[last] = submit("mark", &mark, sizeof mark, with_input(chain[last - 1]));
        assert_ok(cluster_get(chain[0], NULL, NULL));
        if (round % 2) /* the other rounds show that the tasks are short */
            assert_ok(cluster_cancel(chain[last - 1]));

        int code = cluster_get(chain[last], NULL, NULL);
        sleep_ms(1);
        assert_int_equal(mark_count(&mark), code != CLUSTER_EINPUT);
        for (size_t i = 0; i <= last; i++)
            cluster_release(chain[i]);
    }
}

static int race(cluster_task_t *task, const void *arg, size_t size)
{
    cluster_future_t *futures[] = {child(task, "hold", arg, size, true, NULL),
                                   child(task, "pid", NULL, 0, true, NULL)};

    REQUIRE(cluster_wait(futures, 2, 1, CLUSTER_FOREVER, NULL) == 0);
    mark_open(arg);
    REQUIRE(value_of(futures[0]) > 1);
    return return_long(task, value_of(futures[1]));
}

static void a_wait_for_any_inline_child_is_not_held_up_by_the_first(void **state)
{
    struct mark latch = mark_new();

    (void)state;
    assert_int_equal(take_long(submit("race", &latch, sizeof latch, NULL)), 1);
}

int main(void)
{
    static const struct {
        const char *name;
        cluster_fn run;
    } tasks[] = {{"relay", relay},
                 {"ones", ones},
                 {"pid", pid},
                 {"race", race},
                 {"use_inline_tasks", use_inline_tasks},
                 {"meet", meet},
                 {"start_meeting", start_meeting},
                 {"descend", descend},
                 {"double_in_place", double_in_place},
                 {"pass_large_values", pass_large_values}};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_task_can_give_another_s_outcome_as_its_own),
        cmocka_unit_test(cancelling_it_cancels_the_task_that_it_stands_for),
        cmocka_unit_test(a_parent_runs_its_inline_children_and_nothing_else_shows_it),
        cmocka_unit_test(long_inline_children_still_run_side_by_side),
        cmocka_unit_test(a_deep_inline_recursion_does_not_overflow_the_stack),
        cmocka_unit_test(large_arguments_and_results_pass_between_tasks),
        cmocka_unit_test(a_failure_or_a_long_task_amid_short_ones_holds_up_only_what_needs_it),
        cmocka_unit_test(a_short_task_does_not_run_after_its_input_was_cancelled),
        cmocka_unit_test(a_wait_for_any_inline_child_is_not_held_up_by_the_first),
    };

    for (size_t i = 0; i < LENGTH(tasks); i++) {
        if (cluster_register(tasks[i].name, tasks[i].run, NULL))
            return 1;
    }
    suite_register();
    cluster_serve();
    return cmocka_run_group_tests(tests, suite_start, suite_stop);
}

/* Large results, several results of one task, and the order in which ready tasks run. */
#include "suite.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum {
    LARGE = 1 << 20,
    OUTPUTS = 5
};

/* Byte i of a pattern is its seed plus i. */
struct pattern {
    size_t size;
    char seed;
};

static void draw(char *bytes, struct pattern pattern)
{
    for (size_t i = 0; bytes && i < pattern.size; i++)
        bytes[i] = (char)(pattern.seed + i);
}

static bool shows(const char *bytes, size_t size, struct pattern pattern)
{
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] != (char)(pattern.seed + i))
            return false;
    }
    return size == pattern.size && bytes[size] == '\0' && (uintptr_t)bytes % CLUSTER_ALIGNMENT == 0;
}

static int make(cluster_task_t *task, const void *arg, size_t size)
{
    const struct pattern *pattern = arg;

    (void)size;
    draw(cluster_result_buffer(task, pattern->size), *pattern);
    return 0;
}

static int verify(cluster_task_t *task, const void *arg, size_t size)
{
    const void *data;

    return cluster_task_input(task, 0, &data, &size) ||
           !shows(data, size, *(const struct pattern *)arg);
}

static cluster_future_t *submit_pattern(const char *name, struct pattern pattern,
                                        const cluster_opts_t *opts)
{
    return submit(name, &pattern, sizeof pattern, opts);
}

/* Checks it in a task, and then in the driver, and releases it. */
static void assert_pattern(cluster_future_t *future, struct pattern pattern)
{
    const void *data;
    size_t size;

    take(submit_pattern("verify", pattern, with_input(future)), &size, 0);
    assert_ok(cluster_get_timed(future, 0, NULL, &size));
    assert_int_equal(size, pattern.size);
    assert_ok(cluster_get_timed(future, 0, &data, &size)); /* it has finished, so that is enough */
    assert_true(shows(data, size, pattern));
    take(submit_pattern("verify", pattern, with_input(future)), &size, 0);
    cluster_release(future);
}

static void results_of_every_size_are_inputs_and_can_be_read(void **state)
{
    static const size_t sizes[] = {16383, 16384, 65535, 65536, LARGE - 8, LARGE, 40 * LARGE + 1};

    (void)state;
    for (size_t i = 0; i < 2 * LENGTH(sizes); i++) {
        struct pattern pattern = {sizes[i / 2], (char)i};
        cluster_opts_t *opts = fresh_opts();

        assert_ok(cluster_opts_pure(opts, i % 2));
        assert_pattern(submit_pattern("make", pattern, opts), pattern);
    }
}

static struct pattern output_pattern(size_t index)
{
    return (struct pattern){index == 3 ? 0 : index % 2 ? LARGE + index : 10 + index, (char)index};
}

/* Last first, and the second twice. It leaves out the one that is empty. */
static int make_several(cluster_task_t *task, const void *arg, size_t size)
{
    (void)arg, (void)size;
    draw(cluster_output_buffer(task, 1, 3L * LARGE), (struct pattern){3L * LARGE, 9});
    for (size_t i = OUTPUTS; i-- > 0;) {
        if (output_pattern(i).size)
            draw(cluster_output_buffer(task, i, output_pattern(i).size), output_pattern(i));
    }
    return 0;
}

static cluster_opts_t *with_outputs(size_t count)
{
    cluster_opts_t *opts = fresh_opts();

    assert_ok(cluster_opts_outputs(opts, count));
    return opts;
}

static void each_output_is_a_future_of_its_own(void **state)
{
    cluster_future_t *future = submit("make_several", NULL, 0, with_outputs(OUTPUTS)),
                     *outputs[OUTPUTS], *none;

    (void)state;
    for (size_t i = 0; i < OUTPUTS; i++) {
        if (i == 2) /* those after it are asked for when the task has finished */
            assert_ok(cluster_get_timed(future, PATIENCE, NULL, NULL));
        assert_ok(cluster_output(future, i, &outputs[i]));
    }
    assert_code(cluster_output(future, OUTPUTS, &none), CLUSTER_EINVAL, "no output 5");
    assert_code(cluster_output(outputs[1], 1, &none), CLUSTER_EINVAL, "no output 1");
    assert_pattern(future, output_pattern(0));
    for (size_t i = 0; i < OUTPUTS; i++)
        assert_pattern(outputs[i], output_pattern(i));

    future = submit("make_several", NULL, 0, with_outputs(OUTPUTS));
    assert_ok(cluster_output(future, 1, outputs));
    cluster_release(future);
    assert_pattern(outputs[0], output_pattern(1));
}

static void outputs_fail_with_their_task(void **state)
{
    cluster_future_t *future = submit("refuse", NULL, 0, with_outputs(2)), *output;

    (void)state;
    assert_ok(cluster_output(future, 1, &output));
    cluster_release(future);
    assert_code(cluster_get(output, NULL, NULL), CLUSTER_ETASK, "task 'refuse' failed");
    assert_int_equal(cluster_error_code(output), 42);
    cluster_release(output);
    assert_fails(submit("make_several", NULL, 0, with_outputs(2)), CLUSTER_EINVAL, "no output 2");
    assert_code(cluster_opts_outputs(fresh_opts(), 0), CLUSTER_EINVAL, "0 outputs");
    assert_code(cluster_opts_outputs(fresh_opts(), SIZE_MAX), CLUSTER_ETOOBIG, "over the limit");
}

static int overrun(cluster_task_t *task, const void *arg, size_t size)
{
    (void)arg, (void)size;
    memset(cluster_result_buffer(task, LARGE), 1, LARGE + 4);
    return 0;
}

static int scribble_on_input(cluster_task_t *task, const void *arg, size_t size)
{
    const void *data;

    (void)arg;
    if (cluster_task_input(task, 0, &data, &size) || signal(SIGSEGV, SIG_DFL) == SIG_ERR ||
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0)
        return 1;
    *(volatile char *)data = 99;
    return 0;
}

static void a_stray_write_fails_its_own_task_and_spoils_no_result(void **state)
{
    struct pattern pattern = {LARGE, 1};
    cluster_future_t *good = submit_pattern("make", pattern, NULL),
                     *bad = submit("overrun", NULL, 0, NULL);

    (void)state;
    assert_ok(cluster_wait(&bad, 1, 1, PATIENCE, NULL));
    assert_fails(bad, CLUSTER_EINVAL, "wrote past the end of a result of 1048576 bytes");

    cluster_opts_t *opts = with_input(good);
    assert_ok(cluster_opts_retries(opts, 0));
    assert_fails(submit("scribble_on_input", NULL, 0, opts), CLUSTER_ECRASHED, "SIGSEGV");
    assert_pattern(good, pattern);
}

/* One task at a time can have both licences of this machine, or a node's one on Ray. */
static cluster_opts_t *one_at_a_time(void)
{
    cluster_opts_t *opts = fresh_opts();

    assert_ok(cluster_opts_resource(opts, "licence", on_ray() ? 1 : 2));
    assert_ok(cluster_opts_node(opts, on_ray() ? "n2" : NULL));
    return opts;
}

static void higher_priorities_run_first_and_equal_ones_in_order(void **state)
{
    static const int priorities[] = {0, -7, 3, 0, 1000, 3, -1, 2, 3};
    static const long turns[] = {6, 9, 2, 7, 1, 3, 8, 5, 4};
    struct mark latch = mark_new(), order = mark_new();
    cluster_opts_t *opts = one_at_a_time();
    cluster_future_t *held = submit("hold", &latch, sizeof latch, opts), *futures[LENGTH(turns)];

    (void)state;
    mark_await(&latch, 1);
    for (size_t i = 0; i < LENGTH(turns); i++) {
        assert_ok(cluster_opts_priority(opts, priorities[i]));
        futures[i] = submit("mark", &order, sizeof order, opts);

        cluster_future_t *dropped = submit("mark", &order, sizeof order, opts);
        assert_ok(cluster_cancel(dropped));
        cluster_release(dropped);
    }
    mark_open(&latch);
    assert_int_equal(take_long(held), 1);
    for (size_t i = 0; i < LENGTH(turns); i++)
        assert_int_equal(take_long(futures[i]), turns[i]);
}

/* Too long to be sent ahead, where the order would also depend on the timing. */
static int slow_mark(cluster_task_t *task, const void *arg, size_t size)
{
    (void)size;
    sleep_ms(30);
    return return_long(task, mark_add(arg));
}

static void a_tree_that_is_submitted_by_levels_runs_depth_first(void **state)
{
    static const long turns[] = {1, 2, 4, 5, 3, 6, 7};
    struct mark latch = mark_new(), order = mark_new();
    cluster_opts_t *opts = one_at_a_time();
    cluster_future_t *futures[LENGTH(turns)];

    (void)state;
    assert_ok(cluster_opts_cpus(opts, 0.5));

    cluster_future_t *held = submit("hold", &latch, sizeof latch, opts);
    for (size_t i = 0; i < LENGTH(turns); i++) {
        assert_ok(cluster_opts_inputs(opts, &futures[i < 4 ? 0 : 2 * (i - 4)], i < 4 ? 0 : 2));
        futures[i] = submit("slow_mark", &order, sizeof order, opts);
    }
    mark_await(&latch, 1);
    sleep_ms(30);
    mark_open(&latch);
    assert_int_equal(take_long(held), 1);
    for (size_t i = 0; i < LENGTH(turns); i++)
        assert_int_equal(take_long(futures[i]), turns[i]);
}

/* It must come last. More than the driver keeps in memory, so that some go to disk. */
static void unread_results_outlive_finalize(void **state)
{
    cluster_future_t *futures[40], *object;
    const void *data;
    size_t size;

    (void)state;
    for (size_t i = 0; i < LENGTH(futures); i++)
        futures[i] = submit_pattern("make", (struct pattern){LARGE, (char)i}, NULL);
    assert_ok(cluster_wait(futures, LENGTH(futures), LENGTH(futures), PATIENCE, NULL));
    assert_ok(cluster_get(futures[0], &data, &size));
    assert_ok(cluster_put(cluster, data, size, &object));
    assert_ok(cluster_get(object, NULL, NULL));
    assert_ok(cluster_finalize(cluster));
    cluster = NULL;
    for (size_t i = 0; i < LENGTH(futures); i++) {
        assert_ok(cluster_get_timed(futures[i], 0, &data, &size));
        assert_true(shows(data, size, (struct pattern){LARGE, (char)i}));
        cluster_release(futures[i]);
    }
    assert_code(cluster_get(object, &data, NULL), CLUSTER_ESTATE, "read it earlier");
    cluster_release(object);
}

static int start_small_store(void **state)
{
    cluster_config_t *config = suite_config();

    (void)state;
    assert_ok(cluster_config_resource(config, "object_store_memory", 4.0 * LARGE));
    assert_ok(cluster_init(config, &cluster));
    cluster_config_free(config);
    return 0;
}

static int finalize(void **state)
{
    (void)state;
    return cluster_finalize(cluster);
}

static void what_the_store_cannot_hold_goes_to_disk(void **state)
{
    cluster_future_t *futures[50];

    (void)state;
    for (size_t i = 0; i < LENGTH(futures); i++)
        futures[i] = submit_pattern("make", (struct pattern){LARGE + i, (char)i}, NULL);
    assert_ok(cluster_wait(futures, LENGTH(futures), LENGTH(futures), PATIENCE, NULL));
    for (size_t i = 0; i < LENGTH(futures); i++)
        assert_pattern(futures[i], (struct pattern){LARGE + i, (char)i});
}

static void with_no_disk_a_full_store_fails_the_task_and_no_other(void **state)
{
    static const char bytes[5 * LARGE];
    cluster_future_t *future;

    assert_int_equal(setenv("TMPDIR", "/no/such/folder", 1), 0);
    start_small_store(state);
    assert_int_equal(unsetenv("TMPDIR"), 0);
    future = submit_pattern("make", (struct pattern){sizeof bytes, 0}, NULL);
    assert_ok(cluster_wait(&future, 1, 1, PATIENCE, NULL));
    assert_fails(future, CLUSTER_ENOMEM,
                 "is full, and so is its disk: /no/such/folder cannot take");
    assert_ok(cluster_put(cluster, bytes, sizeof bytes, &future));
    assert_fails(future, CLUSTER_ENOMEM, "the object cannot be kept: the object store on ");

    /* Each is freed before the next is made. */
    for (char i = 0; i < 20; i++)
        assert_pattern(submit_pattern("make", (struct pattern){2L * LARGE, i}, NULL),
                       (struct pattern){2L * LARGE, i});
}

/* Returns, at the start of a large result, the KiB of shared memory that its worker held before. */
static int measure_and_make(cluster_task_t *task, const void *arg, size_t size)
{
    FILE *status = fopen("/proc/self/status", "re");
    char line[256], *result;
    long kib = -1;

    while (status && fgets(line, sizeof line, status)) {
        if (strncmp(line, "RssShmem:", 9) == 0)
            kib = strtol(line + 9, NULL, 10);
    }
    size = (size_t) * (const long *)arg;
    if (!status || fclose(status) || !(result = cluster_result_buffer(task, size)))
        return 1;
    memcpy(memset(result, 1, size), &kib, sizeof kib);
    return 0;
}

static void room_that_is_too_small_for_the_next_result_is_really_freed(void **state)
{
    (void)state;
    for (long i = 1; i <= 60; i++) {
        cluster_future_t *future = submit_long("measure_and_make", 2L * LARGE + i * 8192, NULL);
        const void *data;

        assert_ok(cluster_wait(&future, 1, 1, PATIENCE, NULL));
        assert_ok(cluster_get(future, &data, NULL));
        assert_in_range(*(const long *)data, 0, 8 * LARGE / 1024);
        cluster_release(future);
    }
}

struct filler {
    cluster_task_t *task;
    pthread_barrier_t *start;
    size_t index;
};

static void *fill_output(void *context)
{
    const struct filler *filler = context;

    (void)pthread_barrier_wait(filler->start);
    draw(cluster_output_buffer(filler->task, filler->index, 8), (struct pattern){8, 1});
    return NULL;
}

static int fill_in_threads(cluster_task_t *task, const void *arg, size_t size)
{
    struct filler fillers[OUTPUTS];
    pthread_t threads[OUTPUTS];
    pthread_barrier_t start;

    (void)arg, (void)size;
    if (pthread_barrier_init(&start, NULL, OUTPUTS))
        return 1;
    for (size_t i = 0; i < OUTPUTS; i++) {
        fillers[i] = (struct filler){task, &start, i};
        if (pthread_create(&threads[i], NULL, fill_output, &fillers[i]))
            abort(); /* the others would wait for ever */
    }
    for (size_t i = 0; i < OUTPUTS; i++) {
        if (pthread_join(threads[i], NULL))
            abort();
    }
    return pthread_barrier_destroy(&start);
}

static void threads_can_each_fill_an_output(void **state)
{
    (void)state;
    for (int round = 0; round < 50; round++) {
        cluster_opts_t *opts = fresh_opts();
        cluster_future_t *future, *output;

        assert_ok(cluster_opts_outputs(opts, OUTPUTS));
        future = submit("fill_in_threads", NULL, 0, opts);
        for (size_t i = 0; i < OUTPUTS; i++) {
            assert_ok(cluster_output(future, i, &output));
            assert_pattern(output, (struct pattern){8, 1});
        }
        cluster_release(future);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_of_every_size_are_inputs_and_can_be_read),
        cmocka_unit_test(each_output_is_a_future_of_its_own),
        cmocka_unit_test(outputs_fail_with_their_task),
        cmocka_unit_test(threads_can_each_fill_an_output),
        cmocka_unit_test(a_stray_write_fails_its_own_task_and_spoils_no_result),
        cmocka_unit_test(higher_priorities_run_first_and_equal_ones_in_order),
        cmocka_unit_test(a_tree_that_is_submitted_by_levels_runs_depth_first),
        cmocka_unit_test(unread_results_outlive_finalize),
    };
    const struct CMUnitTest small_store[] = {
        cmocka_unit_test_setup_teardown(what_the_store_cannot_hold_goes_to_disk, start_small_store,
                                        finalize),
        cmocka_unit_test_setup_teardown(room_that_is_too_small_for_the_next_result_is_really_freed,
                                        start_small_store, finalize),
        cmocka_unit_test_teardown(with_no_disk_a_full_store_fails_the_task_and_no_other, finalize),
    };

    if (cluster_register("make", make, NULL) || cluster_register("verify", verify, NULL) ||
        cluster_register("make_several", make_several, NULL) ||
        cluster_register("measure_and_make", measure_and_make, NULL) ||
        cluster_register("fill_in_threads", fill_in_threads, NULL) ||
        cluster_register("overrun", overrun, NULL) ||
        cluster_register("scribble_on_input", scribble_on_input, NULL) ||
        cluster_register("slow_mark", slow_mark, NULL))
        return 1;
    suite_register();
    cluster_serve();
    return (on_ray() ? 0 : cmocka_run_group_tests(small_store, NULL, NULL)) +
           cmocka_run_group_tests(tests, suite_start, suite_stop);
}

/* Completion queues, time-outs, and maps in which some items go wrong. */
#include "suite.h"

#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static bool is_readable(int fd, int milliseconds)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, milliseconds) == 1;
}

static void a_queue_gives_futures_in_the_order_in_which_they_finish(void **state)
{
    struct mark latches[] = {mark_new(), mark_new(), mark_new()};
    cluster_future_t *futures[LENGTH(latches)], *next;
    cluster_queue_t *queue;
    void *tag;

    (void)state;
    assert_ok(cluster_queue_new(cluster, &queue));
    for (size_t i = 0; i < LENGTH(futures); i++) {
        futures[i] = submit("hold", &latches[i], sizeof *latches, NULL);
        assert_ok(cluster_queue_add(queue, futures[i], &latches[i]));
    }
    assert_code(cluster_queue_add(queue, futures[0], NULL), CLUSTER_EINVAL, "in a queue already");
    assert_code(cluster_queue_next(queue, 0.01, &next, &tag), CLUSTER_ETIMEDOUT, "timed out");

    int fd = cluster_queue_fd(queue);
    assert_false(is_readable(fd, 0));
    mark_open(&latches[2]);
    assert_true(is_readable(fd, (int)PATIENCE * 1000));
    assert_ok(cluster_cancel(futures[0]));
    assert_ok(cluster_queue_next(queue, 0, &next, &tag));
    assert_true(next == futures[2] && tag == &latches[2] && is_readable(fd, 0));
    assert_int_equal(take_long(next), 1);

    cluster_release(futures[0]); /* which takes it out */
    assert_false(is_readable(fd, 0));
    mark_open(&latches[1]);
    assert_ok(cluster_queue_next(queue, CLUSTER_FOREVER, &next, NULL));
    assert_code(cluster_queue_next(queue, CLUSTER_FOREVER, &next, &tag), CLUSTER_ENOENT, "empty");
    assert_true(!next && !tag);

    assert_ok(cluster_queue_add(queue, futures[1], NULL)); /* it has finished already */
    assert_true(is_readable(fd, 0));
    cluster_queue_free(queue);
    assert_int_equal(take_long(futures[1]), 1);
}

/* Returns the sum of 0 to count - 1, as tasks give it, or -1. */
static long add_by_queue(cluster_t *own, long count)
{
    cluster_future_t *future;
    cluster_queue_t *queue;
    const void *data;
    long total = 0;

    if (cluster_queue_new(own, &queue))
        return -1;
    for (long i = 0; i < count; i++) {
        if (cluster_submit(own, "echo", &i, sizeof i, NULL, &future) ||
            cluster_queue_add(queue, future, NULL))
            return -1;
    }
    while (cluster_queue_next(queue, CLUSTER_FOREVER, &future, NULL) == 0) {
        if (cluster_get_timed(future, 0, &data, NULL))
            return -1;
        total += *(const long *)data;
        cluster_release(future);
    }
    cluster_queue_free(queue);
    return total;
}

static int use_a_queue(cluster_task_t *task, const void *arg, size_t size)
{
    (void)size;
    return return_long(task, add_by_queue(cluster_task_cluster(task), *(const long *)arg));
}

static void a_queue_gives_each_future_once_in_the_driver_and_in_tasks(void **state)
{
    cluster_future_t *parents[CPUS + 1]; /* so that they must give up their CPUs */

    (void)state;
    assert_int_equal(add_by_queue(cluster, 20000), 20000L * 19999 / 2);
    for (size_t i = 0; i < LENGTH(parents); i++)
        parents[i] = submit_long("use_a_queue", 100, NULL);
    for (size_t i = 0; i < LENGTH(parents); i++)
        assert_int_equal(take_long(parents[i]), 4950);
}

static void a_wait_on_a_long_array_is_not_held_up_by_its_first(void **state)
{
    static cluster_future_t *futures[2000];
    struct mark latch = mark_new();
    long total = 0;

    (void)state;
    futures[0] = submit("hold", &latch, sizeof latch, NULL);
    for (size_t i = 1; i < LENGTH(futures); i++)
        futures[i] = submit_long("echo", 2, NULL);
    for (size_t i = 0; i < LENGTH(futures); i++) {
        if (i + 1 == LENGTH(futures))
            mark_open(&latch);
        assert_ok(cluster_wait(&futures[i], LENGTH(futures) - i, 1, CLUSTER_FOREVER, NULL));
        assert_ok(cluster_get_timed(futures[i], 0, NULL, NULL));
        total += take_long(futures[i]);
    }
    assert_int_equal(total, 2 * LENGTH(futures) - 1);
}

static void a_wait_on_a_window_that_is_refilled_moves_all_that_have_finished(void **state)
{
    static cluster_future_t *futures[1000];
    struct mark latch = mark_new();
    cluster_future_t *held = submit("hold", &latch, sizeof latch, NULL);

    (void)state;
    for (size_t i = 0; i < LENGTH(futures); i++)
        futures[i] = submit_long("echo", 2, NULL);
    assert_ok(cluster_wait(futures, LENGTH(futures), LENGTH(futures), PATIENCE, NULL));
    cluster_release(futures[1]);
    futures[1] = held;
    assert_ok(cluster_wait(futures, LENGTH(futures), 1, CLUSTER_FOREVER, NULL));
    assert_ptr_equal(futures[LENGTH(futures) - 1], held);
    mark_open(&latch);
    for (size_t i = 0; i < LENGTH(futures); i++)
        assert_in_range(take_long(futures[i]), 1, 2);
}

static cluster_opts_t *with_timeout(double seconds)
{
    cluster_opts_t *opts = fresh_opts();

    assert_ok(cluster_opts_timeout(opts, seconds));
    return opts;
}

static int hang(cluster_task_t *task, const void *arg, size_t size)
{
    (void)task, (void)size;
    mark_add(arg);
    return pause();
}

static int construct(cluster_task_t *task, const void *arg, size_t size)
{
    (void)task, (void)arg, (void)size;
    return 0;
}

/* Stops its process for that many seconds, as a rule before the worker's other thread has run. */
static int suspend_at_once(cluster_task_t *task, const void *arg, size_t size)
{
    struct sigevent resume = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    struct itimerspec after = {.it_value.tv_sec = *(const long *)arg};
    timer_t timer;

    (void)size;
    if (timer_create(CLOCK_MONOTONIC, &resume, &timer) || timer_settime(timer, 0, &after, NULL) ||
        raise(SIGSTOP))
        return 1;
    sleep_ms(50);
    return timer_delete(timer) || return_long(task, 1);
}

static void a_suspension_as_a_task_starts_does_not_count(void **state)
{
    cluster_opts_t *opts = fresh_opts();

    (void)state;
    assert_int_equal(take_long(submit_long("echo", 1, NULL)), 1);
    sleep_ms(50); /* so that the worker's other thread is asleep */
    assert_ok(cluster_opts_timeout(opts, 4));
    assert_int_equal(take_long(submit_long("suspend_at_once", 5, opts)), 1);
}

static void a_task_that_runs_too_long_is_killed_once(void **state)
{
    struct mark attempts = mark_new(), latch = mark_new();
    cluster_future_t *held = submit("hold", &latch, sizeof latch, with_timeout(CLUSTER_FOREVER));
    cluster_future_t *waiting, *future;
    cluster_opts_t *opts = with_timeout(1);
    cluster_actor_t actor;

    (void)state;
    assert_ok(cluster_opts_inputs(opts, &held, 1));
    waiting = submit_long("sum", 1, opts); /* its time has not begun */
    assert_fails(submit("hang", &attempts, sizeof attempts, with_timeout(1.5)), CLUSTER_EEXPIRED,
                 "task 'hang' ran past its time-out of 1.5 s on ");
    assert_int_equal(mark_count(&attempts), 1);
    mark_open(&latch);
    assert_int_equal(take_long(waiting), 2);
    cluster_release(held);

    assert_ok(cluster_actor_create(cluster, "thing", NULL, 0, NULL, &actor));
    assert_ok(cluster_actor_call(cluster, actor, "hang", &attempts, sizeof attempts,
                                 with_timeout(0.1), &future));
    assert_fails(future, CLUSTER_EEXPIRED, "method 'thing.hang' ran past");
    assert_ok(cluster_actor_call(cluster, actor, "ping", NULL, 0, NULL, &future));
    assert_fails(future, CLUSTER_EACTOR, "a call ran past its time-out");
    assert_code(cluster_opts_timeout(fresh_opts(), 0), CLUSTER_EINVAL, "above 0");
    assert_code(cluster_opts_timeout(fresh_opts(), NAN), CLUSTER_EINVAL, "above 0");
}

enum fate {
    GOOD,
    FAILS,
    CRASHES,
    CRASHES_ONCE,
    HANGS,
    SLOW,
    HAS_CHILD_THAT_CRASHES
};

struct point {
    long index, fate;
    struct mark runs, attempts; /* of all good items, and of this bad one */
};

static int visit(cluster_task_t *task, const void *arg, size_t size)
{
    const struct point *point = arg;
    long attempt = mark_add(point->fate == GOOD ? &point->runs : &point->attempts);

    (void)size;
    if (point->fate == FAILS)
        return cluster_fail(task, 5, "it does not converge");
    if (point->fate == CRASHES || (point->fate == CRASHES_ONCE && attempt == 1))
        die_of(SIGSEGV);
    while (point->fate == HANGS)
        pause();
    if (point->fate == SLOW)
        sleep_ms(100);
    if (point->fate == HAS_CHILD_THAT_CRASHES) {
        pid_t child = fork();

        if (child == 0 && setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0)
            abort();
        if (child <= 0 || waitpid(child, NULL, 0) != child)
            _exit(EXIT_FAILURE);
    }
    return return_long(task, point->index + 1);
}

static struct point points[3000];
static long results[LENGTH(points)];
static int statuses[LENGTH(points)];

static void reset_points(void)
{
    struct mark runs = mark_new();

    for (size_t i = 0; i < LENGTH(points); i++) {
        points[i] = (struct point){(long)i, GOOD, runs, mark_new()};
        results[i] = -1;
    }
}

static int map_points(const cluster_opts_t *opts)
{
    return cluster_map(cluster, "visit", points, LENGTH(points), sizeof *points, results,
                       sizeof *results, opts);
}

static void a_bad_item_costs_only_itself(void **state)
{
    static const struct {
        size_t index;
        enum fate fate;
        int code;
        long attempts;
    } bad[] = {{700, CRASHES, CLUSTER_ECRASHED, 3}, {701, FAILS, CLUSTER_ETASK, 1},
               {1200, HANGS, CLUSTER_EEXPIRED, 1},  {1700, CRASHES_ONCE, 0, 2},
               {2000, FAILS, CLUSTER_ETASK, 1},     {2999, CRASHES, CLUSTER_ECRASHED, 3}};
    cluster_opts_t *opts = with_timeout(3);

    (void)state;
    reset_points();
    for (size_t i = 0; i < LENGTH(bad); i++)
        points[bad[i].index].fate = bad[i].fate;
    assert_ok(cluster_opts_retries(opts, 2));
    assert_ok(cluster_opts_statuses(opts, statuses));
    assert_code(map_points(opts), CLUSTER_ECRASHED,
                "5 items failed, and the first is item 700: task 'visit' did not finish");
    for (size_t i = 0; i < LENGTH(bad); i++) {
        assert_int_equal(statuses[bad[i].index], bad[i].code);
        assert_int_equal(mark_count(&points[bad[i].index].attempts), bad[i].attempts);
    }
    for (size_t i = 0; i < LENGTH(points); i++) {
        assert_true(points[i].fate != GOOD || statuses[i] == 0);
        assert_int_equal(results[i], statuses[i] ? -1 : (long)i + 1);
    }
    assert_int_equal(mark_count(&points->runs), LENGTH(points) - LENGTH(bad));
}

static void a_map_that_is_refused_has_no_item_that_succeeded(void **state)
{
    const struct {
        cluster_t *cluster;
        const char *name;
        size_t item_size;
        int code;
    } cases[] = {{cluster, "vsiit", sizeof *points, CLUSTER_ENOENT},
                 {NULL, "visit", sizeof *points, CLUSTER_EINVAL},
                 {cluster, "visit", 0, CLUSTER_EINVAL},
                 {cluster, "visit", CLUSTER_MAX_SIZE + 1, CLUSTER_ETOOBIG}};
    cluster_opts_t *opts = fresh_opts();

    (void)state;
    assert_ok(cluster_opts_statuses(opts, statuses));
    for (size_t i = 0; i < LENGTH(cases); i++) {
        memset(statuses, 0, sizeof statuses);
        assert_code(cluster_map(cases[i].cluster, cases[i].name, points, LENGTH(points),
                                cases[i].item_size, results, sizeof *results, opts),
                    cases[i].code, "");
        for (size_t item = 0; item < LENGTH(points); item++)
            assert_int_equal(statuses[item], CLUSTER_ECANCELED);
    }
    assert_code(cluster_map(cluster, "visit", points, SIZE_MAX, 8, NULL, 0, opts), CLUSTER_ETOOBIG,
                "");
}

static void without_statuses_the_first_failure_ends_the_map_and_names_its_item(void **state)
{
    static const struct {
        enum fate fate;
        int code;
        const char *text;
    } cases[] = {{FAILS, CLUSTER_ETASK, "item 1234: task 'visit' failed on "},
                 {CRASHES, CLUSTER_ECRASHED, "item 1234: task 'visit' did not finish"},
                 {HANGS, CLUSTER_EEXPIRED, "item 1234: task 'visit' ran past its time-out"}};

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        reset_points();
        points[1234].fate = cases[i].fate;
        assert_code(map_points(with_timeout(2)), cases[i].code, cases[i].text);
    }
}

static void the_time_out_is_each_item_s_own(void **state)
{
    (void)state;
    reset_points();
    for (size_t i = 1500; i < 1540; i++)
        points[i].fate = SLOW;
    assert_ok(map_points(with_timeout(2)));
    for (size_t i = 0; i < LENGTH(points); i++)
        assert_int_equal(results[i], i + 1);
}

static void a_crash_of_an_item_s_child_spoils_no_result(void **state)
{
    (void)state;
    reset_points();
    for (size_t i = 0; i < LENGTH(points); i += 50)
        points[i].fate = HAS_CHILD_THAT_CRASHES;
    assert_ok(map_points(NULL));
    for (size_t i = 0; i < LENGTH(points); i++)
        assert_int_equal(results[i], i + 1);
}

static void a_failed_input_ends_a_map_with_statuses(void **state)
{
    cluster_future_t *input = submit("refuse", NULL, 0, NULL);
    cluster_opts_t *opts = with_input(input);

    (void)state;
    reset_points();
    assert_ok(cluster_opts_statuses(opts, statuses));
    assert_code(map_points(opts), CLUSTER_EINPUT, "task 'refuse' failed");
    for (size_t i = 0; i < LENGTH(points); i++)
        assert_int_equal(statuses[i], CLUSTER_ECANCELED);
    cluster_release(input);
}

/* It dies each time, after it has made an actor, which keeps a CPU. */
static int abandon_an_actor(cluster_task_t *task, const void *arg, size_t size)
{
    cluster_t *own = cluster_task_cluster(task);
    cluster_future_t *future;
    cluster_actor_t actor;

    (void)arg, (void)size;
    if (cluster_actor_create(own, "thing", NULL, 0, NULL, &actor) ||
        cluster_actor_call(own, actor, "ping", NULL, 0, NULL, &future) ||
        cluster_get(future, NULL, NULL))
        return 1;
    die_of(SIGKILL);
}

static void a_dead_task_s_actors_make_way_and_others_stay(void **state)
{
    cluster_opts_t *opts = fresh_opts();
    cluster_future_t *future;
    cluster_actor_t kept;

    (void)state;
    assert_ok(cluster_actor_create(cluster, "thing", NULL, 0, NULL, &kept));
    assert_ok(cluster_opts_retries(opts, CPUS));
    assert_fails(submit("abandon_an_actor", NULL, 0, opts), CLUSTER_ECRASHED, "SIGKILL");
    assert_ok(cluster_actor_call(cluster, kept, "ping", NULL, 0, NULL, &future));
    take(future, &kept, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_queue_gives_futures_in_the_order_in_which_they_finish),
        cmocka_unit_test(a_queue_gives_each_future_once_in_the_driver_and_in_tasks),
        cmocka_unit_test(a_wait_on_a_long_array_is_not_held_up_by_its_first),
        cmocka_unit_test(a_wait_on_a_window_that_is_refilled_moves_all_that_have_finished),
        cmocka_unit_test(a_suspension_as_a_task_starts_does_not_count),
        cmocka_unit_test(a_task_that_runs_too_long_is_killed_once),
        cmocka_unit_test(a_bad_item_costs_only_itself),
        cmocka_unit_test(a_map_that_is_refused_has_no_item_that_succeeded),
        cmocka_unit_test(without_statuses_the_first_failure_ends_the_map_and_names_its_item),
        cmocka_unit_test(the_time_out_is_each_item_s_own),
        cmocka_unit_test(a_crash_of_an_item_s_child_spoils_no_result),
        cmocka_unit_test(a_failed_input_ends_a_map_with_statuses),
        cmocka_unit_test(a_dead_task_s_actors_make_way_and_others_stay),
    };

    if (cluster_register("use_a_queue", use_a_queue, NULL) ||
        cluster_register("hang", hang, NULL) || cluster_register("visit", visit, NULL) ||
        cluster_register("suspend_at_once", suspend_at_once, NULL) ||
        cluster_register("abandon_an_actor", abandon_an_actor, NULL) ||
        cluster_register_actor("thing", construct, NULL, NULL) ||
        cluster_register_method("thing", "hang", hang) ||
        cluster_register_method("thing", "ping", construct))
        return 1;
    suite_register();
    cluster_serve();
    return cmocka_run_group_tests(tests, suite_start, suite_stop);
}

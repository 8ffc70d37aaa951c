/* Actors: order, state, construction, destruction and restarts. */
#include "suite.h"

#include <signal.h>
#include <stdlib.h>

struct counter {
    struct mark born, destroyed;
    long value;
};

static int construct(cluster_task_t *task, const void *arg, size_t size)
{
    const void *input;

    if (size != sizeof(struct counter))
        return cluster_fail(task, 1, "no counter was given");

    struct counter *counter = malloc(sizeof *counter);
    *counter = *(const struct counter *)arg;
    if (cluster_task_input(task, 0, &input, NULL) == 0)
        counter->value += *(const long *)input;
    mark_add(&counter->born);
    return cluster_set_state(task, counter);
}

static void destroy(void *state)
{
    mark_add(&((struct counter *)state)->destroyed);
    free(state);
}

static int add(cluster_task_t *task, const void *arg, size_t size)
{
    struct counter *counter = cluster_task_state(task);

    (void)size;
    return return_long(task, counter->value += *(const long *)arg);
}

static int block(cluster_task_t *task, const void *arg, size_t size)
{
    (void)task, (void)size;
    mark_add(arg);
    mark_await_open(arg);
    return 0;
}

static int crash(cluster_task_t *task, const void *arg, size_t size)
{
    (void)task, (void)arg, (void)size;
    die_of(SIGSEGV);
}

/* Leaves a child that marks the latch and waits at it, and another that marks it afterwards. */
static int beget(cluster_task_t *task, const void *arg, size_t size)
{
    cluster_t *own = cluster_task_cluster(task);
    cluster_opts_t *opts = cluster_opts_new();
    cluster_future_t *first = NULL, *second = NULL;
    int failed = cluster_submit(own, "hold", arg, size, NULL, &first) ||
                 cluster_opts_inputs(opts, &first, 1) ||
                 cluster_submit(own, "mark", arg, size, opts, &second);

    cluster_release(first);
    cluster_release(second);
    cluster_opts_free(opts);
    return return_long(task, failed);
}

static int add_from_a_task(cluster_task_t *task, const void *arg, size_t size)
{
    cluster_future_t *future;
    int error = cluster_actor_call(cluster_task_cluster(task), *(const cluster_actor_t *)arg, "add",
                                   &(long){1}, size, NULL, &future);

    if (!error)
        error = cluster_get(future, NULL, NULL);
    cluster_release(future);
    return error ? error : return_long(task, 0);
}

static struct counter counter_at(long value)
{
    return (struct counter){mark_new(), mark_new(), value};
}

static cluster_actor_t create(const struct counter *counter, const cluster_opts_t *opts)
{
    cluster_actor_t actor;

    assert_ok(cluster_actor_create(cluster, "counter", counter, counter ? sizeof *counter : 0, opts,
                                   &actor));
    return actor;
}

static cluster_future_t *call(cluster_actor_t actor, const char *method, long arg,
                              const cluster_opts_t *opts)
{
    cluster_future_t *future;

    assert_ok(cluster_actor_call(cluster, actor, method, &arg, sizeof arg, opts, &future));
    return future;
}

static cluster_future_t *call_block(cluster_actor_t actor, const struct mark *latch)
{
    cluster_future_t *future;

    assert_ok(cluster_actor_call(cluster, actor, "block", latch, sizeof *latch, NULL, &future));
    mark_await(latch, 1);
    return future;
}

static void calls_run_in_order_between_constructor_and_destructor(void **state)
{
    static cluster_future_t *futures[20000];
    struct counter counter = counter_at(1000);
    cluster_actor_t actor = create(&counter, NULL);
    cluster_future_t *none;

    (void)state;
    for (size_t i = 0; i < LENGTH(futures); i++)
        futures[i] = call(actor, "add", 1, NULL);
    assert_code(cluster_actor_call(cluster, actor, "sub", NULL, 0, NULL, &none), CLUSTER_ENOENT,
                "counter.sub");
    assert_ok(cluster_actor_destroy(cluster, actor));
    assert_int_equal(mark_count(&counter.born), 1);
    assert_int_equal(mark_count(&counter.destroyed), 1);
    for (size_t i = 0; i < LENGTH(futures); i++)
        assert_int_equal(take_long(futures[i]), 1001 + i);
    assert_code(cluster_actor_call(cluster, actor, "add", NULL, 0, NULL, &none), CLUSTER_ENOENT,
                "no such actor");
    assert_code(cluster_actor_destroy(cluster, 0), CLUSTER_ENOENT, "no such actor");
}

static void a_call_that_waits_for_an_input_is_not_overtaken(void **state)
{
    struct mark latch = mark_new();
    struct counter counter = counter_at(0);
    cluster_future_t *start = submit_long("echo", 50, NULL);
    cluster_actor_t actor = create(&counter, with_input(start));
    cluster_future_t *held = submit("hold", &latch, sizeof latch, NULL);

    (void)state;
    assert_int_equal(take_long(call(actor, "add", 0, NULL)), 50);

    cluster_future_t *first = call(actor, "add", 1, with_input(held));
    cluster_future_t *second = call(actor, "add", 10, NULL);
    assert_code(cluster_get_timed(second, 0.1, NULL, NULL), CLUSTER_ETIMEDOUT, "");
    mark_open(&latch);
    assert_int_equal(take_long(first), 51);
    assert_int_equal(take_long(second), 61);
    cluster_release(held);
    cluster_release(start);
    assert_ok(cluster_actor_destroy(cluster, actor));
}

static void creating_an_actor_does_not_wait_for_its_inputs(void **state)
{
    struct mark latch = mark_new();
    struct counter counter = counter_at(10);
    cluster_future_t *slow = submit("hold", &latch, sizeof latch, NULL);
    cluster_future_t *failing = submit("refuse", NULL, 0, NULL);
    cluster_actor_t actor = create(&counter, with_input(slow));
    cluster_actor_t stillborn = create(&counter, with_input(failing));

    (void)state;
    mark_open(&latch);
    assert_int_equal(take_long(call(actor, "add", 100, NULL)), 111);
    assert_fails(call(stillborn, "add", 1, NULL), CLUSTER_EACTOR, "as it was told to");
    assert_ok(cluster_actor_destroy(cluster, actor));
    assert_ok(cluster_actor_destroy(cluster, stillborn));
    cluster_release(slow);
    cluster_release(failing);
}

static void a_crash_spares_the_children_of_calls_that_had_ended(void **state)
{
    struct mark latch = mark_new();
    struct counter counter = counter_at(0);
    cluster_actor_t actor = create(&counter, NULL);
    cluster_future_t *future;

    (void)state;
    assert_ok(cluster_actor_call(cluster, actor, "beget", &latch, sizeof latch, NULL, &future));
    assert_int_equal(take_long(future), 0);
    mark_await(&latch, 1);
    assert_fails(call(actor, "crash", 0, NULL), CLUSTER_ECRASHED, "SIGSEGV");
    mark_open(&latch);
    mark_await(&latch, 2);
    assert_ok(cluster_actor_destroy(cluster, actor));
}

static void tasks_can_call_an_actor(void **state)
{
    struct counter counter = counter_at(0);
    cluster_actor_t actor = create(&counter, NULL);
    cluster_future_t *futures[6];

    (void)state;
    for (size_t i = 0; i < LENGTH(futures); i++)
        futures[i] = submit("add_from_a_task", &actor, sizeof actor, NULL);
    for (size_t i = 0; i < LENGTH(futures); i++)
        take_long(futures[i]);
    assert_int_equal(take_long(call(actor, "add", 0, NULL)), LENGTH(futures));
    assert_ok(cluster_actor_destroy(cluster, actor));
}

static void a_failed_constructor_fails_each_call(void **state)
{
    cluster_actor_t actor = create(NULL, NULL);

    (void)state;
    assert_fails(call(actor, "add", 1, NULL), CLUSTER_EACTOR, "no counter was given");
    assert_fails(call(actor, "add", 1, NULL), CLUSTER_EACTOR, "no counter was given");
    assert_ok(cluster_actor_destroy(cluster, actor));
}

static void an_actor_restarts_as_often_as_asked(void **state)
{
    struct counter counter = counter_at(100);
    cluster_opts_t *opts = fresh_opts();

    (void)state;
    assert_ok(cluster_opts_restarts(opts, 1));

    cluster_actor_t actor = create(&counter, opts);
    cluster_future_t *futures[6];
    for (size_t i = 0; i < LENGTH(futures); i++)
        futures[i] = call(actor, i == 1 || i == 4 ? "crash" : "add", 1, NULL);
    assert_int_equal(take_long(futures[0]), 101);
    assert_fails(futures[1], CLUSTER_ECRASHED, "method 'counter.crash' did not finish");
    assert_int_equal(take_long(futures[2]), 101);
    assert_int_equal(take_long(futures[3]), 102);
    assert_fails(futures[4], CLUSTER_ECRASHED, "SIGSEGV");
    assert_fails(futures[5], CLUSTER_EACTOR, "SIGSEGV");
    assert_int_equal(mark_count(&counter.born), 2);
    assert_ok(cluster_actor_destroy(cluster, actor));
}

static void cancelling_calls_keeps_the_state(void **state)
{
    struct mark latch = mark_new();
    struct counter counter = counter_at(5);
    cluster_actor_t actor = create(&counter, NULL);
    cluster_future_t *running = call_block(actor, &latch), *queued = call(actor, "add", 100, NULL);

    (void)state;
    assert_ok(cluster_cancel(queued));
    assert_ok(cluster_cancel(running));
    assert_fails(queued, CLUSTER_ECANCELED, "cancelled");
    assert_fails(running, CLUSTER_ECANCELED, "cancelled");
    mark_open(&latch);
    assert_int_equal(take_long(call(actor, "add", 1, NULL)), 6);
    assert_ok(cluster_actor_destroy(cluster, actor));
}

static void kill_ends_a_stuck_actor(void **state)
{
    struct mark latch = mark_new();
    struct counter counter = counter_at(0);
    cluster_actor_t actor = create(&counter, NULL);
    cluster_future_t *running = call_block(actor, &latch), *queued = call(actor, "add", 1, NULL);

    (void)state;
    assert_ok(cluster_actor_kill(cluster, actor));
    assert_fails(running, CLUSTER_EACTOR, "killed");
    assert_fails(queued, CLUSTER_EACTOR, "killed");
    assert_int_equal(mark_count(&counter.destroyed), 0);
}

/* It must come last. That all of them start also shows that the others gave their CPUs back. */
static void finalize_runs_the_destructors(void **state)
{
    struct counter counter = counter_at(0);

    (void)state;
    for (size_t i = 0; i < CPUS; i++)
        take_long(call(create(&counter, NULL), "add", 0, NULL));
    assert_ok(cluster_finalize(cluster));
    cluster = NULL;
    assert_int_equal(mark_count(&counter.destroyed), CPUS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_run_in_order_between_constructor_and_destructor),
        cmocka_unit_test(a_call_that_waits_for_an_input_is_not_overtaken),
        cmocka_unit_test(creating_an_actor_does_not_wait_for_its_inputs),
        cmocka_unit_test(tasks_can_call_an_actor),
        cmocka_unit_test(a_failed_constructor_fails_each_call),
        cmocka_unit_test(an_actor_restarts_as_often_as_asked),
        cmocka_unit_test(a_crash_spares_the_children_of_calls_that_had_ended),
        cmocka_unit_test(cancelling_calls_keeps_the_state),
        cmocka_unit_test(kill_ends_a_stuck_actor),
        cmocka_unit_test(finalize_runs_the_destructors),
    };

    if (cluster_register_method("counter", "add", add) != CLUSTER_ENOENT ||
        cluster_register_actor("counter", construct, destroy, NULL) ||
        cluster_register_method("counter", "add", add) ||
        cluster_register_method("counter", "block", block) ||
        cluster_register_method("counter", "beget", beget) ||
        cluster_register_method("counter", "crash", crash) ||
        cluster_register("add_from_a_task", add_from_a_task, NULL))
        return 1;
    suite_register();
    cluster_serve();
    return cmocka_run_group_tests(tests, suite_start, suite_stop);
}

/* Resources and placement: what a task asks for is what it gets, and no more run than fit. */
#include "suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct place {
    char node[CLUSTER_MAX_NAME + 1], gpus[16], mask[16], threads[16];
};

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value ? value : "unset";
}

static int where(cluster_task_t *task, const void *arg, size_t size)
{
    struct place place = {0};

    if (size) {
        mark_add(arg);
        mark_await_open(arg);
    }
    (void)snprintf(place.node, sizeof place.node, "%s", cluster_task_node(task));
    (void)snprintf(place.gpus, sizeof place.gpus, "%s", cluster_task_gpus(task));
    (void)snprintf(place.mask, sizeof place.mask, "%s", variable("CUDA_VISIBLE_DEVICES"));
    (void)snprintf(place.threads, sizeof place.threads, "%s", variable("OMP_NUM_THREADS"));
    return cluster_set_result(task, &place, sizeof place);
}

static struct place place_of(cluster_future_t *future)
{
    struct place place;

    take(future, &place, sizeof place);
    return place;
}

static double total(const char *resource)
{
    cluster_nodes_t *nodes;
    double amount = 0;

    assert_ok(cluster_nodes(cluster, &nodes));
    for (size_t node = 0; node < cluster_nodes_count(nodes); node++) {
        const char *name;

        for (size_t n = 0; (name = cluster_nodes_resource(nodes, node, n)); n++)
            amount += strcmp(name, resource) == 0 ? cluster_nodes_amount(nodes, node, name) : 0;
    }
    cluster_nodes_free(nodes);
    return amount;
}

static void the_nodes_add_up_to_the_allocation(void **state)
{
    (void)state;
    assert_true(total("CPU") == CPUS && total("GPU") == 2 && total("licence") == 2);
    assert_true(total("memory") > 0);
}

static void a_task_sees_its_threads_and_no_gpu(void **state)
{
    struct place place = place_of(submit("where", NULL, 0, NULL));
    cluster_opts_t *opts = fresh_opts();

    (void)state;
    assert_string_equal(place.threads, "1");
    assert_string_equal(place.gpus, "");
    assert_string_equal(place.mask, "");
    assert_ok(cluster_opts_cpus(opts, 2));
    assert_string_equal(place_of(submit("where", NULL, 0, opts)).threads, "2");
}

/* Submits one task more than `count`, checks that just `count` run together, and places those. */
static void fill(const cluster_opts_t *opts, size_t count, struct place *places)
{
    struct mark latch = mark_new();
    cluster_future_t *futures[CPUS + 1];

    for (size_t i = 0; i <= count; i++) {
        if (i == count)
            mark_await(&latch, (long)count);
        futures[i] = submit("where", &latch, sizeof latch, opts);
    }
    sleep_ms(on_ray() ? 1000 : 200);
    assert_int_equal(mark_count(&latch), count);
    mark_open(&latch);
    for (size_t i = 0; i <= count; i++)
        places[i] = place_of(futures[i]);
}

static size_t count_on_the_same_gpu(const struct place *places, size_t count)
{
    size_t same = 0;

    for (size_t i = 0; i < count; i++) {
        assert_string_equal(places[i].gpus, places[i].mask);
        assert_int_equal(strlen(places[i].gpus), 1);
        same += !strcmp(places[i].node, places[0].node) && !strcmp(places[i].gpus, places[0].gpus);
    }
    return same;
}

static void gpus_are_given_whole_or_in_parts(void **state)
{
    struct place places[CPUS + 1];
    cluster_opts_t *opts = fresh_opts();

    (void)state;
    assert_ok(cluster_opts_gpus(opts, 1));
    fill(opts, 2, places);
    assert_int_equal(count_on_the_same_gpu(places, 2), 1);

    assert_ok(cluster_opts_gpus(opts, 0.5));
    assert_ok(cluster_opts_cpus(opts, 0.25));
    fill(opts, 4, places);
    assert_int_equal(count_on_the_same_gpu(places, 4), 2);
}

static void cpus_memory_and_custom_resources_limit_tasks(void **state)
{
    struct place places[CPUS + 1];
    cluster_opts_t *opts = fresh_opts();
    size_t nodes = on_ray() ? 2 : 1;

    (void)state;
    fill(NULL, CPUS, places);
    assert_ok(cluster_opts_resource(opts, "licence", 1));
    fill(opts, 2, places);
    assert_ok(cluster_opts_memory(opts = fresh_opts(), total("memory") / (double)nodes * 0.6));
    fill(opts, nodes, places);
}

/* Shapes have separate workers, so one that is never idle must still make way. */
static void one_shape_does_not_starve_another(void **state)
{
    static cluster_future_t *busy[10000];
    cluster_opts_t *wide = fresh_opts();
    size_t finished;

    (void)state;
    for (size_t i = 0; i < LENGTH(busy); i++)
        busy[i] = submit("nap", NULL, 0, NULL);
    assert_ok(cluster_wait(busy, LENGTH(busy), 20, PATIENCE, NULL));
    assert_ok(cluster_opts_cpus(wide, on_ray() ? 0.9 : 2));
    assert_int_equal(take_long(submit_long("echo", 1, wide)), 1);
    assert_code(cluster_wait(busy, LENGTH(busy), LENGTH(busy), 0, &finished), CLUSTER_ETIMEDOUT,
                "");
    for (size_t i = LENGTH(busy); i-- > 0;) {
        assert_ok(cluster_cancel(busy[i]));
        cluster_release(busy[i]);
    }
}

static int nap(cluster_task_t *task, const void *arg, size_t size)
{
    (void)task, (void)arg, (void)size;
    sleep_ms(50);
    return 0;
}

static void tasks_go_to_a_named_node_or_to_each_in_turn(void **state)
{
    cluster_opts_t *opts = fresh_opts();
    cluster_nodes_t *nodes;
    size_t on_first = 0;

    (void)state;
    assert_ok(cluster_nodes(cluster, &nodes));
    assert_int_equal(cluster_nodes_count(nodes), on_ray() ? 2 : 1);
    assert_null(cluster_nodes_name(nodes, 2));
    for (size_t i = 0; i < cluster_nodes_count(nodes); i++) {
        assert_ok(cluster_opts_node(opts, cluster_nodes_name(nodes, i)));
        assert_string_equal(place_of(submit("where", NULL, 0, opts)).node,
                            cluster_nodes_name(nodes, i));
    }
    assert_ok(cluster_opts_spread(opts, 1));
    for (size_t i = 0; i < 8; i++)
        on_first +=
            !strcmp(place_of(submit("where", NULL, 0, opts)).node, cluster_nodes_name(nodes, 0));
    assert_int_equal(on_first, 8 / cluster_nodes_count(nodes));
    cluster_nodes_free(nodes);
}

static void assert_refused(const cluster_opts_t *opts, const char *text)
{
    cluster_future_t *future;

    assert_code(cluster_submit(cluster, "echo", NULL, 0, opts, &future), CLUSTER_ERESOURCES, text);
}

static void what_no_node_has_is_refused_at_once(void **state)
{
    cluster_opts_t *opts = fresh_opts();

    (void)state;
    assert_ok(cluster_opts_cpus(opts, 5));
    assert_refused(opts, on_ray() ? "needs 5 CPU, but the largest node has 2"
                                  : "needs 5 CPU, but the largest node has 4");
    assert_ok(cluster_opts_gpus(opts = fresh_opts(), 3));
    assert_refused(opts, "needs 3 GPU");
    assert_ok(cluster_opts_resource(opts = fresh_opts(), "unicorn", 0.5));
    assert_refused(opts, "needs 0.5 unicorn");
    assert_ok(cluster_opts_node(opts = fresh_opts(), "atlantis"));
    assert_refused(opts, "no living node is named 'atlantis'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_nodes_add_up_to_the_allocation),
        cmocka_unit_test(a_task_sees_its_threads_and_no_gpu),
        cmocka_unit_test(gpus_are_given_whole_or_in_parts),
        cmocka_unit_test(cpus_memory_and_custom_resources_limit_tasks),
        cmocka_unit_test(one_shape_does_not_starve_another),
        cmocka_unit_test(tasks_go_to_a_named_node_or_to_each_in_turn),
        cmocka_unit_test(what_no_node_has_is_refused_at_once),
    };

    if (cluster_register("where", where, NULL) || cluster_register("nap", nap, NULL))
        return 1;
    suite_register();
    cluster_serve();
    return cmocka_run_group_tests(tests, suite_start, suite_stop);
}

/*
 * The real driver, workers and stores as three nodes on one machine, with no Ray. That puts the
 * copies between stores under the sanitizers and, in a machine that has a port, on RDMA.
 */
#include "cluster/driver/local_store.h"
#include "cluster/transport/spawn.h"
#include "util/io.h"

#undef fail /* cmocka has its own */
#include "suite.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    NODES = 3, /* the first is the driver's, and has no CPU */
    MOST_ORDERS = 16,
    NUMBERS = 1 << 17
};

static struct {
    struct driver *driver;
    struct timer work;
    struct local_store stores[NODES];
    struct {
        uint64_t lease;
        size_t node;
    } wanted[MOST_ORDERS];
    size_t wanted_count, turn;
} machine;

static const char *const names[NODES] = {"n0", "n1", "n2"};

static size_t node_number(const char *name)
{
    return (size_t)(name[1] - '0');
}

static void start_worker(uint64_t lease, const char *name)
{
    char parent[64], node[64], *settings[] = {parent, node, NULL};
    int socket, requests;
    pid_t pid;

    (void)snprintf(parent, sizeof parent, ENV_WORKER "=%d", getpid());
    (void)snprintf(node, sizeof node, ENV_NODE "=%s", name);
    if (launch_spawn(&machine.driver->launch, settings, &requests, &pid, &socket))
        abort();
    close_fd(&requests);
    driver_add_worker(machine.driver, socket, lease, name, NULL);
}

static void work(void *unused)
{
    (void)unused;
    while (machine.wanted_count--)
        start_worker(machine.wanted[machine.wanted_count].lease,
                     names[machine.wanted[machine.wanted_count].node]);
    machine.wanted_count = 0;
    for (size_t i = 0; i < NODES; i++) {
        if (!local_store_work(&machine.stores[i], machine.driver))
            event_loop_set_timer(&machine.driver->transport.loop, &machine.work,
                                 machine.driver->now / NS_PER_MS + 5);
    }
}

static void take_order(struct driver *driver, const struct order *order)
{
    if (order->kind == ORDER_ACQUIRE && machine.wanted_count < MOST_ORDERS) {
        const char *name = order->shape->node[0] ? order->shape->node : order->node;

        machine.wanted[machine.wanted_count].lease = order->id;
        machine.wanted[machine.wanted_count++].node =
            name ? node_number(name) : 1 + machine.turn++ % 2;
    }
    for (size_t i = 0; i < NODES; i++) {
        if (order->kind == ORDER_START_STORE ? node_number(order->node) == i
                                             : machine.stores[i].id == order->id)
            local_store_order(&machine.stores[i], order);
    }
    event_loop_set_timer(&driver->transport.loop, &machine.work, 1);
}

static void close_machine(struct driver *driver)
{
    event_loop_set_timer(&driver->transport.loop, &machine.work, 0);
    for (size_t i = 0; i < NODES; i++)
        local_store_close(&machine.stores[i]);
    while (wait(NULL) > 0)
        continue;
}

/* Each store holds 6 MiB in memory, so the tests reach its disk too. */
static int start(void **state)
{
    static const struct provider provider = {take_order, close_machine};
    static struct node nodes[NODES];
    struct blob *list;

    assert_int_equal(suite_start(state), 0); /* for its folder of marks */
    assert_ok(cluster_finalize(cluster));
    for (size_t i = 0; i < NODES; i++) {
        (void)snprintf(nodes[i].name, NAME_SIZE, "%s", names[i]);
        assert_ok(resources_set(&nodes[i].resources, "CPU", i > 0));
        assert_ok(resources_set(&nodes[i].resources, STORE_RESOURCE, 8 << 20));
    }
    memset(&machine, 0, sizeof machine);
    machine.work.callback = work;
    assert_ok(blob_from_user(nodes, sizeof nodes, &list));
    assert_ok(driver_new(false, &machine.driver));
    assert_ok(launch_open(&machine.driver->launch, NULL));
    machine.driver->provider = &provider;
    driver_set_nodes(machine.driver, list, &(struct outlook){0}, names[0]);
    blob_drop(list);
    assert_ok(driver_start(machine.driver));
    cluster = &machine.driver->cluster;
    return 0;
}

static pid_t store_pid(size_t node)
{
    assert_ok(client_lock(cluster));

    pid_t pid = machine.stores[node].is_started ? machine.stores[node].pid : 0;
    client_unlock(cluster);
    return pid;
}

static void kill_store(size_t node)
{
    pid_t pid = store_pid(node);

    assert_true(pid > 0);
    assert_int_equal(kill(pid, SIGKILL), 0);
    while (store_pid(node) == pid)
        sleep_ms(1);
}

/* Adds one to each number of its input, or of none. It marks its argument. */
static int increment(cluster_task_t *task, const void *arg, size_t size)
{
    const void *before = NULL;
    long *numbers = cluster_result_buffer(task, NUMBERS * sizeof *numbers);

    if (size)
        mark_add(arg);
    if (cluster_task_inputs(task) &&
        (cluster_task_input(task, 0, &before, &size) || ((const char *)before)[size]))
        return 1;
    for (size_t i = 0; numbers && i < NUMBERS; i++)
        numbers[i] = (before ? ((const long *)before)[i] : (long)i) + 1;
    return 0;
}

static long total_after(long increments)
{
    return (long)NUMBERS * (NUMBERS - 1) / 2 + increments * NUMBERS;
}

/* Releases `input`, which may be NULL, as may `node` and `runs`. */
static cluster_future_t *increment_on(const char *node, bool pure, cluster_future_t *input,
                                      const struct mark *runs)
{
    cluster_opts_t *opts = input ? with_input(input) : fresh_opts();

    assert_ok(cluster_opts_node(opts, node) || cluster_opts_pure(opts, pure));

    cluster_future_t *future = submit("increment", runs, runs ? sizeof *runs : 0, opts);
    cluster_release(input);
    return future;
}

static void assert_total(cluster_future_t *future, long increments)
{
    const void *numbers;

    assert_int_equal(take_long(submit_long("sum", 0, with_input(future))), total_after(increments));
    assert_ok(cluster_get(future, &numbers, NULL));
    assert_int_equal(((const long *)numbers)[NUMBERS - 1], NUMBERS - 1 + increments);
    cluster_release(future);
}

static void results_go_to_and_fro_and_not_by_the_driver_s_node(void **state)
{
    cluster_future_t *futures[10] = {NULL};

    (void)state;
    for (size_t step = 0; step < 4 * LENGTH(futures); step++) {
        size_t i = step % LENGTH(futures);

        futures[i] =
            increment_on(names[1 + (step / LENGTH(futures) + i) % 2], i % 2, futures[i], NULL);
    }
    for (size_t i = 0; i < LENGTH(futures); i++)
        assert_total(futures[i], 4);
    assert_int_equal(store_pid(0), 0);
}

static int is_beside_input(cluster_task_t *task, const void *arg, size_t size)
{
    return cluster_task_input(task, 0, &arg, &size) ||
           return_long(task, *(const long *)arg == (long)node_number(cluster_task_node(task)));
}

/* Its result starts with its node's number. It runs until another has started too. */
static int sign(cluster_task_t *task, const void *arg, size_t size)
{
    long *numbers = cluster_result_buffer(task, NUMBERS * sizeof *numbers);

    (void)size;
    mark_add(arg);
    mark_await(arg, 2);
    if (numbers)
        numbers[0] = (long)node_number(cluster_task_node(task));
    return 0;
}

static void a_task_runs_where_its_input_is(void **state)
{
    struct mark both = mark_new();
    cluster_opts_t *pure = fresh_opts();

    (void)state;
    assert_ok(cluster_opts_pure(pure, 1));

    cluster_future_t *made[] = {submit("sign", &both, sizeof both, pure),
                                submit("sign", &both, sizeof both, pure)};
    assert_ok(cluster_wait(made, 2, 2, PATIENCE, NULL));
    for (size_t i = 0; i < 8; i++)
        assert_int_equal(take_long(submit("is_beside_input", NULL, 0, with_input(made[i / 2 % 2]))),
                         1);
    cluster_release(made[0]);
    cluster_release(made[1]);
}

static void a_lost_pure_result_is_made_again_from_its_first_input(void **state)
{
    struct mark runs = mark_new();
    cluster_future_t *future = NULL;

    (void)state;
    for (int i = 0; i < 5; i++)
        future = increment_on(names[1], true, future, &runs);
    assert_ok(cluster_get(future, NULL, NULL));
    assert_int_equal(store_pid(2), 0); /* it got no copy */
    kill_store(1);
    assert_total(future, 5);
    assert_int_equal(mark_count(&runs), 10);
}

static void any_other_result_has_a_copy_and_its_task_does_not_run_again(void **state)
{
    struct mark runs = mark_new();
    cluster_future_t *future = increment_on(names[1], false, NULL, &runs);

    (void)state;
    assert_ok(cluster_get(future, NULL, NULL));
    kill_store(1);
    assert_total(future, 1);
    assert_int_equal(mark_count(&runs), 1);
}

static void a_long_line_of_pure_tasks_is_not_run_again_from_its_start(void **state)
{
    struct mark runs = mark_new();
    cluster_future_t *future = NULL;

    (void)state;
    for (int i = 0; i < 1010; i++)
        future = increment_on(names[1], true, future, &runs);
    assert_ok(cluster_get(future, NULL, NULL));
    kill_store(1);
    assert_total(future, 1010);
    assert_in_range(mark_count(&runs), 1011, 1030);
}

static void finalize_makes_a_lost_result_again(void **state)
{
    cluster_future_t *future = increment_on(names[1], true, NULL, NULL);
    const void *numbers;

    (void)state;
    assert_ok(cluster_get(future, NULL, NULL));
    assert_int_equal(kill(store_pid(1), SIGKILL), 0);
    assert_ok(cluster_finalize(cluster));
    cluster = NULL;
    assert_ok(cluster_get(future, &numbers, NULL));
    assert_int_equal(((const long *)numbers)[7], 8);
    cluster_release(future);
}

static void a_result_that_loses_every_copy_says_so(void **state)
{
    cluster_future_t *future = increment_on(names[1], false, NULL, NULL);
    const void *numbers;

    (void)state;
    assert_ok(cluster_get(future, NULL, NULL));
    assert_int_equal(kill(store_pid(2), SIGSTOP), 0); /* or it could be copied again in between */
    kill_store(1);
    kill_store(2);
    assert_fails(submit_long("sum", 0, with_input(future)), CLUSTER_EINPUT,
                 "lost, with every node that had a copy");
    assert_code(cluster_get(future, &numbers, NULL), CLUSTER_ECRASHED, "lost");
    assert_non_null(strstr(cluster_error(future), "lost"));
    cluster_release(future);
}

/* An argument picks the tests whose names match it. */
int main(int argc, char **argv)
{
#define ON_NODES(test) cmocka_unit_test_setup_teardown(test, start, suite_stop)
    const struct CMUnitTest tests[] = {
        ON_NODES(results_go_to_and_fro_and_not_by_the_driver_s_node),
        ON_NODES(a_task_runs_where_its_input_is),
        ON_NODES(a_lost_pure_result_is_made_again_from_its_first_input),
        ON_NODES(any_other_result_has_a_copy_and_its_task_does_not_run_again),
        ON_NODES(a_long_line_of_pure_tasks_is_not_run_again_from_its_start),
        ON_NODES(finalize_makes_a_lost_result_again),
        ON_NODES(a_result_that_loses_every_copy_says_so),
    };

    if (cluster_register("increment", increment, NULL) || cluster_register("sign", sign, NULL) ||
        cluster_register("is_beside_input", is_beside_input, NULL))
        return 1;
    suite_register();
    cluster_serve();
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* A failure touches only the tasks concerned, and its message says what happened and where. */
#include "suite.h"

#include "cluster/transport/protocol.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct doom {
    struct mark attempts;
    long fatal_attempts;
    int signal_number; /* or 0, to exit */
};

static int doomed(cluster_task_t *task, const void *arg, size_t size)
{
    const struct doom *doom = arg;
    long attempt = mark_add(&doom->attempts);

    (void)size;
    if (attempt > doom->fatal_attempts)
        return return_long(task, attempt);
    if (doom->signal_number)
        die_of(doom->signal_number);
    exit(3);
}

static int return_seven(cluster_task_t *task, const void *arg, size_t size)
{
    (void)task, (void)arg, (void)size;
    return 7;
}

static int complain(cluster_task_t *task, const void *arg, size_t size)
{
    (void)size;
    return cluster_fail(task, 1, arg);
}

static int scribble(cluster_task_t *task, const void *arg, size_t size)
{
    (void)task;
    if (write(DRIVER_FD, arg, size) < 0)
        return 1;
    for (;;)
        pause();
}

static cluster_opts_t *with_retries(int retries)
{
    cluster_opts_t *opts = fresh_opts();

    assert_ok(cluster_opts_retries(opts, retries));
    return opts;
}

static void a_returned_error_is_not_retried(void **state)
{
    struct mark attempts = mark_new();
    cluster_future_t *future = submit("refuse", &attempts, sizeof attempts, with_retries(5));

    (void)state;
    assert_code(cluster_get(future, NULL, NULL), CLUSTER_ETASK, "task 'refuse' failed on ");
    assert_int_equal(cluster_error_code(future), 42);
    assert_fails(future, CLUSTER_ETASK, "as it was told to");
    assert_int_equal(mark_count(&attempts), 1);
    assert_fails(submit("return_seven", NULL, 0, NULL), CLUSTER_ETASK, "it returned 7");
}

static void the_last_error_has_both_ends_of_a_long_message_in_1023_bytes(void **state)
{
    static char message[5000];

    (void)state;
    (void)snprintf(message, sizeof message, "first %4000s", "last");

    cluster_future_t *future = submit("complain", message, sizeof message, NULL);
    assert_code(cluster_get(future, NULL, NULL), CLUSTER_ETASK, "first");
    assert_int_equal(strlen(cluster_last_error()), 1023);
    assert_non_null(strstr(cluster_last_error(), " [...] "));
    assert_string_equal(cluster_last_error() + 1023 - strlen(" last"), " last");
    assert_non_null(strstr(cluster_error(future), message));
    cluster_release(future);
}

static void a_death_names_the_task_the_node_and_the_signal(void **state)
{
    static const struct {
        int signal_number;
        const char *how;
    } deaths[] = {{SIGSEGV, "was killed by SIGSEGV"},
                  {SIGKILL, "was killed by SIGKILL"},
                  {0, "exited with status 3"}};
    cluster_nodes_t *nodes;

    (void)state;
    assert_ok(cluster_nodes(cluster, &nodes));

    const char *node = cluster_nodes_name(nodes, cluster_nodes_count(nodes) - 1);
    for (size_t i = 0; i < LENGTH(deaths); i++) {
        struct doom doom = {mark_new(), 99, deaths[i].signal_number};
        cluster_opts_t *opts = with_retries(0);
        char message[512];

        (void)snprintf(message, sizeof message, "task 'doomed' did not finish: the worker on %s %s",
                       node, deaths[i].how);
        assert_ok(cluster_opts_node(opts, node));
        assert_fails(submit("doomed", &doom, sizeof doom, opts), CLUSTER_ECRASHED, message);
        assert_int_equal(mark_count(&doom.attempts), 1);
    }
    cluster_nodes_free(nodes);
}

static void a_crash_is_retried_as_often_as_asked(void **state)
{
    struct doom twice = {mark_new(), 2, SIGABRT}, always = {mark_new(), 99, SIGABRT};

    (void)state;
    assert_int_equal(take_long(submit("doomed", &twice, sizeof twice, with_retries(2))), 3);
    assert_fails(submit("doomed", &always, sizeof always, NULL), CLUSTER_ECRASHED, "SIGABRT");
    assert_int_equal(mark_count(&always.attempts), 4);
}

/* The crashes come amid pipelined tasks, some of them run but not yet reported. */
static void the_neighbours_of_a_crash_run_exactly_once(void **state)
{
    static cluster_future_t *futures[6000];
    static bool seen[LENGTH(futures) + 1];
    struct mark runs = mark_new();
    struct doom doom = {mark_new(), 99, SIGKILL};
    cluster_opts_t *opts = with_retries(0);

    (void)state;
    for (size_t i = 0; i < LENGTH(futures); i++)
        futures[i] = i % 1000 == 500 ? submit("doomed", &doom, sizeof doom, opts)
                                     : submit("mark", &runs, sizeof runs, opts);
    for (size_t i = 0; i < LENGTH(futures); i++) {
        if (i % 1000 == 500) {
            assert_fails(futures[i], CLUSTER_ECRASHED, "SIGKILL");
            continue;
        }

        long run = take_long(futures[i]);
        assert_in_range(run, 1, LENGTH(futures));
        assert_false(seen[run]);
        seen[run] = true;
    }
    assert_int_equal(mark_count(&runs), LENGTH(futures) - 6);
}

static void a_corrupt_frame_ends_only_its_worker(void **state)
{
    static const struct {
        struct frame_header header;
        struct outcome body;
    } frames[] = {
        {{999, sizeof(struct outcome), 0}, {0}},
        {{FRAME_RESULT, MAX_BODY + 1, 0}, {0}},
        {{FRAME_RESULT, sizeof(struct outcome), UINT64_MAX}, {0}},
        {{FRAME_RESULT, sizeof(struct outcome), 0}, {.id = UINT64_MAX}},
        {{FRAME_REQUEST, sizeof(struct outcome), 0}, {0}},
        {{FRAME_RELEASE, sizeof(uint64_t), 0}, {.id = 1 << 30}},
    };
    struct mark latch = mark_new();
    cluster_future_t *bystander = submit("hold", &latch, sizeof latch, with_retries(0));

    (void)state;
    mark_await(&latch, 1);
    for (size_t i = 0; i < LENGTH(frames); i++)
        assert_fails(submit("scribble", &frames[i], sizeof *frames, with_retries(0)),
                     CLUSTER_ECRASHED, "a corrupt frame");
    mark_open(&latch);
    assert_int_equal(take_long(bystander), 1);
}

static void bad_calls_get_a_code_and_a_reason(void **state)
{
    cluster_future_t *future = submit_long("echo", 5, NULL), *twice[] = {future, future}, *none;
    char long_name[CLUSTER_MAX_NAME + 2] = {0};

    (void)state;
    memset(long_name, 'x', CLUSTER_MAX_NAME + 1);
    assert_code(cluster_submit(NULL, "echo", NULL, 0, NULL, &none), CLUSTER_EINVAL, "NULL");
    assert_null(none);
    assert_code(cluster_submit(cluster, NULL, NULL, 0, NULL, &none), CLUSTER_EINVAL, "NULL");
    assert_code(cluster_submit(cluster, "echo", NULL, 0, NULL, NULL), CLUSTER_EINVAL, "NULL");
    assert_code(cluster_submit(cluster, "echo", NULL, 1, NULL, &none), CLUSTER_EINVAL, "NULL");
    assert_code(cluster_submit(cluster, "ehco", NULL, 0, NULL, &none), CLUSTER_ENOENT, "'ehco'");
    assert_code(cluster_submit(cluster, long_name, NULL, 0, NULL, &none), CLUSTER_ETOOBIG, "127");
    assert_code(cluster_submit(cluster, "echo", "", CLUSTER_MAX_SIZE + 1, NULL, &none),
                CLUSTER_ETOOBIG, "64 GiB");
    assert_code(cluster_put(cluster, "", SIZE_MAX, &none), CLUSTER_ETOOBIG, "64 GiB");
    assert_code(cluster_map(cluster, "echo", "", SIZE_MAX, 8, NULL, 0, NULL), CLUSTER_ETOOBIG, "");
    assert_code(cluster_map(cluster, "echo", NULL, 1, 8, NULL, 0, NULL), CLUSTER_EINVAL, "NULL");
    assert_code(cluster_python(cluster, "sqrt", NULL, 0, NULL, &none), CLUSTER_EINVAL,
                "module:function");
    assert_code(cluster_register("late", doomed, NULL), CLUSTER_ESTATE, "before cluster_serve");
    assert_code(cluster_get(NULL, NULL, NULL), CLUSTER_EINVAL, "NULL");
    assert_code(cluster_get_timed(future, NAN, NULL, NULL), CLUSTER_EINVAL, "NaN");
    assert_code(cluster_wait(twice, 2, 1, 0, NULL), CLUSTER_EINVAL, "twice");
    assert_code(cluster_wait(twice, 1, 2, 0, NULL), CLUSTER_EINVAL, "2 of 1");
    assert_code(cluster_cancel(NULL), CLUSTER_EINVAL, "NULL");
    assert_code(cluster_set_result(NULL, NULL, 0), CLUSTER_EINVAL, "NULL");
    assert_code(cluster_task_input(NULL, 0, NULL, NULL), CLUSTER_EINVAL, "no input 0");
    assert_code(cluster_init(NULL, NULL), CLUSTER_EINVAL, "NULL");
    cluster_release(NULL);
    assert_int_equal(take_long(future), 5);
}

static void bad_options_are_refused(void **state)
{
    static const double amounts[] = {-1, NAN, INFINITY, 1e-9, 1e300};
    cluster_opts_t *opts = fresh_opts();

    (void)state;
    for (size_t i = 0; i < LENGTH(amounts); i++) {
        assert_code(cluster_opts_cpus(opts, amounts[i]), CLUSTER_EINVAL, "not an amount of CPU");
        assert_code(cluster_opts_gpus(opts, amounts[i]), CLUSTER_EINVAL, "not an amount of GPU");
    }
    assert_code(cluster_opts_memory(opts, -0.5), CLUSTER_EINVAL, "memory");
    assert_code(cluster_opts_gpus(opts, 1.5), CLUSTER_EINVAL, "whole GPUs");
    assert_code(cluster_opts_retries(opts, -1), CLUSTER_EINVAL, "retries");
    assert_code(cluster_opts_restarts(opts, -1), CLUSTER_EINVAL, "restarts");
    assert_code(cluster_opts_node(opts, ""), CLUSTER_EINVAL, "empty");
    assert_code(cluster_opts_resource(opts, NULL, 1), CLUSTER_EINVAL, "NULL");
    assert_code(cluster_opts_inputs(opts, &(cluster_future_t *){NULL}, 1), CLUSTER_EINVAL, "NULL");
    assert_code(cluster_opts_cpus(NULL, 1), CLUSTER_EINVAL, "NULL");
    assert_int_equal(take_long(submit_long("echo", 6, opts)), 6);
}

static void a_forked_child_cannot_disturb_the_cluster(void **state)
{
    cluster_future_t *future = submit_long("echo", 8, NULL), *none;
    pid_t child = fork();
    int status;

    (void)state;
    if (child == 0) {
        cluster_release(future);
        _exit(cluster_submit(cluster, "echo", NULL, 0, NULL, &none) != CLUSTER_ESTATE ||
              cluster_get(future, NULL, NULL) != CLUSTER_ESTATE ||
              cluster_finalize(cluster) != CLUSTER_ESTATE);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_int_equal(take_long(future), 8);
}

/* It must come last. */
static void futures_outlive_finalize(void **state)
{
    struct mark latch = mark_new();
    cluster_future_t *done = submit_long("echo", 9, NULL);
    cluster_future_t *running = submit("hold", &latch, sizeof latch, NULL);
    cluster_future_t *parked = submit_long("sum", 0, with_input(running));

    (void)state;
    assert_ok(cluster_get(done, NULL, NULL));
    mark_await(&latch, 1);
    assert_ok(cluster_finalize(cluster));
    cluster = NULL;
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1); /* no child is left */
    assert_int_equal(take_long(done), 9);
    assert_fails(running, CLUSTER_ECANCELED, "cluster_finalize");
    assert_fails(parked, CLUSTER_ECANCELED, "cluster_finalize");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_returned_error_is_not_retried),
        cmocka_unit_test(the_last_error_has_both_ends_of_a_long_message_in_1023_bytes),
        cmocka_unit_test(a_death_names_the_task_the_node_and_the_signal),
        cmocka_unit_test(a_crash_is_retried_as_often_as_asked),
        cmocka_unit_test(the_neighbours_of_a_crash_run_exactly_once),
        cmocka_unit_test(a_corrupt_frame_ends_only_its_worker),
        cmocka_unit_test(bad_calls_get_a_code_and_a_reason),
        cmocka_unit_test(bad_options_are_refused),
        cmocka_unit_test(a_forked_child_cannot_disturb_the_cluster),
        cmocka_unit_test(futures_outlive_finalize),
    };

    if (cluster_register("doomed", doomed, NULL) || cluster_register("scribble", scribble, NULL) ||
        cluster_register("complain", complain, NULL) ||
        cluster_register("return_seven", return_seven, NULL) ||
        cluster_register("doomed", doomed, NULL) != CLUSTER_EEXIST ||
        cluster_register("nothing", NULL, NULL) != CLUSTER_EINVAL)
        return 1;
    suite_register();
    cluster_serve();
    return cmocka_run_group_tests(tests, suite_start, suite_stop);
}

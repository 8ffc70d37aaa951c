/* Programs as tasks, and what becomes of the processes that a task has started. */
#include "suite.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static cluster_future_t *start(const char *const *words, const cluster_opts_t *opts)
{
    cluster_future_t *future;

    assert_ok(cluster_exec(cluster, words, opts, &future));
    return future;
}

static void assert_output(cluster_future_t *future, const char *expected)
{
    const void *data;
    size_t size;

    assert_ok(cluster_get_timed(future, PATIENCE, &data, &size));
    assert_string_equal(data, expected);
    assert_int_equal(size, strlen(expected));
    cluster_release(future);
}

static void assert_status(cluster_future_t *future, int status, const char *text)
{
    assert_code(cluster_get(future, NULL, NULL), CLUSTER_ETASK, text);
    assert_int_equal(cluster_error_code(future), status);
    cluster_release(future);
}

static void the_result_is_its_output_and_its_words_stay_as_they_are(void **state)
{
    cluster_future_t *large = start(WORDS("head", "-c", "3000000", "/dev/zero"), NULL);
    size_t size;

    (void)state;
    assert_output(start(WORDS("printf", "<%s>", "a b", "", "$HOME;*"), NULL), "<a b><><$HOME;*>");
    assert_output(start(WORDS("cat"), NULL), ""); /* it has no input to wait for */
    assert_ok(cluster_get(large, NULL, &size));
    assert_int_equal(size, 3000000);
    cluster_release(large);
    assert_code(cluster_exec(cluster, WORDS(""), NULL, &large), CLUSTER_EINVAL, "no program");
    assert_code(cluster_exec(cluster, NULL, NULL, &large), CLUSTER_EINVAL, "no program");
}

static void it_gets_the_task_s_cpus_and_gpus(void **state)
{
    const char *script = "echo $OMP_NUM_THREADS ${#CUDA_VISIBLE_DEVICES} ${CLUSTER_WORKER-none}";
    cluster_opts_t *opts = fresh_opts();

    (void)state;
    assert_output(start(WORDS("sh", "-c", script), NULL), "1 0 none\n");
    assert_ok(cluster_opts_cpus(opts, 2));
    assert_ok(cluster_opts_gpus(opts, 1));
    assert_output(start(WORDS("sh", "-c", script), opts), "2 1 none\n");
}

static void a_failure_gives_its_status_and_the_end_of_its_errors(void **state)
{
    (void)state;
    assert_status(start(WORDS("sh", "-c", "printf 'no \\033mesh\\n' >&2; exit 3"), NULL), 3,
                  "sh exited with status 3; its standard error ends with:\nno ?mesh");
    assert_status(start(WORDS("sh", "-c", "seq -s ' ' 300 >&2; echo last >&2; exit 1"), NULL), 1,
                  " 299 300\nlast");
    assert_status(start(WORDS("sh", "-c", "kill -TERM 0"), NULL), 143, "killed by SIGTERM (15)");
    assert_status(start(WORDS("/no/such"), NULL), 127, "/no/such cannot be started: No such file");
    assert_status(start(WORDS("/"), NULL), 126, "/ cannot be started: Permission denied");
}

/* One child hears SIGTERM in a session of its own, and one ignores it but holds a lock. */
static void a_time_out_or_a_cancellation_ends_all_that_it_has_started(void **state)
{
    const char *script =
        "setsid sh -c 'trap \"echo bye; printf . >>$0; exit\" TERM;"
        "    printf . >>$0; sleep 999 & wait' $1 &"
        "setsid flock $2 sh -c 'trap \"\" TERM; printf . >>$0; exec sleep 999' $1 &"
        "echo stuck >&2; wait";
    cluster_nodes_t *nodes;

    (void)state;
    assert_ok(cluster_nodes(cluster, &nodes));
    for (int expires = 0; expires < 2; expires++) {
        struct mark marks = mark_new(), lock = mark_new();
        cluster_opts_t *opts = fresh_opts();

        assert_ok(cluster_opts_node(opts, cluster_nodes_name(nodes, 0)));
        /* Both children must have started by then, on a busy machine too. */
        assert_ok(cluster_opts_timeout(opts, expires ? 10 : CLUSTER_FOREVER));

        cluster_future_t *future =
            start(WORDS("sh", "-c", script, "sh", marks.path, lock.path), opts);
        mark_await(&marks, 2);
        if (!expires)
            assert_ok(cluster_cancel(future));
        assert_fails(future, expires ? CLUSTER_EEXPIRED : CLUSTER_ECANCELED,
                     expires ? "was killed\nits standard error ends with:\nstuck" : "cancelled");
        mark_await(&marks, 3);
        assert_ok(cluster_opts_timeout(opts, PATIENCE));
        assert_output(start(WORDS("flock", lock.path, "echo", "free"), opts), "free\n");
    }
    cluster_nodes_free(nodes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_result_is_its_output_and_its_words_stay_as_they_are),
        cmocka_unit_test(it_gets_the_task_s_cpus_and_gpus),
        cmocka_unit_test(a_failure_gives_its_status_and_the_end_of_its_errors),
        cmocka_unit_test(a_time_out_or_a_cancellation_ends_all_that_it_has_started),
    };

    if (signal(SIGCHLD, SIG_IGN) == SIG_ERR) /* as some programs do */
        return 1;
    suite_register();
    cluster_serve();
    return cmocka_run_group_tests(tests, suite_start, suite_stop);
}

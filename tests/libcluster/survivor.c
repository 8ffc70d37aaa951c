/*
 * survivor NODE: makes a large result on that node in every way that there is, and says "made".
 * When the file "go-on" appears, it checks each of them, in a task, in Python and in the driver.
 * Each run of a task leaves a line in "runs".
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <cluster.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

enum {
    SIZE = 8 << 20,
    BYTE = 'x'
};

static cluster_opts_t *opts;

static void check(int error)
{
    if (error)
        errx(1, "%s: %s", cluster_strerror(error), cluster_last_error());
}

static int log_run(const char *name)
{
    FILE *log = fopen("runs", "a");

    return !log || fprintf(log, "%s\n", name) < 0 || fclose(log) != 0;
}

static int nothing(cluster_task_t *task, const void *arg, size_t size)
{
    (void)task, (void)arg, (void)size;
    return 0;
}

/* The name of each way is its task's argument. */
static int make(cluster_task_t *task, const void *arg, size_t size)
{
    char *bytes = cluster_output_buffer(task, strcmp(arg, "output") == 0, SIZE);

    (void)size;
    return !bytes || !memset(bytes, BYTE, SIZE) || log_run(arg);
}

static int copy(cluster_task_t *task, const void *arg, size_t size)
{
    const void *bytes = arg;

    if (size < SIZE && (log_run(arg) || cluster_task_input(task, 0, &bytes, &size)))
        return 1;
    return cluster_set_result(task, bytes, size);
}

/* Its result is an object that it puts, or that of a child with a large argument. */
static int hand_on(cluster_task_t *task, const void *arg, size_t size)
{
    static char bytes[SIZE];
    cluster_t *own = cluster_task_cluster(task);
    cluster_future_t *future = NULL;

    (void)size;
    memset(bytes, BYTE, SIZE);

    int error = strcmp(arg, "put") == 0 ? cluster_put(own, bytes, SIZE, &future)
                                        : cluster_submit(own, "copy", bytes, SIZE, opts, &future);
    error = error || cluster_set_result_future(task, future) || log_run(arg);
    cluster_release(future);
    return error;
}

static int is_wrong(const char *bytes, size_t size)
{
    return size != SIZE || bytes[0] != BYTE || memcmp(bytes, bytes + 1, SIZE - 1) != 0 ||
           bytes[SIZE];
}

static int verify(cluster_task_t *task, const void *arg, size_t size)
{
    return cluster_task_input(task, 0, &arg, &size) || is_wrong(arg, size);
}

static cluster_future_t *submit(cluster_t *cluster, const char *name, const char *way)
{
    cluster_future_t *future;

    check(cluster_submit(cluster, name, way, strlen(way) + 1, opts, &future));
    return future;
}

static void make_all(cluster_t *cluster, cluster_future_t **futures)
{
    cluster_future_t *first;
    cluster_actor_t actor;

    *futures++ = submit(cluster, "make", "task");
    *futures++ = submit(cluster, "hand_on", "put");
    *futures++ = submit(cluster, "hand_on", "argument");
    check(cluster_python(cluster, "large:make", NULL, 0, opts, futures++));

    check(cluster_opts_outputs(opts, 2));
    first = submit(cluster, "make", "output");
    check(cluster_output(first, 1, futures++) || cluster_opts_outputs(opts, 1));
    cluster_release(first);

    check(cluster_opts_pure(opts, 1));
    first = submit(cluster, "make", "pure-input");
    check(cluster_opts_inputs(opts, &first, 1));
    *futures++ = submit(cluster, "copy", "pure");
    cluster_release(first);

    check(cluster_opts_inputs(opts, NULL, 0) || cluster_opts_cpus(opts, 0));
    check(cluster_actor_create(cluster, "actor", NULL, 0, opts, &actor));
    check(cluster_actor_call(cluster, actor, "make", "method", sizeof "method", NULL, futures));
    check(cluster_actor_destroy(cluster, actor));
}

static void verify_all(cluster_t *cluster, cluster_future_t **futures, size_t count)
{
    cluster_future_t *checks[2];
    const void *bytes;
    size_t size;

    check(cluster_opts_node(opts, NULL) || cluster_opts_cpus(opts, 1));
    for (size_t i = 0; i < count; i++) {
        check(cluster_opts_inputs(opts, &futures[i], 1));
        checks[0] = submit(cluster, "verify", "");
        check(cluster_python(cluster, "large:verify", NULL, 0, opts, &checks[1]));
        for (size_t n = 0; n < LENGTH(checks); n++) {
            check(cluster_get(checks[n], NULL, NULL));
            cluster_release(checks[n]);
        }
    }
    puts("verified");
    if (fflush(stdout) == EOF)
        err(1, "stdout");
    while (access("read-them", F_OK) != 0)
        usleep(50000);
    for (size_t i = 0; i < count; i++) {
        check(cluster_get_timed(futures[i], 0, &bytes, &size));
        if (is_wrong(bytes, size))
            errx(1, "result %zu is wrong", i);
        cluster_release(futures[i]);
    }
}

int main(int argc, char **argv)
{
    cluster_future_t *futures[7];
    cluster_t *cluster;

    opts = cluster_opts_new();
    if (argc != 2)
        errx(2, "usage: survivor NODE");
    check(cluster_opts_node(opts, argv[1]) || cluster_register("make", make, NULL) ||
          cluster_register("copy", copy, NULL) || cluster_register("hand_on", hand_on, NULL) ||
          cluster_register("verify", verify, NULL) ||
          cluster_register_actor("actor", nothing, NULL, NULL) ||
          cluster_register_method("actor", "make", make) || cluster_init(NULL, &cluster));
    make_all(cluster, futures);
    for (size_t i = 0; i < LENGTH(futures); i++)
        check(cluster_get(futures[i], NULL, NULL));
    if (puts("made") == EOF || fflush(stdout) == EOF)
        err(1, "stdout");
    while (access("go-on", F_OK) != 0)
        usleep(50000);
    verify_all(cluster, futures, LENGTH(futures));
    return cluster_finalize(cluster);
}

/* libcluster, on a cluster of two nodes or on local workers. */
#include <cluster.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "work.h"

enum {
    MAX_CPUS = 1024,
    IDLE_SECONDS = 2
};

static cluster_t *cluster;
static cluster_opts_t *far; /* the last node */
static cluster_future_t *futures[MILLION];
static char large[LARGE];
static size_t cpus;

static void check(int error)
{
    if (error)
        errx(1, "%s", cluster_last_error());
}

static double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

static int nothing(cluster_task_t *task, const void *arg, size_t size)
{
    (void)task, (void)arg, (void)size;
    return 0;
}

static int spin(cluster_task_t *task, const void *arg, size_t size)
{
    spin_for(*(const double *)arg);
    return cluster_set_result(task, arg, size);
}

static int doze(cluster_task_t *task, const void *arg, size_t size)
{
    (void)task, (void)size;
    return usleep((useconds_t)(*(const double *)arg * 1e6));
}

static int tell_cpu_seconds(cluster_task_t *task, const void *arg, size_t size)
{
    (void)arg, (void)size;
    return cluster_set_result(task, &(double){cpu_seconds()}, sizeof(double));
}

static void finish(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        check(cluster_get(futures[i], NULL, NULL));
        cluster_release(futures[i]);
    }
}

/* Returns the seconds for each task. */
static double run(const char *name, const void *arg, size_t size, const cluster_opts_t *opts,
                  size_t rounds, size_t count)
{
    double start = now();

    for (size_t round = 0; round < rounds; round++) {
        for (size_t i = 0; i < count; i++)
            check(cluster_submit(cluster, name, arg, size, opts, &futures[i]));
        finish(count);
    }
    return (now() - start) / (double)(rounds * count);
}

static void warm_every_cpu(void)
{
    run("doze", &(double){0.3}, sizeof(double), NULL, 1, cpus);
}

static double calls_a_second(cluster_actor_t actor)
{
    double start = now();

    for (size_t i = 0; i < MILLION; i++)
        check(cluster_actor_call(cluster, actor, "nothing", NULL, 0, NULL, &futures[i]));
    finish(MILLION);
    return MILLION / (now() - start);
}

static double cpu_seconds_with(cluster_actor_t actor)
{
    const void *result;

    check(cluster_actor_call(cluster, actor, "cpu_seconds", NULL, 0, NULL, &futures[0]) ||
          cluster_get(futures[0], &result, NULL));
    double both = *(const double *)result + cpu_seconds();
    cluster_release(futures[0]);
    return both;
}

/* What the driver and an actor's worker use in a second of doing nothing. */
static double idle_cpu_seconds(cluster_actor_t actor)
{
    double before = cpu_seconds_with(actor);

    sleep(IDLE_SECONDS);
    return (cpu_seconds_with(actor) - before) / IDLE_SECONDS;
}

static double independent(double seconds, size_t steps)
{
    return run("spin", &seconds, sizeof seconds, NULL, 1, steps * cpus) * (double)(steps * cpus);
}

/* One column for each CPU, where a task needs its three neighbours in the row above. */
static double stencil(double seconds, size_t steps)
{
    cluster_opts_t *opts = cluster_opts_new();
    double start = now();

    check(cluster_opts_pure(opts, 1));
    for (size_t i = 0; i < steps * cpus; i++) {
        size_t column = i % cpus, left = column > 0, right = column + 1 < cpus;

        if (i >= cpus)
            check(cluster_opts_inputs(opts, &futures[i - cpus - left], left + 1 + right));
        check(cluster_submit(cluster, "spin", &seconds, sizeof seconds, opts, &futures[i]));
    }
    check(cluster_wait(&futures[(steps - 1) * cpus], cpus, cpus, CLUSTER_FOREVER, NULL));
    finish(steps * cpus);
    cluster_opts_free(opts);
    return now() - start;
}

/* Against a greedy list schedule, with lengths from 1 ms to 1 s. */
static double makespan_ratio(void)
{
    unsigned short random_state[3] = {1, 2, 3};
    double busy_until[MAX_CPUS] = {0}, greedy = 0, start = now();

    for (size_t i = 0; i < 40 * cpus; i++) {
        double seconds = pow(10, -3 * erand48(random_state));
        size_t first = 0;

        for (size_t cpu = 1; cpu < cpus; cpu++)
            first = busy_until[cpu] < busy_until[first] ? cpu : first;
        greedy = fmax(greedy, busy_until[first] += seconds);
        check(cluster_submit(cluster, "doze", &seconds, sizeof seconds, NULL, &futures[i]));
    }
    finish(40 * cpus);
    return (now() - start) / greedy;
}

static void report(const char *measure, double figure)
{
    printf("libcluster %s %f\n", measure, figure);
}

static void measure_tasks(void)
{
    warm_every_cpu();
    warm_every_cpu();
    report("tasks", 1 / run("nothing", NULL, 0, NULL, 10, MILLION / 10));
    report("tasks_of_a_million", 1 / run("nothing", NULL, 0, NULL, 1, MILLION));
    report("metg_independent", shortest_efficient_us(independent));
    report("metg_stencil", shortest_efficient_us(stencil));
    warm_every_cpu();
    report("makespan", makespan_ratio());
}

static void measure_actor(void)
{
    cluster_actor_t actor;

    check(cluster_actor_create(cluster, "actor", NULL, 0, far, &actor));
    report("actor_calls", calls_a_second(actor));
    report("idle", idle_cpu_seconds(actor) * 1e3);
    check(cluster_actor_destroy(cluster, actor));
}

static void measure_trips(void)
{
    memset(large, 1, sizeof large);
    run("nothing", large, LARGE, far, 1, 1);
    report("large_argument", run("nothing", large, LARGE, far, LARGE_TRIPS, 1) * 1e3);
    report("round_trip", run("nothing", NULL, 0, far, TRIPS, 1) * 1e6);
}

int main(void)
{
    cluster_nodes_t *nodes;

    check(cluster_register("nothing", nothing, NULL) || cluster_register("spin", spin, NULL) ||
          cluster_register("doze", doze, NULL) ||
          cluster_register_actor("actor", nothing, NULL, NULL) ||
          cluster_register_method("actor", "nothing", nothing) ||
          cluster_register_method("actor", "cpu_seconds", tell_cpu_seconds) ||
          cluster_init(NULL, &cluster) || cluster_nodes(cluster, &nodes));
    for (size_t i = 0; i < cluster_nodes_count(nodes); i++)
        cpus += (size_t)cluster_nodes_amount(nodes, i, "CPU");
    if (cpus == 0 || cpus > MAX_CPUS)
        errx(1, "cannot use %zu CPUs", cpus);
    far = cluster_opts_new();
    check(cluster_opts_node(far, cluster_nodes_name(nodes, cluster_nodes_count(nodes) - 1)));

    measure_tasks();
    measure_actor();
    measure_trips();

    cluster_opts_free(far);
    cluster_nodes_free(nodes);
    return cluster_finalize(cluster);
}

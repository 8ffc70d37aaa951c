/* libcluster's side of the benchmark, and bare TCP's. Each line of output is a name and a figure.
 */
#include <cluster.h>

#include <arpa/inet.h>
#include <err.h>
#include <math.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    MILLION = 1000000,
    LARGE = 100 * MILLION,
    TRIPS = 5000,
    MAX_CPUS = 1024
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

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int nothing(cluster_task_t *task, const void *arg, size_t size)
{
    (void)task, (void)arg, (void)size;
    return 0;
}

static int spin(cluster_task_t *task, const void *arg, size_t size)
{
    double end = now() + *(const double *)arg;

    while (now() < end)
        continue;
    return cluster_set_result(task, arg, size);
}

static int doze(cluster_task_t *task, const void *arg, size_t size)
{
    (void)task, (void)size;
    return usleep((useconds_t)(*(const double *)arg * 1e6));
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

static double actor_calls_a_second(void)
{
    cluster_actor_t actor;
    double start = 0;

    check(cluster_actor_create(cluster, "actor", NULL, 0, far, &actor));
    for (size_t count = 1; count <= MILLION; count *= MILLION) {
        start = now();
        for (size_t i = 0; i < count; i++)
            check(cluster_actor_call(cluster, actor, "nothing", NULL, 0, NULL, &futures[i]));
        finish(count);
    }

    double rate = MILLION / (now() - start);
    check(cluster_actor_destroy(cluster, actor));
    return rate;
}

static double independent(double seconds, size_t steps)
{
    return seconds / (double)cpus / run("spin", &seconds, sizeof seconds, NULL, 1, steps * cpus);
}

/* One column for each CPU, where a task needs its three neighbours in the row above. */
static double stencil(double seconds, size_t steps)
{
    cluster_opts_t *opts = cluster_opts_new();
    double start = now();

    for (size_t i = 0; i < steps * cpus; i++) {
        size_t column = i % cpus, left = column > 0, right = column + 1 < cpus;

        if (i >= cpus)
            check(cluster_opts_inputs(opts, &futures[i - cpus - left], left + 1 + right));
        check(cluster_submit(cluster, "spin", &seconds, sizeof seconds, opts, &futures[i]));
    }
    finish(steps * cpus);
    cluster_opts_free(opts);
    return seconds * (double)steps / (now() - start);
}

/* Task Bench's METG: the shortest task that keeps the CPUs half busy, in steps of 1.41. */
static double shortest_efficient_us(double (*efficiency)(double seconds, size_t steps))
{
    warm_every_cpu();
    for (int step = -4; step < 30; step++) {
        double us = pow(2, step / 2.0);

        if (efficiency(us / 1e6, (size_t)(1e5 / (us + 5)) + 10) >= 0.5)
            return us;
    }
    return INFINITY;
}

/* Against a greedy list schedule, with lengths from 1 ms to 1 s. */
static double makespan_ratio(void)
{
    unsigned short random_state[3] = {1, 2, 3};
    double busy_until[MAX_CPUS] = {0}, greedy = 0;

    warm_every_cpu();

    double start = now();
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

/* One end sends `size` bytes and the other answers with one. Returns the seconds for each. */
static double exchange(int fd, int sends, size_t size, int rounds)
{
    size_t out = sends ? size : 1, in = sends ? 1 : size;
    double start = now();

    if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0)
        err(1, "setsockopt");
    for (int turn = !sends; turn < 2 * rounds + !sends; turn++) {
        if (turn % 2 ? recv(fd, large, in, MSG_WAITALL) != (ssize_t)in
                     : send(fd, large, out, 0) != (ssize_t)out)
            err(1, "bare TCP");
    }
    return (now() - start) / rounds;
}

static void exchange_all(int fd, int sends)
{
    double trip = exchange(fd, sends, 1, TRIPS);

    exchange(fd, sends, LARGE, 1);

    double bulk = exchange(fd, sends, LARGE, 3);
    if (sends)
        printf("tcp round_trip_us %f\ntcp large_argument_ms %f\n", trip * 1e6, bulk * 1e3);
    close(fd);
}

static int answer_tcp(cluster_task_t *task, const void *arg, size_t size)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    if (fd < 0 || connect(fd, arg, (socklen_t)size) < 0)
        return cluster_fail(task, 1, "cannot connect");
    exchange_all(fd, 0);
    return 0;
}

static void measure_tcp(const char *host)
{
    struct sockaddr_in address = {.sin_family = AF_INET};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);

    if (inet_pton(AF_INET, host, &address.sin_addr) != 1 ||
        bind(listener, (struct sockaddr *)&address, size) < 0 || listen(listener, 1) < 0 ||
        getsockname(listener, (struct sockaddr *)&address, &size) < 0)
        err(1, "listen");
    check(cluster_submit(cluster, "answer_tcp", &address, size, far, &futures[0]));
    exchange_all(accept(listener, NULL, NULL), 1);
    finish(1);
    close(listener);
}

static void report(const char *measure, double figure)
{
    printf("libcluster %s %f\n", measure, figure);
}

int main(void)
{
    const char *head = getenv("SRAY_HEAD_ADDR");
    cluster_nodes_t *nodes;

    check(cluster_register("nothing", nothing, NULL) || cluster_register("spin", spin, NULL) ||
          cluster_register("doze", doze, NULL) ||
          cluster_register("answer_tcp", answer_tcp, NULL) ||
          cluster_register_actor("actor", nothing, NULL, NULL) ||
          cluster_register_method("actor", "nothing", nothing) || cluster_init(NULL, &cluster) ||
          cluster_nodes(cluster, &nodes));
    for (size_t i = 0; i < cluster_nodes_count(nodes); i++)
        cpus += (size_t)cluster_nodes_amount(nodes, i, "CPU");
    if (cpus == 0 || cpus > MAX_CPUS)
        errx(1, "cannot use %zu CPUs", cpus);
    far = cluster_opts_new();
    check(cluster_opts_node(far, cluster_nodes_name(nodes, cluster_nodes_count(nodes) - 1)));
    memset(large, 1, sizeof large);

    warm_every_cpu();
    warm_every_cpu();
    report("tasks_a_second", 1 / run("nothing", NULL, 0, NULL, 10, MILLION / 10));
    report("tasks_a_second_of_a_million", 1 / run("nothing", NULL, 0, NULL, 1, MILLION));
    report("metg_independent_us", shortest_efficient_us(independent));
    report("metg_stencil_us", shortest_efficient_us(stencil));
    report("makespan_over_greedy", makespan_ratio());
    report("actor_calls_a_second", actor_calls_a_second());
    run("nothing", large, LARGE, far, 1, 1);
    report("round_trip_us", run("nothing", NULL, 0, far, TRIPS, 1) * 1e6);
    report("large_argument_ms", run("nothing", large, LARGE, far, 3, 1) * 1e3);
    measure_tcp(head ? head : "127.0.0.1");

    cluster_opts_free(far);
    cluster_nodes_free(nodes);
    return cluster_finalize(cluster);
}

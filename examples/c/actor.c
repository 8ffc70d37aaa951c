/*
 * An actor that builds a table of primes once, and then answers questions from it.
 *
 *   cc -O2 actor.c $(pkg-config --cflags --libs cluster) -o actor
 */
#include <cluster.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

struct table {
    size_t limit;
    bool is_composite[];
};

static int load(cluster_task_t *task, const void *arg, size_t size)
{
    size_t limit = *(const size_t *)arg;
    struct table *table = calloc(1, sizeof *table + limit);

    (void)size;
    if (!table)
        return cluster_fail(task, 1, "no memory for the table");
    table->limit = limit;
    for (size_t n = 2; n * n < limit; n++) {
        for (size_t multiple = n * n; !table->is_composite[n] && multiple < limit; multiple += n)
            table->is_composite[multiple] = true;
    }
    printf("loaded the primes below %zu on %s\n", limit, cluster_task_node(task));
    return cluster_set_state(task, table);
}

static int next_prime(cluster_task_t *task, const void *arg, size_t size)
{
    const struct table *table = cluster_task_state(task);

    (void)size;
    for (size_t n = *(const size_t *)arg + 1; n < table->limit; n++) {
        if (n >= 2 && !table->is_composite[n])
            return cluster_set_result(task, &n, sizeof n);
    }
    return cluster_fail(task, 1, "the table ends before the next prime");
}

static void check(int error)
{
    if (error) {
        (void)fprintf(stderr, "actor: %s\n", cluster_last_error());
        exit(EXIT_FAILURE);
    }
}

int main(void)
{
    size_t limit = 20000000;
    cluster_actor_t primes;
    cluster_t *cluster;

    check(cluster_register_actor("primes", load, free, NULL));
    check(cluster_register_method("primes", "next", next_prime));
    check(cluster_init(NULL, &cluster));

    cluster_opts_t *opts = cluster_opts_new();
    check(cluster_opts_memory(opts, (double)limit));
    check(cluster_opts_restarts(opts, 2)); /* load again if its node is lost */
    check(cluster_actor_create(cluster, "primes", &limit, sizeof limit, opts, &primes));
    cluster_opts_free(opts);

    for (size_t n = 10; n < limit; n *= 10) {
        cluster_future_t *future;
        const void *prime;

        check(cluster_actor_call(cluster, primes, "next", &n, sizeof n, NULL, &future));
        check(cluster_get(future, &prime, NULL));
        printf("after %zu comes %zu\n", n, *(const size_t *)prime);
        cluster_release(future);
    }
    check(cluster_actor_destroy(cluster, primes));
    check(cluster_finalize(cluster));
    return 0;
}

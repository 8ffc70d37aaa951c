/*
 * Estimates pi from random points, with one task for each batch of them.
 *
 *   cc -O2 monte_carlo.c $(pkg-config --cflags --libs cluster) -o monte_carlo
 *   ./monte_carlo               on this machine
 *   sbatch monte_carlo.sbatch   on a cluster
 */
#include <cluster.h>

#include <stdio.h>
#include <stdlib.h>

enum {
    TASKS = 1000,
    POINTS_PER_TASK = 200000
};

static int count_hits(cluster_task_t *task, const void *arg, size_t size)
{
    unsigned short random_state[3] = {0x330e, *(const unsigned short *)arg, 0x5eed};
    long hits = 0;

    (void)size;
    for (long i = 0; i < POINTS_PER_TASK; i++) {
        double x = erand48(random_state), y = erand48(random_state);

        hits += x * x + y * y < 1;
    }
    return cluster_set_result(task, &hits, sizeof hits);
}

static void check(int error)
{
    if (error) {
        (void)fprintf(stderr, "monte_carlo: %s\n", cluster_last_error());
        exit(EXIT_FAILURE);
    }
}

int main(void)
{
    cluster_future_t *futures[TASKS];
    cluster_nodes_t *nodes;
    cluster_t *cluster;
    long hits = 0;

    check(cluster_register("count_hits", count_hits, NULL));
    check(cluster_init(NULL, &cluster)); /* a worker never gets past this line */

    check(cluster_nodes(cluster, &nodes));
    for (size_t i = 0; i < cluster_nodes_count(nodes); i++)
        printf("%s has %g CPUs\n", cluster_nodes_name(nodes, i),
               cluster_nodes_amount(nodes, i, "CPU"));
    cluster_nodes_free(nodes);

    for (size_t i = 0; i < TASKS; i++) {
        unsigned short seed = (unsigned short)i;

        check(cluster_submit(cluster, "count_hits", &seed, sizeof seed, NULL, &futures[i]));
    }
    for (size_t i = 0; i < TASKS; i++) {
        const void *result;

        check(cluster_get(futures[i], &result, NULL));
        hits += *(const long *)result;
        cluster_release(futures[i]);
    }
    printf("pi is about %.5f, from %d tasks\n", 4.0 * (double)hits / TASKS / POINTS_PER_TASK,
           TASKS);
    check(cluster_finalize(cluster));
    return 0;
}

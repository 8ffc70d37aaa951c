/*
 * A parameter sweep whose tasks differ a thousandfold in length: for each limit, the number below
 * it with the longest Collatz sequence. Results are printed as they come, not in order.
 *
 *   cc -O2 sweep.c $(pkg-config --cflags --libs cluster) -o sweep
 */
#include <cluster.h>

#include <stdio.h>
#include <stdlib.h>

enum {
    RUNS = 11
};

struct record {
    long limit, start, steps;
};

static int longest_sequence(cluster_task_t *task, const void *arg, size_t size)
{
    struct record best = {.limit = *(const long *)arg};

    (void)size;
    if (best.limit < 2)
        return cluster_fail(task, 1, "the limit must be 2 or more");
    for (long start = 1; start < best.limit; start++) {
        long steps = 0;

        for (long n = start; n != 1; steps++)
            n = n % 2 ? 3 * n + 1 : n / 2;
        if (steps > best.steps)
            best = (struct record){best.limit, start, steps};
    }
    return cluster_set_result(task, &best, sizeof best);
}

static void check(int error)
{
    if (error) {
        (void)fprintf(stderr, "sweep: %s\n", cluster_last_error());
        exit(EXIT_FAILURE);
    }
}

int main(void)
{
    cluster_future_t *futures[RUNS];
    cluster_t *cluster;

    check(cluster_register("longest_sequence", longest_sequence, NULL));
    check(cluster_init(NULL, &cluster));

    /* The longest first, so that no worker starts a long task when the others are nearly done. */
    for (size_t i = 0; i < RUNS; i++) {
        long limit = 1024000L >> i;

        check(cluster_submit(cluster, "longest_sequence", &limit, sizeof limit, NULL, &futures[i]));
    }

    /* cluster_wait() moves a finished future to the front of those that are left. */
    for (size_t i = 0; i < RUNS; i++) {
        const void *result;

        check(cluster_wait(&futures[i], RUNS - i, 1, CLUSTER_FOREVER, NULL));
        if (cluster_get(futures[i], &result, NULL) == 0) {
            const struct record *record = result;

            printf("below %ld: %ld takes %ld steps\n", record->limit, record->start, record->steps);
        } else {
            printf("%s\n", cluster_error(futures[i])); /* one bad run need not end the sweep */
        }
        cluster_release(futures[i]);
    }
    check(cluster_finalize(cluster));
    return 0;
}

/*
 * A library that uses libcluster inside, for a host that knows nothing of it. Workers load only
 * this library, so the host's script runs once.
 *
 *   cc -O2 -shared -fPIC primes.c $(pkg-config --cflags --libs cluster) -o libprimes.so
 *   python3 primes.py
 */
#include <cluster.h>

#include <stdio.h>

enum {
    PARTS = 100
};

struct range {
    long first, end;
};

long count_primes(long limit);

static int count_in_range(cluster_task_t *task, const void *arg, size_t size)
{
    const struct range *range = arg;
    long count = 0;

    (void)size;
    for (long n = range->first < 2 ? 2 : range->first; n < range->end; n++) {
        long factor = 2;

        while (factor * factor <= n && n % factor)
            factor++;
        count += factor * factor > n;
    }
    return cluster_set_result(task, &count, sizeof count);
}

/* The driver calls this on each use, and each worker calls it once. */
static int register_functions(void)
{
    static int is_registered;

    return is_registered++ ? 0 : cluster_register("count_in_range", count_in_range, NULL);
}

/* How many primes are below the limit, or -1. */
long count_primes(long limit)
{
    cluster_config_t *config = cluster_config_new();
    cluster_t *cluster = NULL;
    struct range ranges[PARTS];
    long counts[PARTS], total = 0;

    for (long i = 0; i < PARTS; i++)
        ranges[i] = (struct range){limit * i / PARTS, limit * (i + 1) / PARTS};
    if (register_functions() || cluster_config_worker_entry(config, register_functions) ||
        cluster_init(config, &cluster) ||
        cluster_map(cluster, "count_in_range", ranges, PARTS, sizeof *ranges, counts,
                    sizeof *counts, NULL)) {
        (void)fprintf(stderr, "primes: %s\n", cluster_last_error());
        total = -1;
    }
    for (size_t i = 0; total >= 0 && i < PARTS; i++)
        total += counts[i];
    cluster_config_free(config);
    return cluster_finalize(cluster) ? -1 : total;
}

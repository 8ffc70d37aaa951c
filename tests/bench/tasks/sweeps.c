/* sweeps WAY COUNT: prints the seconds that COUNT tasks take, once the workers have started. */
#include "work.h"

#include <cluster.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static cluster_t *cluster;

static void check(int error)
{
    if (error)
        errx(1, "%s", cluster_last_error());
}

static int point(cluster_task_t *task, const void *arg, size_t size)
{
    spin_for(*(const double *)arg);
    return cluster_set_result(task, arg, size);
}

static void map(size_t count, const char *journal)
{
    double *items = calloc(2 * count, sizeof *items);
    cluster_opts_t *opts = cluster_opts_new();

    if (!items)
        err(1, "calloc");
    for (size_t i = 0; i < count; i++)
        items[i] = 100e-6;
    check(cluster_opts_journal(opts, journal));
    check(cluster_map(cluster, "point", items, count, sizeof *items, items + count, sizeof *items,
                      opts));
    if (journal && unlink(journal) < 0)
        err(1, "%s", journal);
    cluster_opts_free(opts);
    free(items);
}

/* "tasks" take 100 us, "exec" runs a program, and "queue" and "wait" take empty ones as they come.
 */
static void singly(size_t count, const char *way)
{
    cluster_future_t **futures = calloc(count, sizeof(cluster_future_t *));
    double seconds = strcmp(way, "tasks") == 0 ? 100e-6 : 0;
    cluster_queue_t *queue = NULL;

    if (!futures)
        err(1, "calloc");
    if (strcmp(way, "queue") == 0)
        check(cluster_queue_new(cluster, &queue));
    for (size_t i = 0; i < count; i++) {
        if (strcmp(way, "exec") == 0)
            check(cluster_exec(cluster, (const char *[]){"/bin/true", NULL}, NULL, &futures[i]));
        else
            check(cluster_submit(cluster, "point", &seconds, sizeof seconds, NULL, &futures[i]));
        if (queue)
            check(cluster_queue_add(queue, futures[i], NULL));
    }
    for (size_t i = 0; i < count; i++) {
        if (queue)
            check(cluster_queue_next(queue, CLUSTER_FOREVER, &futures[i], NULL));
        else if (strcmp(way, "wait") == 0)
            check(cluster_wait(&futures[i], count - i, 1, CLUSTER_FOREVER, NULL));
        check(cluster_get(futures[i], NULL, NULL));
        cluster_release(futures[i]);
    }
    cluster_queue_free(queue);
    free(futures);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: sweeps map|journal|tasks|exec|queue|wait COUNT");
    check(cluster_register("point", point, NULL) || cluster_init(NULL, &cluster));
    map(2000, NULL);

    size_t count = strtoul(argv[2], NULL, 10);
    double start = now();
    if (strcmp(argv[1], "map") == 0 || strcmp(argv[1], "journal") == 0)
        map(count, *argv[1] == 'j' ? "sweeps.journal" : NULL);
    else
        singly(count, argv[1]);
    printf("%f\n", now() - start);
    return cluster_finalize(cluster);
}

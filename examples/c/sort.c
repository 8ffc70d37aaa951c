/*
 * A distributed sample sort. Each node makes a part of the keys and cuts it into ranges, and each
 * range is then merged and sorted on one node. The keys never pass through the driver.
 *
 *   cc -O2 sort.c $(pkg-config --cflags --libs cluster) -o sort
 *   ./sort [MIB]                                                    on this machine
 *   sbatch -N4 --ray-cluster --wrap './sort 4096'                   on a cluster
 */
#include <cluster.h>

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PARTS = 32,
    SAMPLES = 64 /* from each part */
};

struct part {
    uint64_t index, count;
};

struct summary {
    uint64_t count, first, last;
};

static void check(int error)
{
    if (error)
        errx(1, "%s", cluster_last_error());
}

static int compare(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;

    return (x > y) - (x < y);
}

static const uint64_t *input(cluster_task_t *task, size_t index, size_t *count)
{
    const void *keys;

    check(cluster_task_input(task, index, &keys, count));
    *count /= sizeof(uint64_t);
    return keys;
}

/* A real program would read its part of a file here. Small keys are the most common. */
static int make(cluster_task_t *task, const void *arg, size_t size)
{
    const struct part *part = arg;
    uint64_t *keys = cluster_result_buffer(task, part->count * sizeof *keys), state = part->index;

    (void)size;
    for (uint64_t i = 0; keys && i < part->count; i++) {
        state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
        keys[i] = (state >> 32) * (state >> 32);
    }
    return 0;
}

static int sample(cluster_task_t *task, const void *arg, size_t size)
{
    const uint64_t *keys = input(task, 0, &size);

    (void)arg;
    return cluster_set_result(task, keys, SAMPLES * sizeof *keys);
}

/* From all the samples, the smallest key of each range. */
static int choose_bounds(cluster_task_t *task, const void *arg, size_t size)
{
    uint64_t samples[PARTS * SAMPLES], bounds[PARTS] = {0};

    (void)arg;
    for (size_t i = 0; i < PARTS; i++)
        memcpy(&samples[i * SAMPLES], input(task, i, &size), SAMPLES * sizeof *samples);
    qsort(samples, (size_t)PARTS * SAMPLES, sizeof *samples, compare);
    for (size_t i = 1; i < PARTS; i++)
        bounds[i] = samples[i * SAMPLES];
    return cluster_set_result(task, bounds, sizeof bounds);
}

static size_t range_of(uint64_t key, const uint64_t *bounds)
{
    size_t range = 0;

    for (size_t step = PARTS / 2; step; step /= 2)
        range += key >= bounds[range + step] ? step : 0;
    return range;
}

/* It has one result for each range, so that each goes only to the node that needs it. */
static int cut(cluster_task_t *task, const void *arg, size_t size)
{
    size_t count, counts[PARTS] = {0};
    const uint64_t *keys = input(task, 0, &count), *bounds = input(task, 1, &size);
    uint64_t *ranges[PARTS];

    (void)arg;
    for (size_t i = 0; i < count; i++)
        counts[range_of(keys[i], bounds)]++;
    for (size_t range = 0; range < PARTS; range++) {
        if (!(ranges[range] = cluster_output_buffer(task, range, counts[range] * sizeof *keys)))
            return 1;
    }
    for (size_t i = 0; i < count; i++)
        *ranges[range_of(keys[i], bounds)]++ = keys[i];
    return 0;
}

static int merge(cluster_task_t *task, const void *arg, size_t size)
{
    size_t count = 0;

    (void)arg;
    for (size_t i = 0; i < PARTS; i++, count += size)
        input(task, i, &size);

    uint64_t *sorted = cluster_result_buffer(task, count * sizeof *sorted), *end = sorted;
    if (!sorted)
        return 1;
    for (size_t i = 0; i < PARTS; i++, end += size) {
        const uint64_t *keys = input(task, i, &size);

        memcpy(end, keys, size * sizeof *keys);
    }
    qsort(sorted, count, sizeof *sorted, compare);
    return 0;
}

/* A real program would write the range to a file here. */
static int summarize(cluster_task_t *task, const void *arg, size_t size)
{
    const uint64_t *keys = input(task, 0, &size);
    struct summary summary = {size, size ? keys[0] : 0, size ? keys[size - 1] : 0};

    (void)arg;
    for (size_t i = 1; i < size; i++) {
        if (keys[i - 1] > keys[i])
            return cluster_fail(task, 1, "the range is out of order");
    }
    return cluster_set_result(task, &summary, sizeof summary);
}

/* Every task here is pure, so a result that is lost with its node is simply made again. */
static cluster_future_t *submit(cluster_t *cluster, const char *name, struct part part,
                                cluster_future_t *const *inputs, size_t count)
{
    cluster_opts_t *opts = cluster_opts_new();
    cluster_future_t *future;

    check(cluster_opts_pure(opts, 1));
    check(cluster_opts_outputs(opts, strcmp(name, "cut") == 0 ? PARTS : 1));
    check(cluster_opts_inputs(opts, inputs, count));
    check(cluster_submit(cluster, name, &part, sizeof part, opts, &future));
    cluster_opts_free(opts);
    return future;
}

/* A result is freed when it has been released and no task needs it. So release each one early. */
static void release_all(cluster_future_t **futures)
{
    for (size_t i = 0; i < PARTS; i++)
        cluster_release(futures[i]);
}

static void start_sort(cluster_t *cluster, uint64_t keys_each, cluster_future_t **summaries)
{
    cluster_future_t *parts[PARTS], *samples[PARTS], *cuts[PARTS], *pieces[PARTS];
    struct part none = {0};

    for (uint64_t i = 0; i < PARTS; i++) {
        parts[i] = submit(cluster, "make", (struct part){i, keys_each}, NULL, 0);
        samples[i] = submit(cluster, "sample", none, &parts[i], 1);
    }

    cluster_future_t *bounds = submit(cluster, "choose_bounds", none, samples, PARTS);
    for (size_t i = 0; i < PARTS; i++)
        cuts[i] = submit(cluster, "cut", none, (cluster_future_t *[]){parts[i], bounds}, 2);
    cluster_release(bounds);
    release_all(samples);
    release_all(parts);

    for (size_t range = 0; range < PARTS; range++) {
        for (size_t i = 0; i < PARTS; i++)
            check(cluster_output(cuts[i], range, &pieces[i]));

        cluster_future_t *sorted = submit(cluster, "merge", none, pieces, PARTS);
        summaries[range] = submit(cluster, "summarize", none, &sorted, 1);
        cluster_release(sorted);
        release_all(pieces);
    }
    release_all(cuts);
}

int main(int argc, char **argv)
{
    uint64_t mib = argc > 1 ? strtoull(argv[1], NULL, 10) : 64, count = 0, last = 0;
    cluster_future_t *summaries[PARTS];
    cluster_t *cluster;

    if (mib == 0 || mib > 1 << 20)
        errx(2, "usage: sort [MIB], with a size from 1 MiB to 1 TiB");
    check(cluster_register("make", make, NULL) || cluster_register("sample", sample, NULL) ||
          cluster_register("choose_bounds", choose_bounds, NULL) ||
          cluster_register("cut", cut, NULL) || cluster_register("merge", merge, NULL) ||
          cluster_register("summarize", summarize, NULL) || cluster_init(NULL, &cluster));
    start_sort(cluster, (mib << 20) / sizeof(uint64_t) / PARTS, summaries);
    for (size_t range = 0; range < PARTS; range++) {
        const void *result;

        check(cluster_get(summaries[range], &result, NULL));

        const struct summary *summary = result;
        if (summary->count && summary->first < last)
            errx(1, "range %zu overlaps the one before it", range);
        last = summary->count ? summary->last : last;
        count += summary->count;
    }
    release_all(summaries);
    printf("sorted %" PRIu64 " keys\n", count);
    return cluster_finalize(cluster);
}

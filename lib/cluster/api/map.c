/* cluster_map(): a window of batches, each sized from how long the last one took. */
#include "cluster/activity.h"
#include "cluster/api/client.h"
#include "cluster/registry.h"
#include "util/clock.h"

#include <stdlib.h>
#include <string.h>

#define BATCH_NS (4 * NS_PER_MS)
#define RECOUNT_NS NS_PER_SECOND /* nodes may join while a map runs */

enum {
    BATCH_BYTES = 1 << 20,
    BATCHES_PER_WORKER = 4
};

struct batch {
    cluster_future_t *future;
    size_t first, count;
};

struct map {
    cluster_t *cluster;
    struct request request;
    const char *items;
    char *results;
    size_t count, item_size, result_size;
    size_t next;       /* the first item not yet submitted */
    size_t batch_size; /* as the timings suggest */
    size_t window, open;
    int64_t counted_at;
    struct batch *batches;
    cluster_future_t **futures; /* the same, for cluster_wait() to reorder */
};

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static int count_workers(const struct map *map, size_t *workers)
{
    struct request request = request_new(CALL_SLOTS, NULL);
    cluster_future_t *future = NULL;
    const void *slots;

    request.shape = map->request.shape;

    int error = request_submit(map->cluster, &request, NULL, 0, &future);
    if (!error)
        error = cluster_get(future, &slots, NULL);
    if (!error)
        memcpy(workers, slots, sizeof *workers);
    cluster_release(future);
    return error;
}

/* The window also covers nodes that could be added, which only queued batches can ask for. */
static int widen_window(struct map *map)
{
    size_t workers;
    int error = count_workers(map, &workers);

    if (error)
        return error;
    map->counted_at = clock_ns();

    size_t window = smaller((workers + 1) * BATCHES_PER_WORKER, map->count);
    if (window <= map->window)
        return 0;

    struct batch *batches = realloc(map->batches, window * sizeof *batches);
    if (!batches)
        return fail_memory();
    map->batches = batches;

    cluster_future_t **futures = realloc(map->futures, window * sizeof(cluster_future_t *));
    if (!futures)
        return fail_memory();
    map->futures = futures;
    map->window = window;
    return 0;
}

/* Items that are not yet in a batch wait too. */
static void count_waiting(const struct map *map, int64_t change)
{
    activity_add(map->request.call.function, ACTIVITY_QUEUED, change);
}

static int submit_batch(struct map *map)
{
    /* Batches shrink toward the end, so that the workers finish together. */
    size_t count = smaller(map->batch_size, (map->count - map->next - 1) / map->window + 1);
    struct request request = map->request;
    cluster_future_t *future;

    request.call.items = count;
    request.call.outputs = 1;
    request.call.result_size = map->result_size;

    int error = request_submit(map->cluster, &request, map->items + map->next * map->item_size,
                               count * map->item_size, &future);
    if (!error) {
        map->batches[map->open++] = (struct batch){future, map->next, count};
        map->next += count;
        count_waiting(map, -(int64_t)count);
    }
    return error;
}

static int collect_batch(struct map *map, const struct batch *batch, int64_t run_ns)
{
    const void *data;
    size_t size;
    int error = cluster_get(batch->future, &data, &size);

    if (error)
        return error;
    if (size != batch->count * map->result_size)
        return fail(CLUSTER_EWORKER, "a batch came back with the wrong size");
    if (size)
        memcpy(map->results + batch->first * map->result_size, data, size);

    size_t by_time = batch->count * BATCH_NS / ((size_t)run_ns + 1);
    size_t by_bytes = BATCH_BYTES / (map->item_size + map->result_size);
    map->batch_size = smaller(smaller(by_time, by_bytes), batch->count * 8);
    if (map->batch_size == 0)
        map->batch_size = 1;
    return 0;
}

static int collect_some(struct map *map)
{
    size_t finished;

    for (size_t i = 0; i < map->open; i++)
        map->futures[i] = map->batches[i].future;

    /* Finished futures come back in their old order, so one backward pass finds their batches. */
    int error = cluster_wait(map->futures, map->open, 1, CLUSTER_FOREVER, &finished);
    for (size_t i = map->open; !error && finished && i-- > 0;) {
        struct batch *batch = &map->batches[i];

        if (batch->future != map->futures[finished - 1])
            continue;
        error = collect_batch(map, batch, map->futures[--finished]->run_ns);
        cluster_release(batch->future);
        *batch = map->batches[--map->open];
    }
    return error;
}

static int run(struct map *map)
{
    int error = widen_window(map);

    count_waiting(map, (int64_t)map->count);
    while (!error && (map->next < map->count || map->open)) {
        bool has_more = map->next < map->count;

        if (has_more && map->open < map->window)
            error = submit_batch(map);
        else if (has_more && clock_ns() - map->counted_at > RECOUNT_NS)
            error = widen_window(map);
        else
            error = collect_some(map);
    }
    for (size_t i = 0; i < map->open; i++) {
        (void)cluster_cancel(map->batches[i].future);
        cluster_release(map->batches[i].future);
    }
    count_waiting(map, -(int64_t)(map->count - map->next));
    free(map->batches);
    free(map->futures);
    return error;
}

int cluster_map(cluster_t *cluster, const char *name, const void *items, size_t count,
                size_t item_size, void *results, size_t result_size, const cluster_opts_t *opts)
{
    struct map map = {
        .cluster = cluster,
        .request = request_new(CALL_TASK, opts),
        .items = items,
        .results = results,
        .count = count,
        .item_size = item_size,
        .result_size = result_size,
        .batch_size = 1,
    };
    int error;

    if (!cluster || (count && (!items || (result_size && !results))))
        return fail_null("cluster, items or results");
    if (item_size == 0)
        return fail(CLUSTER_EINVAL, "cluster_map: item_size is 0");
    if ((error = check_size(item_size)) || (error = check_size(result_size)))
        return error;
    if (count > SIZE_MAX / (item_size + result_size))
        return fail(CLUSTER_ETOOBIG, "%zu items of this size cannot be in memory", count);
    error = registry_find(ROLE_TASK, "", name, &map.request.call.function);
    return error || count == 0 ? error : run(&map);
}

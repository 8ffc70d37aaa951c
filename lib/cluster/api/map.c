/* cluster_map(): a window of batches, each sized from how long the last one took. */
#include "cluster/activity.h"
#include "cluster/api/client.h"
#include "cluster/api/map_items.h"
#include "cluster/api/options.h"
#include "cluster/registry.h"
#include "util/clock.h"

#include <stdlib.h>
#include <string.h>

#define BATCH_NS (4 * NS_PER_MS)
#define RECOUNT_NS NS_PER_SECOND /* nodes may join while a map runs */

enum {
    BATCHES_PER_WORKER = 4
};

struct batch {
    cluster_future_t *future;
    struct range range;
};

struct map {
    struct map_items items;
    struct request request;
    size_t batch_size; /* as the timings suggest */
    size_t window, open;
    int64_t counted_at;
    struct batch *batches;
    cluster_future_t **futures; /* the same, for cluster_wait() to reorder */

    struct range *returned; /* the ends of batches that stopped early; a stack */
    size_t returned_count, returned_capacity;
    size_t waiting; /* items that are in no batch, and have no outcome */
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

    int error = request_submit(map->items.cluster, &request, NULL, 0, &future);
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

    size_t window = smaller((workers + 1) * BATCHES_PER_WORKER, map->items.count);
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

static void count_waiting(struct map *map, int64_t change)
{
    map->waiting += (size_t)change;
    activity_add(map->request.call.function, ACTIVITY_QUEUED, change);
}

static int submit(struct map *map, struct range range, uint32_t retries)
{
    const struct map_items *items = &map->items;
    struct request request = map->request;
    cluster_future_t *future;

    request.call.items = (uint32_t)range.count;
    request.call.outputs = 1;
    request.call.result_size = items->result_size;
    request.call.retries = retries;
    if (range.count > 1)
        request.call.flags &= ~CALL_PURE; /* another run might stop at another item */

    int error =
        request_submit(items->cluster, &request, items->items + range.first * items->item_size,
                       range.count * items->item_size, &future);
    if (!error)
        map->batches[map->open++] = (struct batch){future, range};
    return error;
}

static struct range take_returned(struct map *map, size_t most)
{
    struct range *top = &map->returned[map->returned_count - 1];
    struct range range = {top->first, smaller(most, top->count)};

    top->first += range.count;
    top->count -= range.count;
    map->returned_count -= top->count == 0;
    return range;
}

static int submit_batch(struct map *map)
{
    /* Batches shrink toward the end, so that the workers finish together. */
    size_t most = smaller(map->batch_size, (map->waiting - 1) / map->window + 1);
    struct range range =
        map->returned_count ? take_returned(map, most) : map_items_take(&map->items, most);

    count_waiting(map, -(int64_t)range.count);
    return submit(map, range, map->request.call.retries);
}

static int take_back(struct map *map, struct range range)
{
    if (range.count == 0)
        return 0;
    if (map->returned_count == map->returned_capacity) {
        size_t capacity = map->returned_capacity * 2 + 16;
        struct range *grown = realloc(map->returned, capacity * sizeof *grown);

        if (!grown)
            return fail_memory();
        map->returned = grown;
        map->returned_capacity = capacity;
    }
    map->returned[map->returned_count++] = range;
    count_waiting(map, (int64_t)range.count);
    return 0;
}

static void resize_batches(struct map *map, size_t done, int64_t run_ns)
{
    size_t by_time = done * BATCH_NS / ((size_t)run_ns + 1);
    size_t by_bytes = BATCH_BYTES / (map->items.item_size + map->items.result_size);

    map->batch_size = smaller(smaller(by_time, by_bytes), done * 8);
    if (map->batch_size == 0)
        map->batch_size = 1;
}

/* Returns false if the report cannot be that of this batch. */
static bool read_end(const struct map *map, size_t count, const char *report, size_t *size,
                     struct batch_end *end)
{
    if (count == 1) {
        *end = (struct batch_end){.done = 1};
        return *size == map->items.result_size;
    }
    if (*size < sizeof *end)
        return false;
    *size -= sizeof *end;
    memcpy(end, report + *size, sizeof *end);
    return end->done + (size_t)(end->code != 0) <= count && end->code <= 0 &&
           end->done * map->items.result_size <= *size;
}

static int collect_report(struct map *map, struct batch batch, const char *report, size_t size)
{
    struct range range = batch.range;
    struct batch_end end;

    if (!read_end(map, range.count, report, &size, &end))
        return fail(CLUSTER_EWORKER, "a batch came back with the wrong size");

    size_t used = end.done * map->items.result_size, tried = end.done + (size_t)(end.code != 0);
    struct range culprit = {range.first + end.done, 1};
    int error = map_items_succeed(&map->items, (struct range){range.first, end.done}, report);

    if (!error && end.code == CLUSTER_ECRASHED && end.retries)
        error = submit(map, culprit, end.retries - 1); /* in this batch's place in the window */
    else if (!error && end.code)
        error = map_items_fail(&map->items, culprit, end.code, report + used, size - used);
    if (batch.future->run_ns) /* a worker that died gives no time */
        resize_batches(map, tried, batch.future->run_ns);
    return error ? error : take_back(map, (struct range){range.first + tried, range.count - tried});
}

/* No item is to blame for these, and the next batch would fare no better. */
static bool ends_map(int code)
{
    return code == CLUSTER_ECLUSTER || code == CLUSTER_EWORKER || code == CLUSTER_ERESOURCES ||
           code == CLUSTER_ECANCELED || code == CLUSTER_EINPUT || code == CLUSTER_ESTATE;
}

static int collect(struct map *map, struct batch batch)
{
    const void *data;
    size_t size;
    int error = cluster_get(batch.future, &data, &size);
    const char *message = cluster_last_error();

    if (!error)
        return collect_report(map, batch, data, size);

    /* An item can give any code, with cluster_set_result_future(), but only after it has run. */
    if (ends_map(error) && !batch.future->run_ns)
        return error;
    return map_items_fail(&map->items, batch.range, error, message, strlen(message));
}

/* Results must reach the disk even if no other follows for an hour. */
static double patience(const struct map *map)
{
    const struct journal *journal = &map->items.journal;
    int64_t left = journal->is_unsynced ? journal->sync_at - clock_ns() : NEVER;

    return left == NEVER ? CLUSTER_FOREVER : left < 0 ? 0 : (double)left / (double)NS_PER_SECOND;
}

static int collect_some(struct map *map)
{
    size_t finished;

    for (size_t i = 0; i < map->open; i++)
        map->futures[i] = map->batches[i].future;

    /* Finished futures come back in their old order, so one backward pass finds their batches. */
    int error = cluster_wait(map->futures, map->open, 1, patience(map), &finished);
    if (error == CLUSTER_ETIMEDOUT)
        error = 0;
    for (size_t i = map->open; !error && finished && i-- > 0;) {
        struct batch batch = map->batches[i];

        if (batch.future != map->futures[finished - 1])
            continue;
        finished--;
        map->batches[i] = map->batches[--map->open];
        error = collect(map, batch);
        cluster_release(batch.future);
    }
    return error ? error : journal_sync_if_due(&map->items.journal);
}

static int run(struct map *map)
{
    int error = widen_window(map);

    count_waiting(map, (int64_t)map->items.untaken);
    while (!error && (map->waiting || map->open)) {
        if (map->waiting && map->open < map->window)
            error = submit_batch(map);
        else if (map->waiting && clock_ns() - map->counted_at > RECOUNT_NS)
            error = widen_window(map);
        else
            error = collect_some(map);
    }
    for (size_t i = 0; i < map->open; i++) {
        count_waiting(map, (int64_t)map->batches[i].range.count);
        (void)cluster_cancel(map->batches[i].future);
        cluster_release(map->batches[i].future);
    }
    progress_abandon(&map->items.cluster->progress, map->waiting);
    count_waiting(map, -(int64_t)map->waiting);
    free(map->batches);
    free(map->futures);
    free(map->returned);
    return error;
}

int cluster_map(cluster_t *cluster, const char *name, const void *items, size_t count,
                size_t item_size, void *results, size_t result_size, const cluster_opts_t *opts)
{
    struct map map = {
        .items = {.items = items,
                  .results = results,
                  .statuses = opts ? opts->statuses : NULL,
                  .count = count,
                  .item_size = item_size,
                  .result_size = result_size,
                  .cluster = cluster},
        .request = request_new(CALL_TASK, opts),
        .batch_size = 1,
    };
    int error;

    map_items_reset(&map.items);
    if (!cluster || (count && (!items || (result_size && !results))))
        return fail_null("cluster, items or results");
    if (item_size == 0)
        return fail(CLUSTER_EINVAL, "cluster_map: item_size is 0");
    if ((error = check_size(item_size)) || (error = check_size(result_size)))
        return error;
    if (count > SIZE_MAX / (item_size + result_size))
        return fail(CLUSTER_ETOOBIG, "%zu items of this size cannot be in memory", count);
    error = registry_find(ROLE_TASK, "", name, &map.request.call.function);
    if (error || count == 0)
        return error;
    error = map_items_open(&map.items, name, &map.request, opts ? opts->journal : NULL);
    if (!error && map.items.untaken)
        error = run(&map);
    return map_items_close(&map.items, error);
}

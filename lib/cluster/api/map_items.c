#include "cluster/api/map_items.h"

#include "cluster/api/client.h"
#include "util/hash.h"

#include <endian.h>
#include <limits.h>
#include <stdlib.h>

static bool is_recorded(const struct map_items *items, size_t index)
{
    return items->recorded && items->recorded[index / CHAR_BIT] >> index % CHAR_BIT & 1;
}

static void set_statuses(struct map_items *items, struct range range, int code)
{
    for (size_t i = 0; items->statuses && i < range.count; i++)
        items->statuses[range.first + i] = code;
}

static void keep(struct map_items *items, struct range range, const void *results)
{
    if (items->result_size)
        memcpy(items->results + range.first * items->result_size, results,
               range.count * items->result_size);
    set_statuses(items, range, 0);
}

static void restore(void *context, size_t first, size_t count, const void *results)
{
    struct map_items *items = context;

    keep(items, (struct range){first, count}, results);
    for (size_t i = first; i < first + count; i++) {
        items->untaken -= !is_recorded(items, i);
        items->recorded[i / CHAR_BIT] |= 1U << i % CHAR_BIT;
    }
}

static int hash_inputs(const struct request *request, uint64_t *hash)
{
    *hash = HASH_SEED;
    for (size_t i = 0; i < request->input_count; i++) {
        const void *data;
        size_t size;

        if (cluster_get(request->inputs[i], &data, &size))
            return fail(CLUSTER_EINPUT, "an input failed: %s", cluster_last_error());
        *hash = hash_bytes(*hash, &(uint64_t){htole64(size)}, sizeof(uint64_t));
        *hash = hash_bytes(*hash, data, size);
    }
    return 0;
}

static int resume(struct map_items *items, const char *function, const struct request *request,
                  const char *path)
{
    uint64_t hash = hash_bytes(HASH_SEED, items->items, items->count * items->item_size);
    struct journal_subject subject = {function,           items->count, items->item_size,
                                      items->result_size, hash,         0};
    int error = hash_inputs(request, &subject.inputs_hash);

    if (error)
        return error;
    if (!(items->recorded = calloc(items->count / CHAR_BIT + 1, 1)))
        return fail_memory();
    return journal_open(&items->journal, path, &subject, restore, items);
}

void map_items_reset(struct map_items *items)
{
    if (items->count <= PTRDIFF_MAX / sizeof *items->statuses) /* or there is no such array */
        set_statuses(items, (struct range){0, items->count}, CLUSTER_ECANCELED);
}

int map_items_open(struct map_items *items, const char *function, const struct request *request,
                   const char *journal)
{
    items->journal.fd = -1;
    items->untaken = items->count;

    int error = journal ? resume(items, function, request, journal) : 0;
    if (!error)
        progress_add(&items->cluster->progress, items->count, items->count - items->untaken);
    return error;
}

struct range map_items_take(struct map_items *items, size_t most)
{
    while (is_recorded(items, items->next))
        items->next++;

    size_t left = items->count - items->next;
    struct range range = {items->next, most < left ? most : left};
    for (size_t i = 1; items->recorded && i < range.count; i++) {
        if (is_recorded(items, range.first + i))
            range.count = i;
    }
    items->next += range.count;
    items->untaken -= range.count;
    return range;
}

int map_items_succeed(struct map_items *items, struct range range, const void *results)
{
    keep(items, range, results);
    progress_finish(&items->cluster->progress, range.count, false);
    if (items->journal.fd < 0 || range.count == 0)
        return 0;
    return journal_append(&items->journal, range.first, range.count, results);
}

static int report_failure(const struct map_items *items)
{
    const char *message = items->message ? items->message->bytes : cluster_strerror(items->code);

    if (items->statuses && items->failures > 1)
        return fail(items->code, "%zu items failed, and the first is item %zu: %s", items->failures,
                    items->first_failure, message);
    return fail(items->code, "item %zu: %s", items->first_failure, message);
}

int map_items_fail(struct map_items *items, struct range range, int code, const char *message,
                   size_t length)
{
    set_statuses(items, range, code);
    progress_finish(&items->cluster->progress, range.count, true);
    if (!items->failures || range.first < items->first_failure) {
        blob_drop(items->message);
        items->message = blob_printf("%.*s", length < INT_MAX ? (int)length : INT_MAX, message);
        items->first_failure = range.first;
        items->code = code;
    }
    items->failures += range.count;
    return items->statuses ? 0 : report_failure(items);
}

int map_items_close(struct map_items *items, int error)
{
    struct blob *reason = error ? blob_printf("%s", cluster_last_error()) : NULL;
    int closing_error = items->journal.fd < 0 ? 0 : journal_close(&items->journal);

    if (reason)
        error_set("%s", reason->bytes);
    if (!error)
        error = closing_error || !items->failures ? closing_error : report_failure(items);
    blob_drop(reason);
    blob_drop(items->message);
    free(items->recorded);
    return error;
}

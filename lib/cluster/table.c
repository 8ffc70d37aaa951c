#include "cluster/table.h"

#include <stdlib.h>

static size_t index_of(const struct table *table, uint64_t key)
{
    return (key * UINT64_C(0x9e3779b97f4a7c15)) >> 32 & table->mask;
}

static struct entry *first_in(const struct table *table, size_t index)
{
    return table->buckets ? table->buckets[index] : table->only_bucket;
}

static struct entry **bucket_of(struct table *table, uint64_t key)
{
    return table->buckets ? &table->buckets[index_of(table, key)] : &table->only_bucket;
}

static void chain(struct table *table, struct entry *entry)
{
    struct entry **bucket = bucket_of(table, entry->key);

    entry->next = *bucket;
    *bucket = entry;
}

static void grow(struct table *table)
{
    struct table grown = {.mask = table->mask * 4 + 3, .count = table->count};
    struct entry **old = table->buckets ? table->buckets : &table->only_bucket;

    grown.buckets = calloc(grown.mask + 1, sizeof(struct entry *));
    if (!grown.buckets)
        return; /* longer chains are only slower */
    for (size_t i = 0; i <= table->mask; i++) {
        for (struct entry *entry = old[i], *next; entry; entry = next) {
            next = entry->next;
            chain(&grown, entry);
        }
    }
    free(table->buckets);
    *table = grown;
}

void table_insert(struct table *table, struct entry *entry)
{
    if (table->count++ > table->mask * 2 + 4)
        grow(table);
    chain(table, entry);
}

void table_remove(struct table *table, struct entry *entry)
{
    for (struct entry **at = bucket_of(table, entry->key); *at; at = &(*at)->next) {
        if (*at == entry) {
            *at = entry->next;
            table->count--;
            return;
        }
    }
}

struct entry *table_next(const struct table *table, const struct entry *entry)
{
    struct entry *next = entry ? entry->next : NULL;

    for (size_t i = entry ? index_of(table, entry->key) + 1 : 0; !next && i <= table->mask; i++)
        next = first_in(table, i);
    return next;
}

struct entry *table_find(const struct table *table, uint64_t key)
{
    struct entry *entry = first_in(table, index_of(table, key));

    while (entry && entry->key != key)
        entry = entry->next;
    return entry;
}

void table_free(struct table *table)
{
    free(table->buckets);
    *table = (struct table){0};
}

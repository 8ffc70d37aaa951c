#include "cluster/table.h"

#include <stdlib.h>

static struct entry **bucket_of(struct table *table, uint64_t key)
{
    if (!table->buckets)
        return &table->only_bucket;
    return &table->buckets[(key * UINT64_C(0x9e3779b97f4a7c15)) >> 32 & table->mask];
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

struct entry *table_find(struct table *table, uint64_t key)
{
    struct entry *entry = *bucket_of(table, key);

    while (entry && entry->key != key)
        entry = entry->next;
    return entry;
}

void table_free(struct table *table)
{
    free(table->buckets);
    *table = (struct table){0};
}

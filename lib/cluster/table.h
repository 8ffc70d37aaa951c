/* An intrusive hash table with 64-bit keys. Insertion cannot fail. */
#ifndef CLUSTER_TABLE_H
#define CLUSTER_TABLE_H

#include <stddef.h>
#include <stdint.h>

struct entry {
    struct entry *next;
    uint64_t key;
};

/* All zeroes is an empty table. */
struct table {
    struct entry **buckets;
    struct entry *only_bucket; /* serves until `buckets` is allocated */
    size_t mask, count;
};

void table_insert(struct table *table, struct entry *entry);
/* Does nothing if `entry` is not in the table. */
void table_remove(struct table *table, struct entry *entry);
struct entry *table_find(const struct table *table, uint64_t key);
/* The first entry if `entry` is NULL, and NULL after the last. */
struct entry *table_next(const struct table *table, const struct entry *entry);
void table_free(struct table *table);

#endif

/* What nodes have and tasks need, as plain data, and the arithmetic on it. */
#ifndef CLUSTER_RESOURCES_H
#define CLUSTER_RESOURCES_H

#include <cluster.h>

#include <stdbool.h>

#define STORE_RESOURCE "object_store_memory" /* Ray's name for the size of a node's store */

enum {
    NAME_SIZE = CLUSTER_MAX_NAME + 1,
    MAX_RESOURCES = 32,
    UNITS = 10000 /* in one CPU, GPU or byte: Ray's precision */
};

/* Sorted by name, with no zero amount, and zero-padded: equal sets are equal bytes. */
struct resources {
    uint64_t count;
    struct resource {
        char name[NAME_SIZE];
        int64_t units;
    } items[MAX_RESOURCES];
};

struct node {
    char name[NAME_SIZE];
    struct resources resources;
};

/* What a task needs, and where. Tasks of one shape can share workers. */
struct shape {
    char node[NAME_SIZE]; /* or "" for any */
    uint64_t spread;
    struct resources needs;
};

extern const struct shape default_shape;

int resources_set(struct resources *resources, const char *name, double amount);
int64_t resources_get(const struct resources *resources, const char *name);

/* The number of leading bytes that matter. */
size_t shape_size(const struct shape *shape);
uint64_t shape_hash(const struct shape *shape);
bool shape_equal(const struct shape *a, const struct shape *b);
/* Copies a shape from the wire. Returns false if it is not well formed. */
bool shape_decode(struct shape *shape, const void *bytes, size_t size);

/* How many workers of this shape the node, or all of the nodes, could hold at once. */
size_t node_slots(const struct node *node, const struct shape *shape);
size_t nodes_slots(const struct node *nodes, size_t count, const struct shape *shape);

/* For a shape with no slots: says what is lacking, and returns CLUSTER_ERESOURCES. */
int shape_refuse(const struct shape *shape, const struct node *nodes, size_t count);

#endif

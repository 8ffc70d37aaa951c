/* What has become of each item of a map: its result, its status, and its record in the journal. */
#ifndef CLUSTER_MAP_ITEMS_H
#define CLUSTER_MAP_ITEMS_H

#include "cluster/api/journal.h"
#include "cluster/api/request.h"

struct range {
    size_t first, count;
};

struct map_items {
    const char *items;
    char *results;
    int *statuses; /* or NULL */
    size_t count, item_size, result_size;
    cluster_t *cluster;

    struct journal journal;
    unsigned char *recorded; /* a bit for each item that an earlier run finished; or NULL */
    size_t next;             /* the first that has not been taken */
    size_t untaken;

    size_t failures, first_failure;
    int code;
    struct blob *message; /* of the failure with the lowest index */
};

/* Comes first, so that a map that is refused shows no item as a success. */
void map_items_reset(struct map_items *items);
/* The members up to `cluster` are set. `journal` may be NULL. Close it even after a failure. */
int map_items_open(struct map_items *items, const char *function, const struct request *request,
                   const char *journal);
/* Returns `error`, or else the first failure's code, with its message. */
int map_items_close(struct map_items *items, int error);

/* The next run of items that have no result, of `most` at most. Some must be `untaken`. */
struct range map_items_take(struct map_items *items, size_t most);

/* Each returns nonzero if the map must stop. */
int map_items_succeed(struct map_items *items, struct range range, const void *results);
int map_items_fail(struct map_items *items, struct range range, int code, const char *message,
                   size_t length);

#endif

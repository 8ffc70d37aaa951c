/* Counted, aligned bytes with a NUL after them. NULL is the empty blob. */
#ifndef CLUSTER_BLOB_H
#define CLUSTER_BLOB_H

#include "cluster/error.h"

#include <stdalign.h>

/* The count is not atomic: the cluster's lock guards a blob that is shared. */
struct blob {
    uint32_t references;
    bool is_mapped; /* from a file: see disk.h */
    size_t size;
    alignas(CLUSTER_ALIGNMENT) char bytes[];
};

/* Both return NULL when memory is short. blob_new() leaves the bytes unset. */
struct blob *blob_new(size_t size);
struct blob *blob_printf(const char *format, ...) PRINTF_LIKE(1);

/* Checks and copies a caller's buffer. */
int blob_from_user(const void *data, size_t size, struct blob **blob);
int check_size(size_t size);

struct blob *blob_hold(struct blob *blob);
void blob_drop(struct blob *blob);
void blob_free_spare(void);

const char *blob_bytes(const struct blob *blob);

static inline size_t blob_size(const struct blob *blob)
{
    return blob ? blob->size : 0;
}

#endif

/*
 * The result of a batch of several items: the results of those that succeeded, from the first on;
 * the message of the next, if that failed; and a struct batch_end. A batch of one item has none of
 * this, and succeeds or fails as any task does.
 */
#ifndef CLUSTER_BATCH_H
#define CLUSTER_BATCH_H

#include "cluster/store/blob.h"

#include <string.h>

enum {
    BATCH_BYTES = 1 << 20 /* for all the items and results of such a batch */
};

struct batch_end {
    uint32_t done;
    int32_t code, task_code; /* of the next item; 0 if that has not run */
    uint32_t retries;        /* that were left when it crashed */
};

static inline size_t batch_report_size(size_t results_size, const struct blob *message)
{
    return results_size + blob_size(message) + sizeof(struct batch_end);
}

static inline void batch_report_write(char *report, const char *results, size_t results_size,
                                      const struct blob *message, const struct batch_end *end)
{
    report = mempcpy(report, results, results_size);
    report = mempcpy(report, blob_bytes(message), blob_size(message));
    memcpy(report, end, sizeof *end);
}

#endif

/* The file in which cluster_map() records its finished items. cluster_map(3) gives the format. */
#ifndef CLUSTER_JOURNAL_H
#define CLUSTER_JOURNAL_H

#include "cluster/resources.h"

/* Which map a journal belongs to. It says nothing of the build, so a rebuilt program resumes. */
struct journal_subject {
    const char *function;
    uint64_t count, item_size, result_size;
    uint64_t items_hash, inputs_hash;
};

struct journal {
    const char *path;
    int fd;
    uint64_t result_size;
    uint64_t seed; /* the header's checksum, with which each record's begins */
    bool is_unsynced;
    int64_t sync_at;
};

typedef void journal_visit_fn(void *context, size_t first, size_t count, const void *results);

/* Locks it, and visits what it has recorded. A file that is refused is left as it was. */
int journal_open(struct journal *journal, const char *path, const struct journal_subject *subject,
                 journal_visit_fn *visit, void *context);
int journal_append(struct journal *journal, size_t first, size_t count, const void *results);
/* Sends what was appended to the disk, if `sync_at` has come. */
int journal_sync_if_due(struct journal *journal);
int journal_close(struct journal *journal);

#endif

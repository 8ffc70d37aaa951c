/* Which parts of a node's segments are in use. Only numbers: it never touches their bytes. */
#ifndef CLUSTER_SPACE_H
#define CLUSTER_SPACE_H

#include "cluster/store/place.h"
#include "util/queue.h"

#include <stdbool.h>

enum {
    SIZE_CLASSES = 64 /* by the highest bit of the size */
};

TAILQ_HEAD(extent_list, extent);

struct extent {
    TAILQ_ENTRY(extent) in_segment; /* by offset */
    TAILQ_ENTRY(extent) link;       /* in its size class if it is free; otherwise its user's */
    struct extent *next_grant;
    struct segment *segment;
    uint64_t offset, size;
    int64_t free_at; /* in quarantine */
    bool is_free;
};

struct segment {
    TAILQ_ENTRY(segment) link;
    struct space *space;
    struct segment_file file;
    struct extent_list extents;
    int64_t empty_since; /* or 0 */
};

/* The first index is whether it is on disk. */
struct space {
    TAILQ_HEAD(, segment) segments;
    struct extent_list free[2][SIZE_CLASSES];
    uint64_t size[2];
};

void space_init(struct space *space);
/* Returns false if memory is short. */
bool space_add(struct space *space, const struct segment_file *file, int64_t now);
/* Frees the segment's extents too, used or not. */
void space_remove(struct segment *segment);

/* At least `size` bytes, or NULL. What was freed last is taken first, since it is still cached. */
struct extent *space_take(struct space *space, uint64_t size, bool on_disk);
/* Returns whether that has emptied its segment. */
bool extent_free(struct extent *extent, int64_t now);

/* Shortens a used extent to `size`, and returns the rest; or NULL, if it stays whole. */
struct extent *extent_split(struct extent *extent, uint64_t size);
struct place extent_place(const struct extent *extent, uint64_t size);

#endif

/* The segments that a process has mapped. They stay mapped for a while, since faults are costly. */
#ifndef CLUSTER_MAPPING_H
#define CLUSTER_MAPPING_H

#include "cluster/store/place.h"
#include "util/queue.h"

#include <stdbool.h>

enum access {
    ACCESS_READ,
    ACCESS_WRITE,
    ACCESS_PRIVATE /* writable, but only this view sees the changes */
};

struct mapping {
    TAILQ_ENTRY(mapping) link;
    uint64_t segment;
    enum access access;
    char *start;
    size_t skip, length; /* a segment need not begin on a page */
    size_t views;
    bool was_used; /* since the last mappings_trim() */
};

struct mappings {
    TAILQ_HEAD(, mapping) all; /* the last used first */
    size_t views;
    int32_t owner; /* the process that `lifeline` belongs to, or 0 */
    int lifeline;
};

/* All zeroes is no view. */
struct view {
    struct mapping *mapping;
    char *bytes;
};

void mappings_init(struct mappings *mappings);

/* Fails with CLUSTER_ECRASHED if the store has gone. */
int view_open(struct mappings *mappings, const struct place *place, enum access access,
              struct view *view);
void view_close(struct mappings *mappings, struct view *view);

/* Unmaps what has had no view since the last call. */
void mappings_trim(struct mappings *mappings);
void mappings_forget(struct mappings *mappings, uint64_t segment);

/* False if there are views of a store that has gone, whose memory Ray may give to others. */
bool mappings_are_intact(const struct mappings *mappings);

#endif

/*
 * Where a large value lies on a node. A node's store is a set of segments, each a part of a file
 * that some process keeps open. The driver alone decides what goes where in them.
 */
#ifndef CLUSTER_PLACE_H
#define CLUSTER_PLACE_H

#include <stdint.h>

struct segment_file {
    uint64_t id;
    uint64_t offset, size; /* in the file */
    int32_t pid, fd;       /* it is opened through /proc */
    int32_t lifeline; /* a pipe of that process, which hangs up when the memory is no longer ours */
    uint32_t on_disk;
};

enum {
    NO_LIFELINE = -1
};

struct place {
    struct segment_file segment;
    uint64_t offset, size; /* in the segment */
};

/* What follows each value: its NUL, and bytes that show whether a task wrote past the end. */
#define VALUE_TRAILER "\0the end"
#define TRAILER_SIZE (sizeof VALUE_TRAILER - 1)

/* The room that a value takes. Values do not share a cache line. */
static inline uint64_t footprint(uint64_t size)
{
    return (size + TRAILER_SIZE + 63) / 64 * 64;
}

#endif

#include "cluster/sched/space.h"

#include <stdlib.h>

enum {
    MOST_TRIED = 8 /* in a size class that also has extents which are too small */
};

static int class_of(uint64_t size)
{
    return 63 - __builtin_clzll(size);
}

static struct extent_list *free_list(const struct extent *extent)
{
    return &extent->segment->space->free[extent->segment->file.on_disk][class_of(extent->size)];
}

static void list_as_free(struct extent *extent)
{
    extent->is_free = true;
    TAILQ_INSERT_HEAD(free_list(extent), extent, link);
}

void space_init(struct space *space)
{
    *space = (struct space){0};
    TAILQ_INIT(&space->segments);
    for (size_t i = 0; i < SIZE_CLASSES; i++) {
        TAILQ_INIT(&space->free[0][i]);
        TAILQ_INIT(&space->free[1][i]);
    }
}

bool space_add(struct space *space, const struct segment_file *file, int64_t now)
{
    struct segment *segment = malloc(sizeof *segment);
    struct extent *all = segment ? malloc(sizeof *all) : NULL;

    if (!all) {
        free(segment);
        return false;
    }
    *segment = (struct segment){.space = space, .file = *file, .empty_since = now};
    *all = (struct extent){.segment = segment, .size = file->size};
    TAILQ_INIT(&segment->extents);
    TAILQ_INSERT_HEAD(&segment->extents, all, in_segment);
    TAILQ_INSERT_TAIL(&space->segments, segment, link);
    space->size[file->on_disk] += file->size;
    list_as_free(all);
    return true;
}

void space_remove(struct segment *segment)
{
    TAILQ_EACH (extent, extent, &segment->extents, in_segment) {
        if (extent->is_free)
            TAILQ_REMOVE(free_list(extent), extent, link);
        free(extent);
    }
    segment->space->size[segment->file.on_disk] -= segment->file.size;
    TAILQ_REMOVE(&segment->space->segments, segment, link);
    free(segment);
}

struct extent *extent_split(struct extent *extent, uint64_t size)
{
    struct extent *rest = size < extent->size ? malloc(sizeof *rest) : NULL;

    if (!rest)
        return NULL;
    *rest = (struct extent){
        .segment = extent->segment, .offset = extent->offset + size, .size = extent->size - size};
    extent->size = size;
    TAILQ_INSERT_AFTER(&extent->segment->extents, extent, rest, in_segment);
    return rest;
}

static struct extent *find_free(struct extent_list *classes, uint64_t size)
{
    for (int i = class_of(size); i < SIZE_CLASSES; i++) {
        struct extent *extent = TAILQ_FIRST(&classes[i]);

        for (int tries = 0; extent && tries < MOST_TRIED; tries++) {
            if (extent->size >= size)
                return extent;
            extent = TAILQ_NEXT(extent, link);
        }
    }
    return NULL;
}

struct extent *space_take(struct space *space, uint64_t size, bool on_disk)
{
    struct extent *extent = find_free(space->free[on_disk], size);

    if (!extent)
        return NULL;
    TAILQ_REMOVE(free_list(extent), extent, link);
    extent->is_free = false;
    extent->next_grant = NULL;
    extent->segment->empty_since = 0;

    struct extent *rest = extent_split(extent, size);
    if (rest)
        list_as_free(rest);
    return extent;
}

static void absorb(struct extent *extent, struct extent *neighbour)
{
    if (!neighbour || !neighbour->is_free)
        return;
    TAILQ_REMOVE(free_list(neighbour), neighbour, link);
    TAILQ_REMOVE(&extent->segment->extents, neighbour, in_segment);
    extent->size += neighbour->size;
    if (neighbour->offset < extent->offset)
        extent->offset = neighbour->offset;
    free(neighbour);
}

bool extent_free(struct extent *extent, int64_t now)
{
    struct segment *segment = extent->segment;

    absorb(extent, TAILQ_NEXT(extent, in_segment));
    absorb(extent, TAILQ_BEFORE(extent, &segment->extents, extent, in_segment));
    list_as_free(extent);
    if (extent->size == segment->file.size)
        segment->empty_since = now;
    return extent->size == segment->file.size;
}

struct place extent_place(const struct extent *extent, uint64_t size)
{
    return (struct place){extent->segment->file, extent->offset, size};
}

#include "cluster/store/mapping.h"

#include "cluster/error.h"
#include "util/io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    FAULT_AROUND = 64 << 10 /* what Linux maps at once when a file's page is read */
};

void mappings_init(struct mappings *mappings)
{
    *mappings = (struct mappings){.lifeline = -1};
    TAILQ_INIT(&mappings->all);
}

static int store_has_gone(void)
{
    return fail(CLUSTER_ECRASHED, "the node's store of results has gone");
}

static int open_of(int32_t pid, int32_t number, int flags, int *fd)
{
    char path[64];

    (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, number);
    *fd = open(path, flags | O_CLOEXEC | O_NONBLOCK);
    if (*fd >= 0)
        return 0;
    return errno == ENOENT ? store_has_gone() : fail_system("open the node's store of results");
}

static void unmap(struct mappings *mappings, struct mapping *mapping)
{
    (void)munmap(mapping->start, mapping->length); /* fails only for a range that is wrong */
    TAILQ_REMOVE(&mappings->all, mapping, link);
    free(mapping);
}

/* A node has one store at a time, so another owner means that the last one has gone. */
static int follow_owner(struct mappings *mappings, const struct segment_file *segment)
{
    if (segment->lifeline == NO_LIFELINE || segment->pid == mappings->owner)
        return 0;
    if (mappings->views)
        return store_has_gone();
    TAILQ_EACH (mapping, mapping, &mappings->all, link)
        unmap(mappings, mapping);
    close_fd(&mappings->lifeline);

    int error = open_of(segment->pid, segment->lifeline, O_RDONLY, &mappings->lifeline);
    mappings->owner = error ? 0 : segment->pid;
    return error;
}

static int map(const struct segment_file *segment, enum access access, struct mapping **created)
{
    size_t skip = segment->offset % (size_t)sysconf(_SC_PAGESIZE), length = skip + segment->size;
    int fd,
        error = open_of(segment->pid, segment->fd, access == ACCESS_WRITE ? O_RDWR : O_RDONLY, &fd);

    if (error)
        return error;

    char *start = mmap(NULL, length, access == ACCESS_READ ? PROT_READ : PROT_READ | PROT_WRITE,
                       access == ACCESS_PRIVATE ? MAP_PRIVATE | MAP_NORESERVE : MAP_SHARED, fd,
                       (off_t)(segment->offset - skip));
    close_fd(&fd);
    if (start == MAP_FAILED)
        return fail_system("map the node's store of results");
    if (!(*created = malloc(sizeof **created))) {
        (void)munmap(start, length);
        return fail_memory();
    }
    **created = (struct mapping){
        .segment = segment->id, .access = access, .start = start, .skip = skip, .length = length};
    return 0;
}

static struct mapping *find(struct mappings *mappings, uint64_t segment, enum access access)
{
    TAILQ_EACH (mapping, mapping, &mappings->all, link) {
        if (mapping->segment == segment && mapping->access == access && access != ACCESS_PRIVATE)
            return mapping;
    }
    return NULL;
}

/* A write to a page that is not yet mapped maps that page alone, and a read maps sixteen. */
static void map_pages(const volatile char *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += FAULT_AROUND)
        (void)bytes[at];
}

int view_open(struct mappings *mappings, const struct place *place, enum access access,
              struct view *view)
{
    *view = (struct view){0};
    if (place->size > CLUSTER_MAX_SIZE || place->offset > place->segment.size ||
        footprint(place->size) > place->segment.size - place->offset)
        return fail(CLUSTER_EINVAL, "a value lies outside its segment");

    int error = follow_owner(mappings, &place->segment);
    if (error)
        return error;

    struct mapping *mapping = find(mappings, place->segment.id, access);
    if (mapping)
        TAILQ_REMOVE(&mappings->all, mapping, link);
    else if ((error = map(&place->segment, access, &mapping)))
        return error;
    TAILQ_INSERT_HEAD(&mappings->all, mapping, link);
    mapping->views++;
    mapping->was_used = true;
    mappings->views++;
    *view = (struct view){mapping, mapping->start + mapping->skip + place->offset};
    if (access == ACCESS_WRITE && !place->segment.on_disk)
        map_pages(view->bytes, place->size);
    return 0;
}

void view_close(struct mappings *mappings, struct view *view)
{
    struct mapping *mapping = view->mapping;

    *view = (struct view){0};
    if (!mapping)
        return;
    mapping->views--;
    mappings->views--;
    if (mapping->access == ACCESS_PRIVATE)
        unmap(mappings, mapping);
}

void mappings_trim(struct mappings *mappings)
{
    TAILQ_EACH (mapping, mapping, &mappings->all, link) {
        if (mapping->views || mapping->was_used)
            mapping->was_used = false;
        else
            unmap(mappings, mapping);
    }
}

void mappings_forget(struct mappings *mappings, uint64_t segment)
{
    TAILQ_EACH (mapping, mapping, &mappings->all, link) {
        if (mapping->segment == segment && !mapping->views)
            unmap(mappings, mapping);
    }
}

bool mappings_are_intact(const struct mappings *mappings)
{
    struct pollfd lifeline = {mappings->lifeline, POLLIN, 0};

    return !mappings->views || !mappings->owner || poll(&lifeline, 1, 0) <= 0;
}

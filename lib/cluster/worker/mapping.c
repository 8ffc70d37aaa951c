/* Objects, mapped read-only from the node's store, and kept a while for the tasks that follow. */
#include "cluster/worker/worker.h"

#include "util/io.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

struct mapping {
    TAILQ_ENTRY(mapping) link;
    uint64_t object;
    int64_t used_at;
    char *start;
    size_t skip, length; /* the object need not begin on a page */
};

void holder_tell(struct holder_request request)
{
    while (this_worker.has_holder && send(HOLDER_FD, &request, sizeof request, MSG_NOSIGNAL) < 0) {
        if (errno != EINTR)
            worker_abort("its Ray task has gone");
    }
}

static int locate(const struct input *source, struct object_place *place)
{
    ssize_t got;

    *place = (struct object_place){0};
    if (source->pid) {
        (void)snprintf(place->path, sizeof place->path, "/proc/%d/fd/%d", source->pid, source->fd);
        return 0;
    }
    holder_tell((struct holder_request){.verb = HOLDER_MAP, .object = source->object});
    do
        got = recv(HOLDER_FD, place, sizeof *place - 1, 0);
    while (got < 0 && errno == EINTR);
    if (got <= 0)
        worker_abort("its Ray task has gone");
    return place->offset < 0 ? fail(CLUSTER_EINPUT, "cannot get an object: %s", place->path) : 0;
}

static int map(struct mapping *mapping, const struct input *source)
{
    struct object_place place;
    int error = locate(source, &place);

    if (error)
        return error;

    int fd = open(place.path, O_RDONLY | O_CLOEXEC);
    mapping->object = source->object;
    mapping->skip = (size_t)(place.offset % sysconf(_SC_PAGESIZE));
    mapping->length = mapping->skip + source->size;
    mapping->start = fd < 0 ? MAP_FAILED
                            : mmap(NULL, mapping->length, PROT_READ, MAP_SHARED, fd,
                                   (off_t)((size_t)place.offset - mapping->skip));
    if (mapping->start == MAP_FAILED) {
        error = fail_system("map an object");
        holder_tell((struct holder_request){.verb = HOLDER_UNMAP, .object = source->object});
    }
    close_fd(&fd);
    return error;
}

static int find_or_map(struct mappings *mappings, const struct input *source,
                       struct mapping **found)
{
    TAILQ_FOREACH (*found, mappings, link) {
        if ((*found)->object == source->object)
            return 0;
    }

    struct mapping *mapping = malloc(sizeof *mapping);
    int error = mapping ? map(mapping, source) : fail_memory();
    if (error) {
        free(mapping);
        return error;
    }
    TAILQ_INSERT_HEAD(mappings, mapping, link);
    *found = mapping;
    return 0;
}

static bool is_input(const struct values *inputs, uint64_t object)
{
    for (size_t i = 0; i < inputs->count; i++) {
        if (inputs->items[i].source.object == object)
            return true;
    }
    return false;
}

static void unmap(struct mappings *mappings, struct mapping *mapping)
{
    (void)munmap(mapping->start, mapping->length);
    holder_tell((struct holder_request){.verb = HOLDER_UNMAP, .object = mapping->object});
    TAILQ_REMOVE(mappings, mapping, link);
    free(mapping);
}

void mappings_trim(struct mappings *mappings, const struct values *inputs, int64_t unused_since)
{
    TAILQ_EACH (mapping, mapping, mappings, link) {
        /* What is mapped is pinned in the store, where it could keep other inputs out. */
        if (inputs->count ? !is_input(inputs, mapping->object) : mapping->used_at < unused_since)
            unmap(mappings, mapping);
    }
}

int mappings_attach(struct mappings *mappings, struct values *inputs, int64_t now)
{
    for (size_t i = 0; i < inputs->count; i++) {
        struct value *value = &inputs->items[i];
        struct mapping *mapping = NULL;

        if (!value->source.object)
            continue;

        int error = find_or_map(mappings, &value->source, &mapping);
        if (error)
            return error;
        mapping->used_at = now;
        value->mapped = mapping->start + mapping->skip;
    }
    return 0;
}

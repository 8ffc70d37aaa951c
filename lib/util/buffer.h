/* A queue of bytes. A zeroed one is empty, and an empty one holds no memory. */
#ifndef UTIL_BUFFER_H
#define UTIL_BUFFER_H

#include <stddef.h>
#include <sys/types.h>

struct buffer {
    char *memory;
    size_t start, end, capacity;
};

static inline size_t buffer_size(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

void buffer_add(struct buffer *buffer, const void *data, size_t size);
void buffer_move(struct buffer *to, struct buffer *from);
void buffer_clear(struct buffer *buffer);

/* The first whole line, without its newline, to be freed; or NULL. The search starts `*searched`
 * bytes in, and records how far it got, so that a long line costs no more than its length. */
char *buffer_take_line(struct buffer *buffer, size_t *searched);

/* One read or send on a descriptor that does not block. They return -1 at the end of the input
 * (with errno 0) or on an error, and 0 otherwise. */
int buffer_read(struct buffer *buffer, int fd);
int buffer_send(struct buffer *buffer, int fd);

#endif

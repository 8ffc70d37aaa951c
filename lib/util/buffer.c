#include "util/buffer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/memory.h"

void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
    size_t held = buffer_size(buffer);

    if (size == 0)
        return;
    if (buffer->end + size > buffer->capacity) {
        buffer->capacity = 2 * held + size;
        if (held)
            memmove(buffer->memory, buffer->memory + buffer->start, held);
        buffer->memory = reallocate(buffer->memory, buffer->capacity, 1);
        buffer->start = 0;
        buffer->end = held;
    }
    memcpy(buffer->memory + buffer->end, data, size);
    buffer->end += size;
}

void buffer_clear(struct buffer *buffer)
{
    free(buffer->memory);
    *buffer = (struct buffer){0};
}

void buffer_move(struct buffer *to, struct buffer *from)
{
    if (buffer_size(from))
        buffer_add(to, from->memory + from->start, buffer_size(from));
    buffer_clear(from);
}

static void drop(struct buffer *buffer, size_t size)
{
    buffer->start += size;
    if (buffer->start == buffer->end)
        buffer_clear(buffer);
}

char *buffer_take_line(struct buffer *buffer, size_t *searched)
{
    size_t size = buffer_size(buffer);

    if (*searched >= size)
        return NULL;

    const char *first = buffer->memory + buffer->start;
    const char *newline = memchr(first + *searched, '\n', size - *searched);
    *searched = newline ? 0 : size;
    if (!newline)
        return NULL;

    char *line = copy_part(first, (size_t)(newline - first));
    drop(buffer, (size_t)(newline - first) + 1);
    return line;
}

static int unless_passing_error(void)
{
    return errno == EAGAIN || errno == EINTR ? 0 : -1;
}

int buffer_read(struct buffer *buffer, int fd)
{
    char chunk[65536];

    errno = 0;
    ssize_t size = read(fd, chunk, sizeof(chunk));
    if (size <= 0)
        return unless_passing_error();
    buffer_add(buffer, chunk, (size_t)size);
    return 0;
}

int buffer_send(struct buffer *buffer, int fd)
{
    if (buffer_size(buffer) == 0)
        return 0;

    ssize_t size = send(fd, buffer->memory + buffer->start, buffer_size(buffer), MSG_NOSIGNAL);
    if (size < 0)
        return unless_passing_error();
    drop(buffer, (size_t)size);
    return 0;
}

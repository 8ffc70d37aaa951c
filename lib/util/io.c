#include "util/io.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int write_all(int fd, const void *data, size_t size)
{
    for (const char *next = data; size > 0;) {
        ssize_t written = write(fd, next, size);

        if (written < 0 && errno == EINTR)
            continue;
        if (written < 0)
            return -1;
        next += written;
        size -= (size_t)written;
    }
    return 0;
}

char *read_all(int fd, size_t limit, size_t *size)
{
    char *data = NULL;
    size_t used = 0, capacity = 0;

    while (used <= limit) {
        if (used + 1 >= capacity) {
            capacity = capacity ? 2 * capacity : 4096;
            char *grown = realloc(data, capacity);
            if (!grown)
                goto fail;
            data = grown;
        }
        ssize_t got = read(fd, data + used, capacity - used - 1);
        if (got < 0 && errno != EINTR)
            goto fail;
        if (got > 0)
            used += (size_t)got;
        if (got == 0) {
            data[used] = '\0';
            if (size)
                *size = used;
            return data;
        }
    }
    errno = EFBIG;
fail:
    free(data);
    return NULL;
}

char *read_file(const char *path, size_t limit, size_t *size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return NULL;
    char *data = read_all(fd, limit, size);
    close_fd(&fd);
    return data;
}

char *read_field(const char *path, const char *key)
{
    char *text = read_file(path, 1 << 20, NULL), *field = NULL;
    const char *value = text ? strstr(text, key) : NULL;

    if (value) {
        value += strlen(key);
        value += strspn(value, " \t");
        field = strndup(value, strcspn(value, "\n"));
    }
    free(text);
    return field;
}

long long read_number_field(const char *path, const char *key)
{
    char *field = read_field(path, key);
    long long number = field ? strtoll(field, NULL, 10) : 0;

    free(field);
    return number;
}

int write_file(const char *path, mode_t mode, const void *data, size_t size)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);

    if (fd < 0)
        return -1;
    if (write_all(fd, data, size) < 0) {
        close_fd(&fd);
        return -1;
    }
    return close(fd);
}

int set_socket_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof(value));
}

void close_fd(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        (void)close(*fd); /* the descriptor is gone whatever close says */
    *fd = -1;
    errno = saved;
}

void close_from(int first)
{
#ifdef SYS_close_range
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
#endif
    for (long fd = sysconf(_SC_OPEN_MAX); fd-- > first;)
        (void)close((int)fd); /* most are not open */
}

/* Files and descriptors. On failure each call returns -1 or NULL and sets errno. */
#ifndef UTIL_IO_H
#define UTIL_IO_H

#include <stddef.h>
#include <sys/types.h>

int write_all(int fd, const void *data, size_t size);

/* Return all that there is, with a NUL after it, for the caller to free. More than `limit` bytes
 * is EFBIG. `size` may be NULL. */
char *read_all(int fd, size_t limit, size_t *size);
char *read_file(const char *path, size_t limit, size_t *size);

/* From a file of the kernel's, what follows `key` on its line: as text, or as a number that is 0 if
 * there is none. */
char *read_field(const char *path, const char *key);
long long read_number_field(const char *path, const char *key);

/* Creates or replaces a file. A symbolic link at `path` is an error. */
int write_file(const char *path, mode_t mode, const void *data, size_t size);

int set_socket_option(int fd, int level, int name, int value);

/* Closes *fd unless it is -1, and leaves it -1. Keeps errno. */
void close_fd(int *fd);

/* Closes every descriptor from `first` up. Safe between fork and exec. */
void close_from(int first);

#endif

/* A list of strings that owns them. A zeroed one is empty. */
#ifndef UTIL_STRV_H
#define UTIL_STRV_H

#include <stdbool.h>
#include <stddef.h>

#include "util/memory.h"

struct strv {
    char **items; /* ends with NULL, like argv; itself NULL until something is added */
    size_t count;
};

#define AUTO_STRV __attribute__((cleanup(strv_clear)))

void strv_add(struct strv *list, const char *text);
void strv_addf(struct strv *list, const char *pattern, ...) PRINTF_LIKE(2);
void strv_add_all(struct strv *list, char *const *items); /* up to NULL; `items` may be NULL */
void strv_remove(struct strv *list, size_t index);
void strv_clear(struct strv *list);

bool strv_contains(const struct strv *list, const char *text);
char *strv_join(const struct strv *list, const char *separator) NEVER_NULL;

/* "a, b, and 3 more", for people. */
char *strv_join_some(const struct strv *list, size_t most) NEVER_NULL;

/* The words between any of `separators`, without empty ones. */
struct strv strv_split(const char *text, const char *separators);

/* The strings in a block such as /proc/PID/environ, each ended by a NUL or by the block's end. */
struct strv strv_unpack(const char *block, size_t size);

/* Text that a POSIX shell reads back as these words, to be freed. */
char *shell_quote(const char *word) NEVER_NULL;
char *shell_line(const struct strv *words) NEVER_NULL;

bool starts_with(const char *text, const char *prefix);

#endif

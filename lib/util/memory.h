/* Allocation for the sray command, which has nothing useful to do without memory: none of these
 * returns failure. The caller frees what they return. */
#ifndef UTIL_MEMORY_H
#define UTIL_MEMORY_H

#include <stdarg.h>
#include <stddef.h>

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))
#define NEVER_NULL __attribute__((returns_nonnull))
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* A variable that is freed when it leaves its scope. */
#define AUTO_FREE __attribute__((cleanup(free_indirect)))
void free_indirect(void *pointer_to_pointer);

void *allocate(size_t size) NEVER_NULL; /* zeroed */
void *reallocate(void *memory, size_t count, size_t size) NEVER_NULL;
char *copy(const char *text) NEVER_NULL;
char *copy_part(const char *text, size_t length) NEVER_NULL;
char *format(const char *pattern, ...) PRINTF_LIKE(1) NEVER_NULL;
char *vformat(const char *pattern, va_list arguments) __attribute__((format(printf, 1, 0)))
NEVER_NULL;

/* Frees *kept, and makes it a copy of `text`, or NULL. */
void replace_text(char **kept, const char *text);

/* Adds to *text, which may be NULL. */
void append(char **text, const char *pattern, ...) PRINTF_LIKE(2);

#endif

/* Making and comparing secrets. The calls that make them return 0, or -1 with errno set. */
#ifndef UTIL_RANDOM_H
#define UTIL_RANDOM_H

#include <stdbool.h>
#include <stddef.h>

int random_bytes(void *data, size_t size);

/* Writes `length` lower-case letters and digits, of 5 bits each, and a NUL. */
int random_text(char *text, size_t length);

/* Takes the same time wherever they differ. */
bool secrets_match(const char *a, const char *b, size_t size);

#endif

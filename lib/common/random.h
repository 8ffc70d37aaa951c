/* Randomness that is fit for secrets. Both return 0, or -1 with errno set. */
#ifndef COMMON_RANDOM_H
#define COMMON_RANDOM_H

#include <stddef.h>

int random_bytes(void *data, size_t size);

/* Writes `length` lower-case letters and digits, of 5 bits each, and a NUL. */
int random_text(char *text, size_t length);

#endif

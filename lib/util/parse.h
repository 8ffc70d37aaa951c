/* Numbers and lists in text. The plugin links these, so they use libc alone. */
#ifndef UTIL_PARSE_H
#define UTIL_PARSE_H

#include <stdbool.h>
#include <stdint.h>

/* Moves *text past 1 to 12 digits. */
bool take_digits(const char **text, int64_t *number);
bool parse_count(const char *text, int64_t *count);
bool parse_range(const char *text, int64_t *low, int64_t *high);

/* Whether `name` is in a list with commas. */
bool list_has(const char *names, const char *name);

#endif

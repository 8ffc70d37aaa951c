/* Amounts as people read them. */
#ifndef UTIL_UNITS_H
#define UTIL_UNITS_H

#include <stdint.h>

/* Returned by value, to be used within one expression: say("%s", size_text(bytes).text). */
struct short_text {
    char text[48];
};

struct short_text size_text(int64_t bytes);       /* 12.5 GiB */
struct short_text duration_text(int64_t seconds); /* as Slurm has it: 0:01:30, 2-12:00:00 */
struct short_text count_text(int64_t count, const char *noun); /* 1 node, 2 nodes */

#endif

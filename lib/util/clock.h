#ifndef UTIL_CLOCK_H
#define UTIL_CLOCK_H

#include <stdint.h>

/* Time since an arbitrary moment. It never steps back. */
int64_t clock_ns(void);
int64_t clock_ms(void);

#endif

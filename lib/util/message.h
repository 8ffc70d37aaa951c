/* What sray tells the user. A message says what happened, on which node, and what to do. */
#ifndef UTIL_MESSAGE_H
#define UTIL_MESSAGE_H

#include "util/exit_status.h"
#include "util/memory.h"

enum {
    EXIT_USAGE = 2
};

/* One line on stderr, after "sray: ". */
void say(const char *pattern, ...) PRINTF_LIKE(1);

/* Say it and exit, with EXIT_CLUSTER_FAILED or EXIT_USAGE. */
_Noreturn void die(const char *pattern, ...) PRINTF_LIKE(1);
_Noreturn void die_usage(const char *pattern, ...) PRINTF_LIKE(1);

/* A command's output, on stdout. Dies if it cannot be written. */
void print(const char *pattern, ...) PRINTF_LIKE(1);

#endif

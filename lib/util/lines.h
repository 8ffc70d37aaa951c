/* What a child prints, line by line. */
#ifndef UTIL_LINES_H
#define UTIL_LINES_H

#include "util/buffer.h"
#include "util/loop.h"
#include "util/strv.h"

struct lines {
    struct watch watch;
    struct buffer pending;
    size_t searched;
    struct strv tail;
    bool (*callback)(void *context, const char *line);
    void *context;
};

/* Returns the descriptor for the child to write to, which the caller closes. The callback returns
 * whether the line is one to show people if the child fails. */
int lines_open(struct lines *lines, bool (*callback)(void *context, const char *line),
               void *context);

/* Reads what is left, and returns the last lines to show, each after a newline and indented, to
 * be freed. */
char *lines_close(struct lines *lines) NEVER_NULL;

#endif

/* A view (server/view.c) as lines for a terminal, none of which is wider than `columns`. */
#ifndef SRAY_USAGE_SCREEN_H
#define SRAY_USAGE_SCREEN_H

#include "util/record.h"

enum {
    SCREEN_COLUMNS = 80 /* what it needs; a narrower one loses the ends of lines */
};

/* All of it. Nodes that do not answer come first. */
struct strv screen_lines(const json_t *view, int columns);

/* At most `rows` lines. The nodes start at line *scroll of their list, which this keeps in range,
 * and *page is set to how many of those lines fit. */
struct strv screen_page(const json_t *view, int columns, int rows, int *scroll, int *page);

#endif

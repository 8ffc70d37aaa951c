#include "util/table.h"

#include <ctype.h>
#include <string.h>

#include "util/message.h"

void table_print(const struct strv *cells, size_t columns)
{
    AUTO_FREE size_t *widths = allocate(columns * sizeof(*widths));
    AUTO_FREE char *row = NULL;

    for (size_t i = 0; i < cells->count; i++) {
        size_t width = strlen(cells->items[i]);

        if (width > widths[i % columns])
            widths[i % columns] = width;
    }
    for (size_t i = 0; i < cells->count; i++) {
        if ((i + 1) % columns != 0) {
            append(&row, "%-*s  ", (int)widths[i % columns], cells->items[i]);
            continue;
        }
        append(&row, "%s", cells->items[i]);
        for (char *at = row; *at; at++) { /* users' text must not command the terminal */
            if (iscntrl((unsigned char)*at))
                *at = '?';
        }
        print("%s\n", row);
        row[0] = '\0';
    }
}

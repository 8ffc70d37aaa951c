/* A whole terminal, for a command that redraws it. It is put back as it was when sray exits. */
#ifndef SRAY_CLI_TERMINAL_H
#define SRAY_CLI_TERMINAL_H

#include "util/strv.h"

enum key {
    KEY_RESIZED, /* or anything else after which the screen must be drawn again */
    KEY_UP,
    KEY_DOWN,
    KEY_PAGE_UP,
    KEY_PAGE_DOWN,
    KEY_QUIT,
};

struct terminal_size {
    int columns, rows;
};

/* That of stdout, or 80 by 24. */
struct terminal_size terminal_size(void);

/* Whether stdout is a terminal that can be drawn on. */
bool terminal_can_draw(void);

/* Takes over the process's signals, and calls back from the loop. */
void terminal_open(void (*on_key)(void *context, enum key key), void *context);
void terminal_draw(const struct strv *lines);
void terminal_close(void);

#endif

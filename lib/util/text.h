/* Users' text, made safe to show. Each call returns text to be freed. */
#ifndef UTIL_TEXT_H
#define UTIL_TEXT_H

#include "util/memory.h"

/* With ? for each control character but the newline. */
char *text_printable(const char *text) NEVER_NULL;

/* As one line of exactly so many columns of a terminal, in the locale's encoding. A longer one ends
 * in "~". */
char *text_fit(const char *text, int columns) NEVER_NULL;

/* For an element or a quoted attribute of a page. */
char *text_for_html(const char *text) NEVER_NULL;

#endif

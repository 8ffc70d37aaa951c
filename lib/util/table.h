#ifndef UTIL_TABLE_H
#define UTIL_TABLE_H

#include "util/strv.h"

/* Prints cells, row by row, in aligned columns. */
void table_print(const struct strv *cells, size_t columns);

#endif

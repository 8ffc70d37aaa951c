#ifndef SRAY_BASE_TABLE_H
#define SRAY_BASE_TABLE_H

#include "base/strv.h"

/* Prints cells, row by row, in aligned columns. */
void table_print(const struct strv *cells, size_t columns);

#endif

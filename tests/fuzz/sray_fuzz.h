/* What the fuzzers of sray's parsers share. */
#ifndef TESTS_FUZZ_SRAY_FUZZ_H
#define TESTS_FUZZ_SRAY_FUZZ_H

#undef NDEBUG
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "util/record.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input up to its first NUL, to be freed. */
static inline char *input_text(const uint8_t *data, size_t size)
{
    return size ? copy_part((const char *)data, size) : copy("");
}

static inline bool is_same_list(const struct strv *first, const struct strv *second)
{
    bool is_same = first->count == second->count;

    for (size_t i = 0; is_same && i < first->count; i++)
        is_same = strcmp(first->items[i], second->items[i]) == 0;
    return is_same;
}

#endif

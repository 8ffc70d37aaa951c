#ifndef SRAY_HARDWARE_FIELD_H
#define SRAY_HARDWARE_FIELD_H

#include <string.h>

#include "base/record.h"

static inline bool text_is(const json_t *record, const char *key, const char *text)
{
    return strcmp(get_text(record, key), text) == 0;
}

#endif

/* What Ray's releases can do. */
#ifndef SRAY_RAY_RELEASE_H
#define SRAY_RAY_RELEASE_H

#include <stdbool.h>
#include <string.h>

#include "core/messages.h"

static inline bool release_has_tokens(const char *version)
{
    return strverscmp(version, RELEASE_WITH_TOKENS) >= 0;
}

#endif

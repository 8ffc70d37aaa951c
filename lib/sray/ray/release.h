/* What Ray's releases can do. */
#ifndef SRAY_RAY_RELEASE_H
#define SRAY_RAY_RELEASE_H

#include <stdbool.h>
#include <string.h>

#include "core/messages.h"
#include "util/memory.h"
#include "util/parse.h"

/* TESTED_RELEASES of internals.py. test_doctor.c checks that the two agree. */
#define RELEASES_TESTED "2.52,2.53,2.54,2.55,2.56,2.57,2.58"

static inline bool release_has_tokens(const char *version)
{
    return strverscmp(version, RELEASE_WITH_TOKENS) >= 0;
}

static inline bool release_can_recover(const char *version)
{
    return strverscmp(version, RELEASE_WITH_RECOVERY) >= 0;
}

static inline bool release_is_tested(const char *version)
{
    const char *patch = strrchr(version, '.');
    AUTO_FREE char *series = format("%.*s", patch ? (int)(patch - version) : 0, version);

    return list_has(RELEASES_TESTED, series);
}

#endif

#ifndef UTIL_HOSTLIST_H
#define UTIL_HOSTLIST_H

#include "util/strv.h"

enum {
    HOSTLIST_MAX = 100000
};

/* Adds the names in a list such as "login,n[01-04,7]" or "r[1-2]n[1-3]". False if it is malformed,
 * or if `names` would pass HOSTLIST_MAX. */
bool hostlist_expand(const char *list, struct strv *names);

/* The inverse, for neighbours that count up. To be freed. */
char *hostlist_compress(const struct strv *names) NEVER_NULL;

#endif

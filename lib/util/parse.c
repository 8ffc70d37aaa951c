#include "util/parse.h"

#include <ctype.h>
#include <string.h>

/* Not strtol, which takes signs and spaces, and whose overflow is easy to miss. */
bool take_digits(const char **text, int64_t *number)
{
    int digits = 0;

    for (*number = 0; isdigit((unsigned char)**text); ++*text) {
        if (++digits > 12)
            return false;
        *number = *number * 10 + (**text - '0');
    }
    return digits > 0;
}

bool parse_count(const char *text, int64_t *count)
{
    return take_digits(&text, count) && !*text && *count <= INT32_MAX;
}

bool parse_range(const char *text, int64_t *low, int64_t *high)
{
    return take_digits(&text, low) && *text++ == '-' && take_digits(&text, high) && !*text &&
           *low <= *high;
}

bool list_has(const char *names, const char *name)
{
    for (size_t length; *names; names += length + (names[length] == ',')) {
        length = strcspn(names, ",");
        if (length == strlen(name) && strncmp(names, name, length) == 0)
            return true;
    }
    return false;
}

#include "util/hostlist.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "util/parse.h"

enum {
    NAME_MAX_LENGTH = 255,
    BRACKETS_MAX = 8,
    DIGITS_MAX = 9
};

static bool expand(const char *prefix, const char *rest, struct strv *names, int depth);

static bool expand_range(const char *prefix, const char *range, const char *rest,
                         struct strv *names, int depth)
{
    int width = (int)strcspn(range, "-");
    int64_t low, high;

    if (parse_count(range, &low))
        high = low;
    else if (!parse_range(range, &low, &high))
        return false;

    for (int64_t number = low; number <= high; number++) {
        AUTO_FREE char *longer = format("%s%0*" PRId64, prefix, width, number);

        if (!expand(longer, rest, names, depth + 1))
            return false;
    }
    return true;
}

/* Adds `prefix` followed by each expansion of the pattern `rest`. */
static bool expand(const char *prefix, const char *rest, struct strv *names, int depth)
{
    size_t plain = strcspn(rest, "[]");
    AUTO_FREE char *start = format("%s%.*s", prefix, (int)plain, rest);
    const char *open = rest + plain, *close = strchr(open, ']');

    if (strlen(start) > NAME_MAX_LENGTH || names->count >= HOSTLIST_MAX || depth > BRACKETS_MAX)
        return false;
    if (!*open) {
        strv_add(names, start);
        return true;
    }
    if (*open != '[' || !close)
        return false;

    AUTO_FREE char *inside = copy_part(open + 1, (size_t)(close - open - 1));
    AUTO_STRV struct strv ranges = strv_split(inside, ",");
    for (size_t i = 0; i < ranges.count; i++) {
        if (!expand_range(start, ranges.items[i], close + 1, names, depth))
            return false;
    }
    return ranges.count > 0;
}

bool hostlist_expand(const char *list, struct strv *names)
{
    while (*(list += strspn(list, ","))) {
        size_t length = 0;

        for (bool inside = false; list[length] && (inside || list[length] != ','); length++)
            inside = list[length] == '[' || (inside && list[length] != ']');

        AUTO_FREE char *pattern = copy_part(list, length);
        if (!expand("", pattern, names, 0))
            return false;
        list += length;
    }
    return true;
}

/* Where the number at the end of a name starts. */
static size_t stem_length(const char *name)
{
    size_t length = strlen(name), stem = length;

    while (stem > 0 && length - stem < DIGITS_MAX && isdigit((unsigned char)name[stem - 1]))
        stem--;
    return stem;
}

/* How many names from `first` on are one range. */
static size_t run_length(const struct strv *names, size_t first)
{
    const char *name = names->items[first];
    size_t stem = stem_length(name), count = 1;
    long number = strtol(name + stem, NULL, 10);

    for (; name[stem] && first + count < names->count; count++) {
        AUTO_FREE char *next =
            format("%.*s%0*ld", (int)stem, name, (int)strlen(name + stem), number + (long)count);

        if (strcmp(next, names->items[first + count]) != 0)
            break;
    }
    return count;
}

char *hostlist_compress(const struct strv *names)
{
    AUTO_STRV struct strv patterns = {0};

    for (size_t i = 0, count; i < names->count; i += count) {
        const char *name = names->items[i];
        size_t stem = stem_length(name);

        if ((count = run_length(names, i)) == 1)
            strv_add(&patterns, name);
        else
            strv_addf(&patterns, "%.*s[%s-%s]", (int)stem, name, name + stem,
                      names->items[i + count - 1] + stem);
    }
    return strv_join(&patterns, ",");
}

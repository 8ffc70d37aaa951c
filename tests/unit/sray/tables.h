/* What sray's table tests share. */
#ifndef TESTS_SRAY_TABLES_H
#define TESTS_SRAY_TABLES_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "util/record.h"

enum {
    PROPERTY_ROUNDS = 2000
};

/* A number from `low` to `high`. POSIX fixes the sequence, so a failure repeats everywhere. */
static inline int64_t draw(int64_t low, int64_t high)
{
    static unsigned short seed[3] = {0x5ca1, 0xab1e, 0x2a};

    return low + ((int64_t)nrand48(seed) << 31 | nrand48(seed)) % (high - low + 1);
}

#define DRAW_FROM(array) ((array)[draw(0, (int64_t)LENGTH(array) - 1)])

/* JSON written with single quotes, which C strings need not escape. */
static inline json_t *parse(const char *text)
{
    AUTO_FREE char *quoted = copy(text);
    json_error_t error;

    for (char *quote = quoted; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *value = json_loads(quoted, 0, &error);
    if (!value)
        fail_msg("%s in %s", error.text, text);
    return value;
}

static inline void assert_json(const json_t *value, const char *expected)
{
    json_auto_t *wanted = parse(expected);
    AUTO_FREE char *text = json_dumps(value, JSON_ENCODE_ANY);

    if (!json_equal(value, wanted))
        fail_msg("got %s, not %s", text ? text : "nothing", expected);
}

/* Words parted by "|", which shows the empty ones and those with spaces. */
static inline void assert_items(const struct strv *list, const char *expected)
{
    AUTO_FREE char *joined = strv_join(list, "|");

    assert_string_equal(joined, expected);
}

static inline void assert_words(const struct strv *list, const char *expected)
{
    AUTO_FREE char *joined = strv_join(list, " ");

    assert_string_equal(joined, expected);
}

static inline void assert_mentions(const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        fail_msg("\"%s\" is not in \"%s\"", part, text ? text : "(nothing)");
}

#endif

/* What the table tests of the hardware code share. */
#ifndef TESTS_SRAY_HARDWARE_TABLES_H
#define TESTS_SRAY_HARDWARE_TABLES_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/record.h"
#include "hardware/topology.h"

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

/* The GPUs of a topology in machines/. */
static inline struct cards cards_of(const char *machine)
{
    AUTO_FREE char *path = format("tests/unit/sray/machines/%s.xml", machine);
    hwloc_topology_t topology = topology_load(path, true);

    assert_non_null(topology);
    struct cards cards = topology_cards(topology);
    hwloc_topology_destroy(topology);
    return cards;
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

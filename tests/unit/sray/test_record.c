/* Records carry any bytes, and no peer's mistake harms their reader. */
#include "tables.h"

static json_t *decode(const char *text)
{
    return record_decode(text, strlen(text));
}

static void test_every_byte_survives_on_one_line(void **state)
{
    json_auto_t *record = record_new();
    json_t *list = list_new();
    char bytes[256];

    (void)state;
    for (size_t i = 0; i < sizeof(bytes); i++)
        bytes[i] = (char)i;
    list_add(list, json_stringn_nocheck(bytes, sizeof(bytes)));
    put(record, "list", list);
    put_text(record, "text", "caf\xc3\xa9");
    put_number(record, "number", INT64_MIN);

    AUTO_FREE char *line = record_encode(record);
    json_auto_t *again = decode(line);
    assert_null(strchr(line, '\n'));
    assert_true(json_equal(record, again));
}

static void test_pythons_escapes_are_bytes(void **state)
{
    json_auto_t *record = decode("{\"path\": \"/caf\\u00e9\"}");

    (void)state;
    assert_string_equal(get_text(record, "path"), "/caf\xe9");
}

static void test_what_is_no_record(void **state)
{
    static const char *const texts[] = {
        "",
        "[]",
        "1",
        "{",
        "{} {}",
        "{\"a\": \"\xff\"}",
        "{\"a\": 1e999}",
        "{\"a\": [\"\\u20ac\"]}",
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(texts); i++)
        assert_null(decode(texts[i]));
}

static bool takes_depth(size_t depth)
{
    AUTO_FREE char *opening = memset(allocate(depth + 1), '[', depth);
    AUTO_FREE char *closing = memset(allocate(depth + 1), ']', depth);
    AUTO_FREE char *text = format("{\"a\":%s%s}", opening, closing);
    json_auto_t *record = decode(text);

    return record != NULL;
}

static void test_nesting_is_limited(void **state)
{
    (void)state;
    assert_true(takes_depth(RECORD_MAX_DEPTH));
    assert_false(takes_depth(RECORD_MAX_DEPTH + 1));
    assert_false(takes_depth(1000000));
}

static void test_missing_and_mistyped_fields_are_zero(void **state)
{
    json_auto_t *record = parse("{'text': 'a', 'number': 1, 'mixed': ['a', 1, null, 'b']}");
    AUTO_STRV struct strv mixed = get_strv(record, "mixed"), none = get_strv(record, "text");

    (void)state;
    put_text(record, "absent", NULL);
    assert_null(json_object_get(record, "absent"));
    assert_string_equal(get_text(record, "number"), "");
    assert_string_equal(get_text_or(NULL, "text", "fallback"), "fallback");
    assert_int_equal(get_number(record, "text"), 0);
    assert_false(get_flag(record, "number"));
    assert_items(&mixed, "a|b");
    assert_int_equal(none.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_byte_survives_on_one_line),
        cmocka_unit_test(test_pythons_escapes_are_bytes),
        cmocka_unit_test(test_what_is_no_record),
        cmocka_unit_test(test_nesting_is_limited),
        cmocka_unit_test(test_missing_and_mistyped_fields_are_zero),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Lists of strings keep their NULL, and any word survives a shell. */
#include "tables.h"

#include "values.h"

static void test_it_stays_an_argv_as_it_grows_and_shrinks(void **state)
{
    AUTO_STRV struct strv list = {0};

    (void)state;
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        size_t before = list.count;

        if (before > 0 && draw(0, 9) < 4) {
            strv_remove(&list, (size_t)draw(0, (int64_t)before - 1));
            assert_int_equal(list.count, before - 1);
        } else {
            strv_addf(&list, "%06d", round);
            assert_int_equal(strtol(list.items[before], NULL, 10), round);
        }
        assert_null(list.items[list.count]);
    }
    for (size_t i = 1; i < list.count; i++)
        assert_true(strcmp(list.items[i - 1], list.items[i]) < 0);
}

static void test_splitting(void **state)
{
    static const char block[] = {'a', 0, 0, 'b', 'c'};
    AUTO_STRV struct strv words = strv_split(",a, b,,", ", "), none = strv_split(",", ",");
    AUTO_STRV struct strv cut = strv_unpack(block, sizeof(block)), ended = strv_unpack(block, 2);

    (void)state;
    assert_items(&words, "a|b");
    assert_true(strv_contains(&words, "b"));
    assert_false(strv_contains(&words, ""));
    assert_int_equal(none.count, 0);
    assert_items(&cut, "a||bc");
    assert_items(&ended, "a");
}

static void test_quoting(void **state)
{
    static const char *const cases[][2] = {
        {"--port=1,2", "--port=1,2"}, {"", "''"},   {"a b", "'a b'"},   {"it's", "'it'\\''s'"},
        {"$(id)", "'$(id)'"},         {"~", "'~'"}, {"a\nb", "'a\nb'"}, {"\xff", "'\xff'"},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_FREE char *quoted = shell_quote(cases[i][0]);

        assert_string_equal(quoted, cases[i][1]);
    }
}

static void test_any_quoted_words_split_back(void **state)
{
    static const char *const pieces[] = {"a", " ", "'", "\"", "\\", "\n", "$", "\xff", "#"};

    (void)state;
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        AUTO_STRV struct strv words = {0};
        size_t size;

        for (int64_t count = draw(0, 4); count > 0; count--) {
            strv_add(&words, "");
            for (int64_t length = draw(0, 5); length > 0; length--)
                append(&words.items[words.count - 1], "%s", DRAW_FROM(pieces));
        }
        AUTO_FREE char *line = shell_line(&words), *expected = strv_join(&words, "|");
        AUTO_FREE char *block = allocate(strlen(line) + 1);
        assert_true(parse_words(line, block, &size));

        AUTO_STRV struct strv again = strv_unpack(block, size);
        assert_int_equal(again.count, words.count);
        assert_items(&again, expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_it_stays_an_argv_as_it_grows_and_shrinks),
        cmocka_unit_test(test_splitting),
        cmocka_unit_test(test_quoting),
        cmocka_unit_test(test_any_quoted_words_split_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

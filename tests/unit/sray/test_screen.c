/* The lines of `sray top`. */
#include "tables.h"

#include <locale.h>

#include "usage/screen.h"
#include "util/text.h"

/* The last node does not answer. */
static json_t *view_of(int count, const char *prefix)
{
    json_t *view =
        parse("{'job': 7, 'state': 'ready', 'seconds_left': 90000, 'nodes': [], 'running': [], "
              "'waiting': []}");

    for (int i = 1; i <= count; i++) {
        json_t *node = parse(
            "{'cpus': 128, 'cpus_used': 99.96, 'cpus_reserved': 127.5, 'memory': 2199023255552, "
            "'memory_used': 1073217536, 'object_store': 659706976665, 'object_store_used': null, "
            "'spilled': 0, 'gpus': [{'percent': 100, 'memory_used': 85899345920, 'memory': "
            "85899345920}, "
            "{}, {}, {}]}");

        put_textf(node, "name", "%s%d", prefix, i);
        put_flag(node, "answers", i < count);
        list_add(json_object_get(view, "nodes"), node);
    }
    for (int i = 0; i < 30; i++) {
        list_add(
            json_object_get(view, "running"),
            parse("{'kind': 'actor', 'name': 'ServeReplica:default:AVeryLongDeployment.handle', "
                  "'count': 128000, 'cpus': 0.5, 'memory': 1048576, 'nodes': ['n1', 'n2']}"));
        list_add(json_object_get(view, "waiting"),
                 parse("{'kind': 'task', 'name': 'a\\nb', 'count': 2, 'reason': 'cannot start: no "
                       "node is large "
                       "enough (the closest has 128 CPUs for Ray); raise --cpus-per-task'}"));
    }
    return view;
}

static void test_a_thousand_nodes_at_once(void **state)
{
    json_auto_t *view = view_of(1000, "gpu-a100-rack-");
    AUTO_STRV struct strv lines = screen_lines(view, SCREEN_COLUMNS);
    const char *const expected[] = {
        "Job 7: ready, 1000 nodes (1 silent), 1-01:00:00 left",
        "NODE                        CPUS  HELD        MEMORY  OBJECT STORE SPILLED",
        "all                 99860/127872 127372     999G/2.0P        ?/599T      0M",
        "gpu-a100-rack-1000 DOES NOT ANSWER",
        "gpu-a100-rack-1          100/128   128     1.0G/2.0T        ?/614G      0M",
        "  GPU 0: 100% 80.0G/80.0G   GPU 1:   ?% ?/?           GPU 2:   ?% ?/?",
        "  GPU 3:   ?% ?/?",
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(expected); i++)
        assert_string_equal(lines.items[i], expected[i]);
    assert_true(strv_contains(
        &lines, "ServeReplica:default:AVeryLon~ actor  128000    0.5      1M  n[1-2]"));
    assert_true(strv_contains(&lines, "a?b                            task        2"));
    assert_true(strv_contains(&lines, "    raise --cpus-per-task"));
}

static void test_a_page_fits_any_terminal(void **state)
{
    (void)state;
    for (int round = 0; round < PROPERTY_ROUNDS / 4; round++) {
        json_auto_t *view =
            view_of((int)draw(0, 40), draw(0, 1) ? "n" : "a-very-long-name.in.some.domain-");
        int columns = (int)draw(1, 200), rows = (int)draw(0, 70), scroll = (int)draw(-50, 200),
            page;
        AUTO_STRV struct strv lines = screen_page(view, columns, rows, &scroll, &page);

        assert_in_range(lines.count, 0, rows);
        for (size_t i = 0; i < lines.count; i++)
            assert_in_range(strlen(lines.items[i]), 0, columns);
    }
}

static void test_scrolling_reaches_the_last_node_and_keeps_the_work(void **state)
{
    json_auto_t *view = view_of(1000, "n");
    int scroll = 1000000, page;
    AUTO_STRV struct strv lines = screen_page(view, SCREEN_COLUMNS, 23, &scroll, &page);
    AUTO_FREE char *text = strv_join(&lines, "\n");

    (void)state;
    assert_int_equal(scroll + page, 1 + 999 * 3);
    assert_mentions(text, "\nn999 ");
    assert_mentions(text, "\nRUNNING ");
    assert_mentions(text, "\nWAITING ");
}

static void test_text_takes_exactly_its_columns(void **state)
{
    const char *const cases[][2] = {
        {"abc", "abc  "},     {"abcde", "abcde"},   {"abcdef", "abcd~"},     {"日本語", "日本~"},
        {"a日本語", "a日~ "}, {"\033[2J", "?[2J "}, {"\302\2332J", "?2J  "}, {"\377\303", "??   "},
    };

    (void)state;
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_FREE char *fitted = text_fit(cases[i][0], 5);

        assert_string_equal(fitted, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_thousand_nodes_at_once),
        cmocka_unit_test(test_a_page_fits_any_terminal),
        cmocka_unit_test(test_scrolling_reaches_the_last_node_and_keeps_the_work),
        cmocka_unit_test(test_text_takes_exactly_its_columns),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Sizes, times and the like give one clean result however people spell them, or are refused. */
#include "tables.h"

#include <inttypes.h>

#include "values.h"

#define MIB (INT64_C(1) << 20)
#define GIB (INT64_C(1) << 30)

enum {
    REFUSED = -1
};

typedef bool parser_fn(const char *text, int64_t *value);

struct spelling {
    const char *text;
    int64_t value;
};

static void check(parser_fn *parser, const char *text, int64_t expected)
{
    int64_t value;

    if (!parser(text, &value))
        value = REFUSED;
    if (value != expected)
        fail_msg("\"%s\" gave %" PRId64 ", not %" PRId64, text, value, expected);
}

static void check_table(parser_fn *parser, const struct spelling *cases, size_t count)
{
    for (size_t i = 0; i < count; i++)
        check(parser, cases[i].text, cases[i].value);
}

static void check_refused(parser_fn *parser, const char *texts)
{
    AUTO_STRV struct strv list = strv_split(texts, "|");

    check(parser, "", REFUSED);
    for (size_t i = 0; i < list.count; i++)
        check(parser, list.items[i], REFUSED);
}

static bool permille(const char *text, int64_t *value)
{
    double percent = 0;
    bool taken = parse_percent(text, &percent);

    *value = (int64_t)(percent * 10);
    return taken;
}

static void test_counts_and_percents(void **state)
{
    (void)state;
    check(parse_count, "0", 0);
    check(parse_count, "010", 10);
    check(parse_count, "2147483647", INT32_MAX);
    check_refused(parse_count, "-1|+1| 1|1 |1.0|0x10|1e3|2147483648|18446744073709551617");
    check(permille, "30%", 300);
    check(permille, "50 %", 500);
    check(permille, "12.5%", 125);
    check(permille, ".5%", 5);
    check(permille, "100%", 1000);
    check_refused(permille, "30|%|.%|101%|100.1%|-5%|30%%|12,5%|%30");
}

static void test_sizes(void **state)
{
    static const struct spelling cases[] = {
        {"4G", 4 * GIB},     {"4g", 4 * GIB},        {"4GB", 4 * GIB},   {"4gb", 4 * GIB},
        {"4GiB", 4 * GIB},   {"4Gi", 4 * GIB},       {"4 GiB", 4 * GIB}, {"1.5G", 1536 * MIB},
        {"512M", 512 * MIB}, {"2T", 2048 * GIB},     {"1k", 1024},       {"0G", 0},
        {".5G", 512 * MIB},  {".25 gib", 256 * MIB},
    };

    (void)state;
    check_table(parse_size, cases, LENGTH(cases));
    check_refused(parse_size,
                  "4|4 |G|.G|..5G|4B|4X|4GG|4Gbit|-4G|4,5G|4.G|1e3M|4G |9999999T|4\xc3\x9f");
}

static void test_any_size_in_any_spelling(void **state)
{
    static const char *const endings[] = {"", "B", "b", "i", "iB", "IB"};

    (void)state;
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        int64_t unit = draw(0, 3), eighths = draw(0, 800000);
        AUTO_FREE char *text =
            format("%" PRId64 ".%03" PRId64 "%s%c%s", eighths / 8, eighths % 8 * 125,
                   draw(0, 1) ? " " : "", (draw(0, 1) ? "KMGT" : "kmgt")[unit], DRAW_FROM(endings));

        check(parse_size, text, eighths * 128 << 10 * unit);
    }
}

static void test_times(void **state)
{
    static const struct spelling cases[] = {
        {"90s", 90},           {"10m", 600},     {"10M", 600},      {"10min", 600},
        {"10 minutes", 600},   {"1h30m", 5400},  {"1h 30m", 5400},  {"1.5h", 5400},
        {"4.1m", 246},         {"2hr", 7200},    {"2d", 172800},    {"1:30:00", 5400},
        {"1:30", 90},          {"90:00", 5400},  {"1-0", 86400},    {"1-12:30", 131400},
        {"1-02:03:04", 93784}, {"1h30", 5400},   {"1H05", 3900},    {"1 h 30", 5400},
        {"2m30", 150},         {"1d12", 129600}, {"1d2h30", 95400}, {"1w2", 777600},
        {".5h", 1800},
    };

    (void)state;
    check_table(parse_time, cases, LENGTH(cases));
    check_refused(parse_time, "10|s|0s|0.2s|500ms|30s5|1month|-5m|1:|:30|1::2|1:2:3:4|1-|1-2-3|"
                              "1:30m|3651d|999999999999-0|never|1.5h30|1h.5|1h30.5|1h30 5|h30|.h");
}

static void test_any_time_in_any_spelling(void **state)
{
    (void)state;
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        int total = (int)draw(1, 30000000), tenths = (int)draw(1, 50000);
        int days = total / 86400, hours = total / 3600, minutes = total / 60;
        AUTO_STRV struct strv texts = {0};

        strv_addf(&texts, "%ds", total);
        strv_addf(&texts, "%d:%02d", minutes, total % 60);
        strv_addf(&texts, "%d:%02d:%02d", hours, minutes % 60, total % 60);
        strv_addf(&texts, "%d-%02d:%02d:%02d", days, hours % 24, minutes % 60, total % 60);
        strv_addf(&texts, "%dd%dh%dm%ds", days, hours % 24, minutes % 60, total % 60);
        strv_addf(&texts, "%dh%dm%02d", hours, minutes % 60, total % 60);
        for (size_t i = 0; i < texts.count; i++)
            check(parse_time, texts.items[i], total);

        AUTO_FREE char *decimal = format("%d.%dm", tenths / 10, tenths % 10);
        check(parse_time, decimal, (int64_t)tenths * 6);
    }
}

static void test_never(void **state)
{
    AUTO_STRV struct strv taken =
        strv_split("never|Never|NEVER|UNLIMITED|infinite|Inf|None|off|-1|0|0:00|00:00:00|0-0", "|");
    AUTO_STRV struct strv refused = strv_split("nev|nevermore|on|1|-2|0s|0:01|0:|0-", "|");

    (void)state;
    strv_add(&refused, "");
    for (size_t i = 0; i < taken.count; i++) {
        if (!is_never(taken.items[i]))
            fail_msg("\"%s\" was refused", taken.items[i]);
        check(parse_time, taken.items[i], REFUSED); /* which is how setting_seconds gives 0 */
    }
    for (size_t i = 0; i < refused.count; i++) {
        if (is_never(refused.items[i]))
            fail_msg("\"%s\" was taken", refused.items[i]);
    }
}

static bool switch_as_number(const char *text, int64_t *value)
{
    bool on = false, taken = parse_switch(text, &on);

    *value = on;
    return taken;
}

static void test_switches(void **state)
{
    static const struct spelling cases[] = {{"on", 1},   {"ON", 1},    {"yes", 1},
                                            {"True", 1}, {"1", 1},     {"off", 0},
                                            {"No", 0},   {"false", 0}, {"0", 0}};

    (void)state;
    check_table(switch_as_number, cases, LENGTH(cases));
    check_refused(switch_as_number, "o|onn|2|on |maybe");
}

static bool range_width(const char *text, int64_t *width)
{
    int64_t low = 0, high = 0;
    bool taken = parse_range(text, &low, &high);

    *width = high - low;
    return taken;
}

static void test_ranges(void **state)
{
    (void)state;
    check(range_width, "20000-28999", 8999);
    check(range_width, "7-7", 0);
    check_refused(range_width, "7|7-|-7|8-7|1-2-3|1:2|1 - 2");
}

static void test_jobs(void **state)
{
    static const struct {
        const char *text;
        struct job_name job;
    } cases[] = {
        {"12", {12, NO_STEP, NO_STEP}},
        {"12.0", {12, NO_STEP, 0}},
        {"12_3", {12, 3, NO_STEP}},
        {"4294967295_0.4", {UINT32_MAX, 0, 4}},
    };
    static const char *const refused[] = {"",       "0",        "12.",        "12_",   ".1",
                                          "12.0_3", "12.batch", "4294967296", "12,13", "-12"};
    struct job_name job;

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        assert_true(parse_job(cases[i].text, &job));
        assert_int_equal(job.id, cases[i].job.id);
        assert_int_equal(job.element, cases[i].job.element);
        assert_int_equal(job.step, cases[i].job.step);
    }
    for (size_t i = 0; i < LENGTH(refused); i++)
        assert_false(parse_job(refused[i], &job));
}

static void test_words(void **state)
{
    static const struct {
        const char *text, *words;
    } cases[] = {
        {"  a \t b\r\n", "a|b"},
        {"--resources='{\"a b\": 1}'", "--resources={\"a b\": 1}"},
        {"a '' \"\" b", "a|||b"},
        {"a\\ b 'c\\d' \"e\\f\\\"\\$\"", "a b|c\\d|e\\f\"$"},
        {"$HOME ~ * `id` ; #", "$HOME|~|*|`id`|;|#"},
        {"--a \\\n  --b\\\nc \"d\\\ne\" 'f\\\ng'", "--a|--bc|de|f\\\ng"},
        {"caf\xe9", "caf\xe9"},
    };
    static const char *const refused[] = {"'a", "a\"", "a\\", "\"a\\\""};
    size_t size;

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_FREE char *block = allocate(strlen(cases[i].text) + 1);

        assert_true(parse_words(cases[i].text, block, &size));
        AUTO_STRV struct strv words = strv_unpack(block, size);
        assert_items(&words, cases[i].words);
    }
    for (size_t i = 0; i < LENGTH(refused); i++)
        assert_false(parse_words(refused[i], NULL, &size));
}

static void test_lists(void **state)
{
    (void)state;
    assert_true(list_has("gpu,debug", "gpu"));
    assert_true(list_has("gpu,,debug", "debug"));
    assert_false(list_has("gpu-long,bigpu", "gpu"));
    assert_false(list_has("gpu,debug", "gpu,debug"));
    assert_false(list_has("", "gpu"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_counts_and_percents),
        cmocka_unit_test(test_sizes),
        cmocka_unit_test(test_any_size_in_any_spelling),
        cmocka_unit_test(test_times),
        cmocka_unit_test(test_any_time_in_any_spelling),
        cmocka_unit_test(test_never),
        cmocka_unit_test(test_switches),
        cmocka_unit_test(test_ranges),
        cmocka_unit_test(test_jobs),
        cmocka_unit_test(test_words),
        cmocka_unit_test(test_lists),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

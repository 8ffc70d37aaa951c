/* The option table takes what it should, says what to give instead, and is read back as settings.
 */
#include "tables.h"

#include <pwd.h>
#include <unistd.h>

#include "base/settings.h"

#define AUTO_OPTIONS __attribute__((cleanup(options_clear)))

static void test_each_options_values(void **state)
{
    static const struct {
        enum option_id id;
        const char *taken, *refused; /* parted by "|" */
    } cases[] = {
        {OPTION_JOIN, "12|12.0|12_3", "0|mine"},
        {OPTION_PYTHON, "~/venv|a b/python|caf\xe9", ""},
        {OPTION_LAUNCHER, "apptainer exec 'a b.sif'", " |env 'open"},
        {OPTION_HEAD_CPUS, "0|4", "-1|all|1.5"},
        {OPTION_IFACE, "ib0|bond0.100|10.1.0.0/16|0.0.0.0/0",
         "ib0,ib1|sixteen-letters!|10.1.0/16|10.1.0.0/33|10.1.0.0/|fe80::/64|/8"},
        {OPTION_DASHBOARD, "on|OFF|true", "auto"},
        {OPTION_OBJECT_STORE, "4G|4g|4GB|4GiB|80M|1%|90%", "4|79M|0%|91%|0.3"},
        {OPTION_SPILL, "/scratch/%u/%j|100%%|~/spill", "/scratch/%x|a%"},
        {OPTION_MIN_NODES, "1", "0"},
        {OPTION_START_TIMEOUT, "90s|10m|1:30:00", "90|never|0s"},
        {OPTION_IDLE_TIMEOUT, "never|30m", "30"},
        {OPTION_PORTS, "20000-20031|1024-65535", "20000-20030|1023-2000|60000-65536|20000"},
        {OPTION_TMPDIR, "/tmp|/nineteen/bytes/abc", "tmp|/twenty/bytes/abcdef"},
        {OPTION_AUTH, "token|none", "off"},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_STRV struct strv taken = strv_split(cases[i].taken, "|");
        AUTO_STRV struct strv refused = strv_split(cases[i].refused, "|");
        AUTO_OPTIONS struct options options = {0};
        const struct option_spec *spec = &option_specs[cases[i].id];

        for (size_t j = 0; j < taken.count; j++) {
            if (!options_set(&options, cases[i].id, taken.items[j], "--ray-"))
                fail_msg("%s", options.error);
        }
        strv_add(&refused, "");
        for (size_t j = 0; j < refused.count; j++) {
            AUTO_FREE char *typed = format("--ray-%s=%s ", spec->name, refused.items[j]);

            if (options_set(&options, cases[i].id, refused.items[j], "--ray-"))
                fail_msg("%swas taken", typed);
            assert_mentions(options.error, typed);
            assert_mentions(options.error, spec->type->advice);
        }
        assert_string_equal(options.values[cases[i].id], taken.items[taken.count - 1]);
    }
}

static void test_the_table_agrees_with_itself(void **state)
{
    char name[OPTION_VARIABLE_MAX];

    (void)state;
    for (int id = 0; id < OPTION_COUNT; id++) {
        const struct option_spec *spec = &option_specs[id];

        assert_non_null(spec->help);
        assert_true(!spec->fallback || spec->type->accepts(spec->fallback));
        if (spec->fallback && spec->scope == SCOPE_USER)
            assert_mentions(spec->help, spec->fallback);
    }
    assert_string_equal(option_variable(name, "X_", OPTION_HEAD_CPUS), "X_head_cpus");
}

static void test_the_longest_value(void **state)
{
    AUTO_FREE char *value = memset(allocate(OPTION_VALUE_MAX + 2), 'a', OPTION_VALUE_MAX);
    AUTO_OPTIONS struct options options = {0};

    (void)state;
    assert_true(options_set(&options, OPTION_ARGS, value, "--"));
    assert_false(options_set_site_key(&options, "args=more"));
    value[OPTION_VALUE_MAX] = 'a';
    assert_false(options_set(&options, OPTION_ARGS, value, "--"));
    assert_string_equal(options.error, "--args is over 16384 bytes long");
}

static json_t *settings_of(const char *keys)
{
    AUTO_STRV struct strv words = strv_split(keys, " ");
    AUTO_OPTIONS struct options options = {0};

    for (size_t i = 0; i < words.count; i++)
        assert_true(options_set_site_key(&options, words.items[i]));
    return settings_from(&options);
}

static void test_site_keys(void **state)
{
    static const char *const refused[] = {
        "cluster=", "join=12", "auth", "auth=", "authx=none", "=none", "--ray-check=on"};
    json_auto_t *settings =
        settings_of("launcher=apptainer launcher=exec args=--a=1 args=--b check=on check=off");

    (void)state;
    assert_json(settings, "{'launcher': 'apptainer exec', 'args': '--a=1 --b', 'check': 'off'}");
    for (size_t i = 0; i < LENGTH(refused); i++) {
        AUTO_OPTIONS struct options options = {0};

        assert_false(options_set_site_key(&options, refused[i]));
        assert_mentions(options.error, "plugstack.conf: ");
        assert_mentions(options.error, refused[i]);
    }
}

static void test_settings_and_their_fallbacks(void **state)
{
    json_auto_t *none = settings_of("");
    json_auto_t *some =
        settings_of("head-cpus=0 idle-timeout=1:30:00 dashboard=no args=a''b args=c");
    AUTO_STRV struct strv no_words = setting_words(none, OPTION_ARGS);
    AUTO_STRV struct strv words = setting_words(some, OPTION_ARGS);

    (void)state;
    assert_int_equal(setting_count(none, OPTION_HEAD_CPUS, 7), 7);
    assert_int_equal(setting_count(some, OPTION_HEAD_CPUS, 7), 0);
    assert_int_equal(setting_seconds(none, OPTION_START_TIMEOUT), 300);
    assert_int_equal(setting_seconds(none, OPTION_IDLE_TIMEOUT), 0);
    assert_int_equal(setting_seconds(some, OPTION_IDLE_TIMEOUT), 5400);
    assert_true(setting_switch(none, OPTION_DASHBOARD, true));
    assert_false(setting_switch(some, OPTION_DASHBOARD, true));
    assert_int_equal(no_words.count, 0);
    assert_items(&words, "ab|c");
    assert_null(setting_path(none, OPTION_LOGS, 1));
}

static void check_path(enum option_id id, const char *typed, const char *expected)
{
    json_auto_t *settings = record_new();

    put_text(settings, option_specs[id].name, typed);
    AUTO_FREE char *path = setting_path(settings, id, 42);
    assert_string_equal(path, expected);
}

static void test_paths(void **state)
{
    const struct passwd *user = getpwuid(getuid());

    (void)state;
    assert_non_null(user);
    AUTO_FREE char *scratch = format("/scratch/%s/42", user->pw_name);
    AUTO_FREE char *by_name = format("~%s/venv", user->pw_name);
    AUTO_FREE char *in_home = format("%s/venv", user->pw_dir);

    assert_int_equal(setenv("HOME", "/home/a b", 1), 0);
    assert_int_equal(chdir("/dev"), 0);
    check_path(OPTION_PYTHON, "~", "/home/a b");
    check_path(OPTION_PYTHON, "~/venv", "/home/a b/venv");
    check_path(OPTION_PYTHON, by_name, in_home);
    check_path(OPTION_PYTHON, "~no-such-user/venv", "/dev/~no-such-user/venv");
    check_path(OPTION_PYTHON, "./venv", "/dev/venv");
    check_path(OPTION_SETUP, "../100%j.sh", "/dev/../100%j.sh");
    check_path(OPTION_SPILL, "/scratch/%u/%j", scratch);
    check_path(OPTION_LOGS, "~/%%j-%j", "/home/a b/%j-42");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_options_values),
        cmocka_unit_test(test_the_table_agrees_with_itself),
        cmocka_unit_test(test_the_longest_value),
        cmocka_unit_test(test_site_keys),
        cmocka_unit_test(test_settings_and_their_fallbacks),
        cmocka_unit_test(test_paths),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

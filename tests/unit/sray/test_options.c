/* The option table takes what it should, says what to give instead, and is read back as settings.
 */
#include "tables.h"

#include <pwd.h>
#include <unistd.h>

#include "slurm/settings.h"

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
        {OPTION_OBJECT_STORE, "4G|4g|4GB|4GiB|.5G| 4G |80M|0.5%|12.5%|50 %|1%|90%",
         "4|79M|0%|90.1%|91%|0.3"},
        {OPTION_SPILL, "/scratch/%u/%j|100%%|~/spill", "/scratch/%z|a%|%4|%4%|%%%|%-4j"},
        {OPTION_LOGS, "%x|%A_%a|%J%N%n%s%t%b%r%S|%4j|%04x|%99a|./-N2|-1|-", "%X"},
        {OPTION_MIN_NODES, "1", "0"},
        {OPTION_START_TIMEOUT, "90s|10m|1:30:00", "90|never|0s"},
        {OPTION_IDLE_TIMEOUT, "never|Never|UNLIMITED|0|1h30|30m", "30|0s"},
        {OPTION_PORTS, "20000-20031|1024-65535", "20000-20030|1023-2000|60000-65536|20000"},
        {OPTION_TMPDIR, "/tmp|/nineteen/bytes/abc", "tmp|/twenty/bytes/abcdef"},
        {OPTION_AUTH, "Token|NONE|token|none", "off"},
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

struct typed {
    enum option_id id;
    const char *value, *message; /* no message if it is taken */
};

static void check_typed(const struct typed *cases, size_t count, const char *prefix)
{
    for (size_t i = 0; i < count; i++) {
        AUTO_OPTIONS struct options options = {0};

        if (options_set(&options, cases[i].id, cases[i].value, prefix) != !cases[i].message)
            fail_msg("%s: %s", cases[i].value, cases[i].message ? "taken" : options.error);
        if (cases[i].message)
            assert_mentions(options.error, cases[i].message);
        else
            assert_string_equal(options.values[cases[i].id], cases[i].value);
    }
}

static void test_ambiguous_values_are_explained(void **state)
{
    static const struct typed cases[] = {
        {OPTION_OBJECT_STORE, "4000", "megabytes where Ray reads bytes"},
        {OPTION_OBJECT_STORE, ".5", "no unit"},
        {OPTION_OBJECT_STORE, "1,5G", "decimals or thousands"},
        {OPTION_OBJECT_STORE, "10M", "Ray needs more"},
        {OPTION_OBJECT_STORE, "much", "is not valid; give"},
        {OPTION_IDLE_TIMEOUT, "30", "minutes where Ray reads seconds"},
        {OPTION_IDLE_TIMEOUT, "0s", "at once or never"},
        {OPTION_IDLE_TIMEOUT, "1,5h", "decimals or thousands"},
        {OPTION_IDLE_TIMEOUT, "1.5h30", "its last number"},
        {OPTION_START_TIMEOUT, "30s5", "its last number"},
        {OPTION_START_TIMEOUT, "UNLIMITED", "always has a limit"},
    };

    (void)state;
    check_typed(cases, LENGTH(cases), "--ray-");
}

static void test_pasted_characters_are_named(void **state)
{
    static const struct typed cases[] = {
        {OPTION_IDLE_TIMEOUT, "10m\u00a0", "a no-break space"},
        {OPTION_LOGS, "logs\u00a0", "a no-break space"},
        {OPTION_LOGS, "logs\u00a0--mem=4G", "a no-break space"},
        {OPTION_LAUNCHER, "apptainer\u00a0exec a.sif", "a no-break space"},
        {OPTION_LOGS, "\u201clogs\u201d", "a curly quote"},
        {OPTION_ARGS, "\u2013num-cpus=1", "a long dash"},
        {OPTION_ARGS, "--resources={\u201ca\u201d:2}", "a curly quote"},
        {OPTION_ARGS, "--resources='{\u201ca\u201d: 2}'", "a curly quote"},
        {OPTION_LAUNCHER, "env \"A=My\u00a0Images\"", NULL},
        {OPTION_LOGS, "run\u00a01 \u2013 \u201cbest\u201d", NULL},
        {OPTION_LOGS, "./\u201clogs\u00a0/", NULL},
    };

    (void)state;
    check_typed(cases, LENGTH(cases), "--ray-");
}

static void test_variables(void **state)
{
    static const char said[] = "Slurm does not expand variables in #SBATCH lines";
    static const struct typed cases[] = {
        {OPTION_SPILL, "$SCRATCH", said},
        {OPTION_SPILL, "${SCRATCH}/ray", "%u for the user"},
        {OPTION_SPILL, "/scratch/$USER/%j", "on the command line"},
        {OPTION_LOGS, "run$SLURM_JOB_ID", said},
        {OPTION_LOGS, "$(pwd)/logs", said},
        {OPTION_LOGS, "logs-$(date +%F)", said},
        {OPTION_LOGS, "`pwd`/logs", said},
        {OPTION_LOGS, "logs/$1", said},
        {OPTION_LOGS, "logs.$$", said},
        {OPTION_PYTHON, "$_venv", said},
        {OPTION_SETUP, "$HOME/setup.sh", "can also start with ~"},
        {OPTION_IFACE, "$IFACE", said},
        {OPTION_HEAD_CPUS, "$N", said},
        {OPTION_JOIN, "${JOB}", said},
        {OPTION_LOGS, "/mnt/c$/logs$", NULL},
        {OPTION_LOGS, "cost$5", NULL},
        {OPTION_LOGS, "`tick", NULL},

        {OPTION_LAUNCHER, "apptainer exec $IMAGE", said},
        {OPTION_LAUNCHER, "apptainer exec -c \"${SCRATCH}/a b.sif\"", "in single quotes"},
        {OPTION_LAUNCHER, "apptainer exec --bind=/scratch/$USER a.sif", said},
        {OPTION_LAUNCHER, "bash $HOME/wrapper.sh", said},
        {OPTION_LAUNCHER, "run \"it's\" $IMAGE", said},
        {OPTION_LAUNCHER, "bash -c '. $HOME/env; exec \"$@\"' -", NULL},
        {OPTION_LAUNCHER, "/bin/sh -ec \"$HOME/enter $@\" -", NULL},
        {OPTION_LAUNCHER, "env -S \"nice ${HOME}/enter\"", NULL},
        {OPTION_LAUNCHER, "env LD_PRELOAD=/usr/$LIB/a.so", NULL},
        {OPTION_LAUNCHER, "apptainer exec --env=PATH=/opt:$PATH a.sif", NULL},
        {OPTION_LAUNCHER, "enter '$IMAGE' \\$HOME/a", NULL},
        {OPTION_ARGS, "--plasma-directory=$SCRATCH", said},
        {OPTION_HEAD_ARGS, "--num-cpus $SLURM_CPUS_PER_TASK", said},
        {OPTION_ARGS, "--redis-password=pa$word", NULL},
        {OPTION_ARGS, "--redis-password='$ecret'", NULL},
    };
    AUTO_OPTIONS struct options options = {0};

    (void)state;
    check_typed(cases, LENGTH(cases), "--ray-");
    check_typed(&(struct typed){OPTION_LOGS, "$X", "sray does not expand variables"}, 1, "--");
    assert_false(options_set_site_key(&options, "tmpdir=/tmp/$USER"));
    assert_mentions(options.error, "Slurm does not expand variables in plugstack.conf");
}

static void test_an_option_is_no_value(void **state)
{
    static const char *const next[] = {"--nodes=2",
                                       "-N2",
                                       "-p",
                                       "--mem=4G",
                                       "--time=1:00",
                                       "--part=gpu",
                                       "--exclusive",
                                       "--bb=x",
                                       "--job-name=it's",
                                       "--output=$HOME/%j",
                                       "--",
                                       "--ray-cluster",
                                       "--ray-logs=a",
                                       "--ray-obj=1G",
                                       "--check=on",
                                       "--dry-run",
                                       "--container-image=a"};
    static const struct typed rays[] = {
        {OPTION_ARGS, "--memory=1000000000", NULL},
        {OPTION_ARGS, "--resources={}", NULL},
        {OPTION_ARGS, "--labels a=b", NULL},
        {OPTION_ARGS, "--node-name=a", NULL},
        {OPTION_ARGS, "--object-store-memory=1", NULL},
        {OPTION_ARGS, "--ray-debugger-external", NULL},
        {OPTION_ARGS, "--verbose", NULL},
        {OPTION_ARGS, "-v", NULL},
        {OPTION_ARGS, "--flag-of-a-later-release", NULL},
        {OPTION_HEAD_ARGS, "--no-monitor", NULL},
        {OPTION_HEAD_ARGS, "--head", "which sray sets"},
    };

    (void)state;
    for (int id = 0; id < OPTION_COUNT; id++) {
        AUTO_FREE char *message = format("--ray-%s needs a value", option_specs[id].name);

        for (size_t i = 0; option_specs[id].type && i < LENGTH(next); i++)
            check_typed(&(struct typed){id, next[i], message}, 1, "--ray-");
    }
    check_typed(rays, LENGTH(rays), "--ray-");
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
    json_auto_t *settings = settings_of(
        "launcher=apptainer launcher=exec args=--a=1 args=--b check=on check=off auth=Token");

    (void)state;
    assert_json(
        settings,
        "{'launcher': 'apptainer exec', 'args': '--a=1 --b', 'check': 'off', 'auth': 'token'}");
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

static void check_folder(const char *pattern, const struct pattern_facts *facts,
                         const char *expected)
{
    json_auto_t *settings = record_new();

    put_text(settings, "logs", pattern);
    AUTO_FREE char *path = setting_folder(settings, OPTION_LOGS, facts);
    assert_string_equal(path, expected);
}

static void test_slurms_patterns(void **state)
{
    static const struct pattern_facts script = {.job = 128,
                                                .step = NO_STEP,
                                                .user = "al",
                                                .node = "n1"},
                                      step = {.job = 128,
                                              .array_job = 120,
                                              .array_task = 13,
                                              .step = 2,
                                              .restarts = 1,
                                              .node_number = 3,
                                              .user = "al",
                                              .node = "n4",
                                              .job_name = "fit",
                                              .sluid = "s5K"};
    static const char *const cases[][3] = {
        {"/%x-%j", "/sray-128", "/fit-128"},
        {"/%A_%a/%b", "/128_4294967294/4", "/120_13/3"},
        {"/%J/%s", "/128/batch", "/128.2/2"},
        {"/%u/%N/%n/%t", "/al/n1/0/0", "/al/n4/3/3"},
        {"/%r/%S", "/0/%S", "/1/s5K"},
        {"/%4j/%2j/%05J/%2s", "/0128/128/00128/batch", "/0128/128/00128.2/02"},
        {"/%20j/%8u/%8N", "/0000000128/al/n1", "/0000000128/al/n4"},
        {"/%%x/%%%j/a\\b", "/%x/%128/a\\b", "/%x/%128/a\\b"},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        check_folder(cases[i][0], &script, cases[i][1]);
        check_folder(cases[i][0], &step, cases[i][2]);
    }
}

static void test_no_job_name_leads_out_of_the_folder(void **state)
{
    static const char *const cases[][3] = {
        {"/a/%x", "../../etc", "/a/.._.._etc"},
        {"/a/%x/b", "..", "/a/__/b"},
        {"/a/.%x/b", ".", "/a/._/b"},
        {"/a/.%x./b", "", "/a/._./b"},
        {"%x", "/etc", "/dev/_etc"},
        {"%x/b", "~", "/dev/~/b"},
        {"%x", "~root", "/dev/~root"},
        {"/a/%x", "%j $b\n\x1b\xff", "/a/%j $b__\xff"},
    };
    struct pattern_facts facts = {.job = 1};
    AUTO_FREE char *name = copy("a"), *cut = NULL;

    (void)state;
    assert_int_equal(chdir("/dev"), 0);
    for (size_t i = 0; i < LENGTH(cases); i++) {
        facts.job_name = cases[i][1];
        check_folder(cases[i][0], &facts, cases[i][2]);
    }
    for (int i = 0; i < 500; i++)
        append(&name, "\xc3\xa9");
    facts.job_name = name;
    append(&cut, "/%.199s", name);
    check_folder("/%x", &facts, cut);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_options_values),
        cmocka_unit_test(test_ambiguous_values_are_explained),
        cmocka_unit_test(test_pasted_characters_are_named),
        cmocka_unit_test(test_variables),
        cmocka_unit_test(test_an_option_is_no_value),
        cmocka_unit_test(test_the_table_agrees_with_itself),
        cmocka_unit_test(test_the_longest_value),
        cmocka_unit_test(test_site_keys),
        cmocka_unit_test(test_settings_and_their_fallbacks),
        cmocka_unit_test(test_paths),
        cmocka_unit_test(test_slurms_patterns),
        cmocka_unit_test(test_no_job_name_leads_out_of_the_folder),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The doctor's decisions, on facts that a test machine cannot be given. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "cli/doctor/rules.h"
#include "cli/doctor/slurm_conf.h"
#include "hardware/fabric.h"
#include "ray/release.h"
#include "slurm/settings.h"
#include "util/elf_file.h"
#include "util/io.h"

#define ROOMY (INT64_C(100) << 30)

static void assert_only(json_t *verdicts, enum level level, const char *part)
{
    const json_t *verdict = json_array_get(verdicts, 0);

    assert_int_equal(json_array_size(verdicts), 1);
    assert_int_equal(get_number(verdict, "level"), level);
    assert_non_null(strstr(get_text(verdict, "text"), part));
    assert_int_equal(json_object_get(verdict, "fix") != NULL, level != LEVEL_OK);
    json_array_clear(verdicts);
}

/* `expected` is a part of the one entry of the report, or NULL if it should have none. */
static void assert_report(json_t *verdicts, const char *expected)
{
    AUTO_FREE char *report = verdicts_describe(verdicts);

    if (expected ? !strstr(report, expected) || !strstr(report, " fix: ") : *report != '\0')
        fail_msg("expected '%s', but the report is '%s'", expected ? expected : "", report);
    assert_int_equal(json_array_size(verdicts), expected != NULL);
    json_array_clear(verdicts);
}

/* The settings of a site whose plugstack.conf has one key, or none. */
static json_t *site_with(const char *key)
{
    struct options options = {0};

    assert_true(!key || options_set_site_key(&options, key));

    json_t *settings = settings_from(&options);
    options_clear(&options);
    return settings;
}

static void test_a_plugin_fits_every_patch_of_its_release(void **state)
{
    json_auto_t *verdicts = list_new();
    uint32_t built_for = 24 << 16 | 5 << 8 | 3;

    (void)state;
    assert_true(check_plugin_version(verdicts, "p", built_for, "24.05.8"));
    assert_false(check_plugin_version(verdicts, "p", built_for, "24.11.3"));
    assert_only(verdicts, LEVEL_PROBLEM, "built for Slurm 24.05, but this is 24.11.3");
    assert_false(check_plugin_version(verdicts, "p", built_for, "25.05.3"));
}

static void test_tokens_need_a_recent_ray(void **state)
{
    static const struct {
        const char *ray;
        bool needs_tokens;
        enum level level;
    } cases[] = {
        {"2.9.3", true, LEVEL_PROBLEM}, {"2.51.2", true, LEVEL_PROBLEM},
        {"2.51.2", false, LEVEL_OK},    {"2.52.0", true, LEVEL_OK},
        {"2.100.0", true, LEVEL_OK},    {"3.0.0.dev0", true, LEVEL_OK},
    };
    json_auto_t *verdicts = list_new();

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        check_software(verdicts,
                       &(struct software){"python", "3.11.2", cases[i].ray, .has_dashboard = true},
                       cases[i].needs_tokens);
        assert_only(verdicts, cases[i].level, cases[i].ray);
    }
}

static void test_nodes_must_agree_on_versions(void **state)
{
    json_auto_t *verdicts = list_new();

    (void)state;
    check_software(verdicts, &(struct software){"a", "3.11.2", "2.58.0", .has_dashboard = true},
                   true);
    check_software(verdicts, &(struct software){"b", "3.11.2", "2.58.0", .has_dashboard = false},
                   true);
    check_agreement(verdicts);
    assert_int_equal(verdicts_count(verdicts, LEVEL_WARNING), 1);
    assert_int_equal(verdicts_count(verdicts, LEVEL_PROBLEM), 0);
    check_software(verdicts, &(struct software){"a", "3.11.9", "2.58.0", .has_dashboard = true},
                   true);
    check_agreement(verdicts);
    assert_int_equal(verdicts_count(verdicts, LEVEL_PROBLEM), 1);
}

static void test_what_a_ray_can_do_for_the_site(void **state)
{
    static const struct {
        const char *ray;
        bool is_on_network;
        const char *key, *expected;
    } cases[] = {
        {"2.52.0", false, NULL, NULL},
        {"2.58.1", false, NULL, NULL},
        {"2.58.0", true, NULL, "fix: give jobs --ray-fast-start"},
        {"2.58.0", true, "fast-start=on", NULL},
        {"2.520.0", false, NULL,
         "warning  Ray        speed-ups such as fast-start have not been tested with Ray 2.520.0"},
        {"2.58.0.dev0", false, NULL, "have not been tested"},
        {"3.0.0", true, NULL, "have not been tested"}, /* so fast-start would not help */
        {"2.51.2", true, "auth=none", NULL},
        {"2.56.1", false, "recover=on", "PROBLEM  Ray        the site sets recover=on"},
        {"2.57.0", false, "recover=on", NULL},
        {NULL, true, "recover=on", NULL},
    };
    json_auto_t *verdicts = list_new();

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        json_auto_t *settings = site_with(cases[i].key);
        struct software software = {.ray = cases[i].ray, .is_on_network = cases[i].is_on_network};

        check_features(verdicts, &software, settings);
        assert_report(verdicts, cases[i].expected);
    }
}

static void test_the_tested_releases_are_those_of_the_launcher(void **state)
{
    AUTO_FREE char *script = read_file("lib/sray/ray/internals.py", SIZE_MAX / 2, NULL);
    const char *start = script ? strstr(script, "\nTESTED_RELEASES = (") : NULL;

    (void)state;
    if (!start) {
        fail_msg("internals.py does not define TESTED_RELEASES");
        return;
    }

    AUTO_FREE char *definition = format("%.*s", (int)strcspn(start, ")"), start);
    AUTO_STRV struct strv releases = strv_split(definition, "(\", \n");
    strv_remove(&releases, 0); /* the name */
    strv_remove(&releases, 0); /* the equals sign */

    AUTO_FREE char *list = strv_join(&releases, ",");
    assert_string_equal(list, RELEASES_TESTED);
}

static void test_tools_of_a_compute_node(void **state)
{
    static const struct {
        struct tools tools;
        const char *key, *expected;
    } cases[] = {
        {{.has_sbatch = true, .has_eu_stack = true}, NULL, NULL},
        {{.has_sbatch = true}, NULL, "elfutils"},
        {{.has_eu_stack = true}, NULL, "cannot grow"},
        {{.has_eu_stack = true}, "scale-limit=0", NULL},
    };
    json_auto_t *verdicts = list_new();

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        json_auto_t *settings = site_with(cases[i].key);

        check_tools(verdicts, &cases[i].tools, settings);
        assert_report(verdicts, cases[i].expected);
    }
}

static void test_the_hook_matters_unless_the_site_turns_it_off(void **state)
{
    static const struct {
        const char *problem, *key, *expected;
    } cases[] = {
        {NULL, NULL, NULL},
        {"cannot read /a;b; mend it", NULL, "cannot read /a;b\n                    fix: mend it\n"},
        {"cannot read /a; mend it", "attach=off", NULL},
    };
    json_auto_t *verdicts = list_new();

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        json_auto_t *settings = site_with(cases[i].key);

        check_hook(verdicts, cases[i].problem, settings);
        assert_report(verdicts, cases[i].expected);
    }
}

static void test_locked_memory_matters_only_with_rdma(void **state)
{
    static const char port[] = "[{\"device\": \"mlx5_0\", \"port\": 1, \"kind\": \"infiniband\", "
                               "\"state\": \"active\", \"active\": true, \"mbps\": 100000}]";
    static const struct {
        const char *ports;
        rlim_t locked_memory;
        const char *expected;
    } cases[] = {
        {"[]", 64 << 10, NULL},
        {port, RLIM_INFINITY, NULL},
        {port, 64 << 10, "64 KiB, too little for RDMA\n                    fix: slurmd needs"},
    };
    json_auto_t *verdicts = list_new();

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        json_auto_t *ports = json_loads(cases[i].ports, 0, NULL);
        AUTO_STRV struct strv warnings = {0};

        assert_non_null(ports);
        fabric_warn(ports, cases[i].locked_memory, &warnings);
        check_rdma(verdicts, &warnings);
        assert_report(verdicts, cases[i].expected);
    }
}

static void test_a_site_that_requeues_must_let_slurm_do_so(void **state)
{
    static const struct {
        const char *config, *key, *expected;
    } cases[] = {
        {"\nJobRequeue = 0", "requeue=5m", "give sbatch --requeue"},
        {"\nJobRequeue = 1", "requeue=5m", NULL},
        {"\nJobRequeue = 0", "requeue=off", NULL},
        {"\nJobRequeue = 0", NULL, NULL},
    };
    json_auto_t *verdicts = list_new();

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        json_auto_t *settings = site_with(cases[i].key);

        check_slurm_conf_against(verdicts, cases[i].config, settings);
        assert_report(verdicts, cases[i].expected);
    }
}

static void test_threads_grow_with_cpus(void **state)
{
    json_auto_t *verdicts = list_new();
    struct limits limits = {65536, 4096, UNLIMITED};

    (void)state;
    check_limits(verdicts, &limits, 16);
    assert_only(verdicts, LEVEL_OK, "enough");
    check_limits(verdicts, &limits, 128);
    assert_only(verdicts, LEVEL_WARNING, "4096 threads (ulimit -u) for 128 CPUs");
}

static void test_folders(void **state)
{
    static const struct {
        void (*check)(json_t *verdicts, const struct place *place);
        struct place place;
        enum level level;
        const char *part;
    } cases[] = {
        {check_tmpdir, {"/t", .room = ROOMY, .is_in_memory = true}, LEVEL_OK, "local"},
        {check_tmpdir, {"/t", .room = ROOMY, .is_on_network = true}, LEVEL_PROBLEM, "sockets"},
        {check_tmpdir, {"/t", .room = 5 << 20}, LEVEL_WARNING, "only 5 MiB"},
        {check_spill, {"/s", .room = ROOMY, .is_on_network = true}, LEVEL_OK, "disk"},
        {check_spill, {"/s", .room = ROOMY, .is_in_memory = true}, LEVEL_WARNING, "memory"},
        {check_spill, {.path = NULL}, LEVEL_PROBLEM, "no disk"},
        {check_directory, {"/d", .is_on_network = true}, LEVEL_OK, "network"},
    };
    json_auto_t *verdicts = list_new();

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        cases[i].check(verdicts, &cases[i].place);
        assert_only(verdicts, cases[i].level, cases[i].part);
    }
}

static void test_nodes_that_say_the_same_share_a_line(void **state)
{
    static const char *const nodes[] = {"n1", "n2", "n3", "n4"};
    json_auto_t *verdicts = list_new();

    (void)state;
    for (size_t i = 0; i < LENGTH(nodes); i++) {
        json_t *verdict = verdict_add(verdicts, i == 2 ? LEVEL_PROBLEM : LEVEL_OK, "munge", "%s",
                                      i == 2 ? "down" : "up");

        put_text(verdict, "node", nodes[i]);
        put_text(verdict, "fix", i == 2 ? "start it" : NULL);
        put_text(verdict_add(verdicts, LEVEL_OK, "temp", "fine"), "node", nodes[i]);
    }
    AUTO_FREE char *report = verdicts_describe(verdicts);
    assert_string_equal(report, "ok       munge      n[1-2],n4: up\n"
                                "PROBLEM  munge      n3: down\n"
                                "                    fix: start it\n"
                                "ok       temp       n[1-4]: fine\n");
}

/* The sanitizers see any read beyond the part that is left. */
static void test_a_cut_off_plugin_has_no_version(void **state)
{
    size_t size;
    uint32_t version = 0;
    AUTO_FREE char *bytes = read_file("build/spank_ray.so", SIZE_MAX / 2, &size);

    (void)state;
    assert_non_null(bytes);
    assert_true(elf_read_exported(&(struct elf_file){bytes, size}, "plugin_version", &version,
                                  sizeof(version)));
    assert_in_range(version >> 16, 20, 99);
    assert_false(elf_read_exported(&(struct elf_file){bytes, size}, "plugin_versio", &version,
                                   sizeof(version)));
    assert_false(elf_read_exported(&(struct elf_file){bytes, size}, "slurm_error", &version,
                                   sizeof(version)));
    for (size_t kept = 1; kept < size / 2; kept *= 2) {
        AUTO_FREE char *part = memcpy(allocate(kept), bytes, kept);

        assert_false(elf_read_exported(&(struct elf_file){part, kept}, "plugin_version", &version,
                                       sizeof(version)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_plugin_fits_every_patch_of_its_release),
        cmocka_unit_test(test_tokens_need_a_recent_ray),
        cmocka_unit_test(test_nodes_must_agree_on_versions),
        cmocka_unit_test(test_what_a_ray_can_do_for_the_site),
        cmocka_unit_test(test_the_tested_releases_are_those_of_the_launcher),
        cmocka_unit_test(test_tools_of_a_compute_node),
        cmocka_unit_test(test_the_hook_matters_unless_the_site_turns_it_off),
        cmocka_unit_test(test_locked_memory_matters_only_with_rdma),
        cmocka_unit_test(test_a_site_that_requeues_must_let_slurm_do_so),
        cmocka_unit_test(test_threads_grow_with_cpus),
        cmocka_unit_test(test_folders),
        cmocka_unit_test(test_nodes_that_say_the_same_share_a_line),
        cmocka_unit_test(test_a_cut_off_plugin_has_no_version),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The doctor's decisions, on facts that a test machine cannot be given. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "cli/doctor/rules.h"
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
        check_software(verdicts, &(struct software){"python", "3.11.2", cases[i].ray, NULL, true},
                       cases[i].needs_tokens);
        assert_only(verdicts, cases[i].level, cases[i].ray);
    }
}

static void test_nodes_must_agree_on_versions(void **state)
{
    json_auto_t *verdicts = list_new();

    (void)state;
    check_software(verdicts, &(struct software){"a", "3.11.2", "2.58.0", NULL, true}, true);
    check_software(verdicts, &(struct software){"b", "3.11.2", "2.58.0", NULL, false}, true);
    check_agreement(verdicts);
    assert_int_equal(verdicts_count(verdicts, LEVEL_WARNING), 1);
    assert_int_equal(verdicts_count(verdicts, LEVEL_PROBLEM), 0);
    check_software(verdicts, &(struct software){"a", "3.11.9", "2.58.0", NULL, true}, true);
    check_agreement(verdicts);
    assert_int_equal(verdicts_count(verdicts, LEVEL_PROBLEM), 1);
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
        cmocka_unit_test(test_threads_grow_with_cpus),
        cmocka_unit_test(test_folders),
        cmocka_unit_test(test_nodes_that_say_the_same_share_a_line),
        cmocka_unit_test(test_a_cut_off_plugin_has_no_version),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

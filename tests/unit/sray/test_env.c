/* A variable is found by its whole name, and an environment ends up with one value for each. */
#include "tables.h"

#include "util/env.h"

static void test_names_are_whole(void **state)
{
    AUTO_STRV struct strv env = strv_split("PATHS=1 PATH PATH=a=b EMPTY= PATH=late", " ");

    (void)state;
    assert_string_equal(env_get(&env, "PATH"), "a=b");
    assert_string_equal(env_get(&env, "EMPTY"), "");
    assert_null(env_get(&env, "PAT"));
    env_unset(&env, "PATH");
    assert_words(&env, "PATHS=1 PATH EMPTY=");
}

static void test_setting(void **state)
{
    AUTO_STRV struct strv env = strv_split("A=1 A=2 B= C=3", " ");
    AUTO_STRV struct strv overrides = strv_split("C=4 E=5", " ");

    (void)state;
    env_set(&env, "A", env_get(&env, "A"));
    env_setf(&env, "C", "%s:x", env_get(&env, "C"));
    env_set(&env, "D", "yes");
    assert_words(&env, "B= A=1 C=3:x D=yes");
    env_merge(&env, &overrides);
    assert_words(&env, "B= A=1 D=yes C=4 E=5");
}

static void test_patterns_see_names_alone(void **state)
{
    static const char *const patterns[] = {"SLURM*", "*_RANK", "TMPDIR", NULL};
    AUTO_STRV struct strv env =
        strv_split("SLURMD_X=1 MY_SLURM=1 PMI_RANK=0 A=PMI_RANK TMPDIR=/t TMPDIRS=1", " ");

    (void)state;
    env_unset_matching(&env, patterns);
    assert_words(&env, "MY_SLURM=1 A=PMI_RANK TMPDIRS=1");
}

static void test_own_numbers(void **state)
{
    static const struct {
        const char *text;
        long long number;
    } cases[] = {{"16", 16}, {"0", 0}, {"", 7}, {"16(x2)", 7}, {"99999999999999999999", 7}};

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        assert_int_equal(setenv("NUMBER", cases[i].text, 1), 0);
        assert_int_equal(getenv_number("NUMBER", 7), cases[i].number);
    }
    assert_int_equal(setenv("NUMBER", "", 1), 0);
    assert_string_equal(getenv_or("NUMBER", "fallback"), "fallback");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_names_are_whole),
        cmocka_unit_test(test_setting),
        cmocka_unit_test(test_patterns_see_names_alone),
        cmocka_unit_test(test_own_numbers),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
